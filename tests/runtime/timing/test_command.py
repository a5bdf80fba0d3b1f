import subprocess
import sys

import numpy as np
import pytest

from ntkvar.cli.main import main
from ntkvar.config.data import DataSettings
from ntkvar.data import download
from ntkvar.errors import DataError
from ntkvar.pipeline.load import load_config
from ntkvar.runtime.cost import Cost
from ntkvar.runtime.timing.data import LocalData
from ntkvar.runtime.timing.run import estimate
from ntkvar.runtime.timing.table import as_text

MINE = """
experiments:
  mine:
    model: {architecture: "nets:make"}
    data: {train: mnist, size: 8, eval_size: 8}
    training: {epochs: 2}
    members: 4
  broken:
    model: {architecture: "nets:absent"}
    data: {train: mnist, size: 8, eval_size: 8}
"""
NETS = """
from torch import nn
def make(): return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))
"""


def test_a_users_experiment_is_timed_beside_one_that_fails_and_nothing_is_written(tmp_path):
    (tmp_path / "mine.yaml").write_text(MINE + "scale: demo")
    (tmp_path / "nets.py").write_text(NETS)
    # A process of its own, since the command sets the allocator and the threads.
    command = [sys.executable, "-Pc", "from ntkvar.cli.main import main; exit(main())", "estimate"]
    words = [
        "mine",
        "broken",
        "figure7",
        "--configfile",
        "mine.yaml",
        "--config",
        "scale=test",
        "device=cpu",
    ]
    result = subprocess.run(command + words, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2, result.stderr
    assert "could not be timed: broken." in result.stderr
    heading, _, _, *rows = result.stdout.splitlines()
    assert heading.startswith("Scale test on cpu")
    assert [row.split()[:2] for row in rows] == [["figure7", "1"], ["mine", "2"], ["total", "3"]]
    assert "Timing mine (2 of 3)" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} - {"__pycache__"} == {"mine.yaml", "nets.py"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tabel6"], "did you mean 'table6'"),
        (["table7", "--config", "skip=cifar100"], "table7 is left out by skip=cifar100"),
        (["--config", "scale=cpu", "table6"], "not 'table6'. Put targets before it"),
        (["--config", "sacle=cpu"], "did you mean 'scale'"),
        (["--tflops", "0"], "--tflops should be above 0"),
        (["--config", "=cpu"], "--config: "),
        (["--configfile", "absent.yaml"], "--configfile absent.yaml"),
    ],
)
def test_bad_input_is_named(words, message, capsys):
    assert main(["estimate", *words]) == 2
    assert message in capsys.readouterr().err


def test_a_kind_without_a_price_is_named_and_no_error(meter):
    config = load_config({"scale": "test"})
    jobs = estimate(config, ["calibration"], LocalData(config), meter, Cost())
    assert as_text(jobs).endswith("Not timed: calibration.")


def test_a_missing_set_is_stood_in_for_at_its_real_size(tmp_path, meter, monkeypatch):
    monkeypatch.setattr(download, "_fetch", lambda url, path: pytest.fail(f"fetched {url}"))
    data = LocalData(load_config({"scale": "cpu", "cache_dir": tmp_path, "skip": "emnist"}))
    task, _ = data.task(DataSettings(train="mnist", size=5000, ood=["emnist"]), meter)
    assert (len(task.x_train), len(task.x_test), task.ood) == (5000, 10_000, {})
    assert data.missing == {"mnist"}
    assert not list(tmp_path.iterdir())


def test_a_partial_copy_is_repeated_only_up_to_the_official_size(tmp_path, meter):
    images, labels = np.zeros((20, 1, 28, 28), np.uint8), np.arange(20) % 10
    np.savez(tmp_path / "mnist-train.npz", images=images, labels=labels)
    data = LocalData(load_config({"scale": "cpu", "data_dir": tmp_path, "cache_dir": tmp_path}))
    assert len(data.task(DataSettings(train="mnist", size=50), meter)[0].x_train) == 50
    assert data.short == {"mnist"}
    with pytest.raises(DataError, match="asks for 60,001"):
        data.task(DataSettings(train="mnist", size=60_001), meter)


def test_a_damaged_set_in_data_dir_is_an_error(tmp_path, meter):
    (tmp_path / "mnist-train.npz").write_text("not an archive")
    data = LocalData(load_config({"scale": "cpu", "data_dir": tmp_path, "cache_dir": tmp_path}))
    with pytest.raises(DataError, match=r"mnist-train\.npz"):
        data.task(DataSettings(train="mnist"), meter)


def test_the_table_adds_time_and_takes_the_largest_memory():
    jobs = {
        "one": [Cost(7200, 2**30, operations=3.6e18), Cost(1800, 2**31, bound=True)],
        "two": [Cost(90, 2**29, steps=frozenset([30, 400, 5000]))],
        "check": [],
    }
    _, one, two, total, _, *notes = (
        " ".join(line.split()) for line in as_text(jobs, 400).splitlines()
    )
    assert one == "one 2 ≤ 2.5 2.0 h 2.0 GB 3,600 2.5"
    assert two == "two 1 0.025 1.5 min 0.5 GB 0 30 to 5,000 0.000"
    assert total == "total 3 ≤ 2.5 2.0 h 2.0 GB 3,600 30 to 5,000 2.5"
    assert [note.split()[0] for note in notes] == ["≤", "Steps", "linearisation", "Not"]
