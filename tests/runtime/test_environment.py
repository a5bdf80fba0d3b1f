"""The builder, on a one-line package that the test makes, so that no index is needed."""

import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from ntkvar.errors import NtkvarError
from ntkvar.runtime import environment
from ntkvar.runtime.environment import environment_python, inline_pins
from tests.workflow.project import CHECKOUT


@pytest.fixture
def pins(tmp_path):
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('installed')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    path = tmp_path / "pins.txt"
    path.write_text(f"--no-index\n--find-links {tmp_path.as_uri()}\ntiny==1\n")
    return path


def test_an_interrupted_build_is_redone_once_however_many_ask(pins, tmp_path, monkeypatch):
    cache, run, commands = tmp_path / "my caché", environment.run_or_explain, []

    def killed_while_installing(command, failure):
        (command[-1] / "bin").mkdir()
        (command[-1] / "bin" / "python").touch()
        monkeypatch.setattr(environment.shutil, "rmtree", lambda *_, **__: None)
        raise KeyboardInterrupt

    monkeypatch.setattr(environment, "run_or_explain", killed_while_installing)
    with pytest.raises(KeyboardInterrupt):
        environment_python(pins, cache)
    monkeypatch.undo()
    assert list(cache.glob("*/*.partial-*"))

    monkeypatch.setattr(environment, "run_or_explain", lambda *a: commands.append(run(*a)))
    with ThreadPoolExecutor(2) as pool:
        (python,) = set(pool.map(environment_python, [pins] * 2, [cache] * 2))
    assert subprocess.check_output([python, "-c", "import tiny"], text=True) == "installed\n"
    assert not list(cache.glob("*/*.partial-*"))

    pins.write_text("# A comment changes nothing.\n" + pins.read_text())
    assert environment_python(pins, cache) == python
    assert len(commands) == 2  # one venv, one pip


def test_a_failed_install_says_why_and_how_to_do_without(pins, tmp_path):
    pins.write_text(pins.read_text().replace("tiny==1", "tiny==2"))
    with pytest.raises(NtkvarError, match=r"(?s)skip=neural_tangents.*tiny==2"):
        environment_python(pins, tmp_path / "cache")
    assert not list(tmp_path.glob("cache/*/*/bin"))


def test_the_conda_environment_has_the_pins_of_pip(tmp_path):
    environment = yaml.safe_load(inline_pins(CHECKOUT / "envs/main.yaml", tmp_path).read_bytes())
    lines = (CHECKOUT / "envs/main.txt").read_text("utf-8").splitlines()
    assert environment["channels"] == ["conda-forge"]
    assert environment["dependencies"][-1] == {"pip": [line for line in lines if "==" in line]}
