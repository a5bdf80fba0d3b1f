import json
import shlex
import shutil
import subprocess

import pytest
import yaml

from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.provenance import commit_of, describe_run, record_origin, write_provenance
from ntkvar.results.provenance import Provenance


def test_it_holds_no_local_path(tmp_path):
    folders = dict.fromkeys(("data_dir", "cache_dir", "results_dir", "output_dir"), str(tmp_path))
    split = {"inputs": str(tmp_path / "x.npy"), "targets": str(tmp_path / "y.npy")}
    own = {
        "datasets": {"mine": {"train": split, "test": str(tmp_path / "test.npz")}},
        "experiments": {"table6": {"data": {"ood": ["mine"]}}},
    }
    config = load_config(folders | own)
    write_provenance(config)
    text = (config.outputs / "provenance.json").read_text()
    assert tmp_path.name not in text
    assert json.loads(text)["config"]["datasets"]["mine"]["train"]["targets"] == "y.npy"
    assert tmp_path.name not in json.dumps(describe_run(config, folders | own, "table6"))


def test_the_command_gives_the_same_settings_again():
    changes = {"table6": {"members": 7, "caption": "it's $x"}, "table5": {"members": 3}}
    given = {"scale": "cpu", "rows": "lin,gd-c", "larger_steps": True, "experiments": changes}
    config = load_config(given)
    words = shlex.split(describe_run(config, given, "table6")["command"])
    assert words[:7] == ["snakemake", "--cores", "all", "table6", "--config", "scale=cpu", "seed=0"]
    pairs = (word.split("=", 1) for word in words[5:])
    again = load_config({key: yaml.safe_load(value) for key, value in pairs})
    assert again.experiments["table6"] == config.experiments["table6"]
    assert list(again.run.experiments) == ["table6"]


def test_it_lists_once_each_commit_and_device_that_made_the_units(run_folder):
    def maker(commit, device):
        conditions = {"device": device, "torch": "2"}
        return {
            "commit": commit,
            "conditions": conditions,
            "device": {"device": device},
            "versions": {},
        }

    folder = run_folder()
    record_origin(folder, "table6", [maker("b", "cuda"), maker("a", "cpu"), maker("b", "cuda")])
    origin = Provenance.load(folder, "table6").of("lin")
    assert origin.device == "cpu, cuda"
    assert [(unit["commit"], unit["device"]) for unit in origin.units] == [
        ("a", "cpu"),
        ("b", "cuda"),
    ]


def test_a_copy_without_its_history_is_told_its_commit(tmp_path, monkeypatch):
    monkeypatch.setenv("NTKVAR_COMMIT", "abc123")
    assert commit_of(tmp_path) == "abc123"


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_commit_is_dirty_only_if_the_code_changed(tmp_path, monkeypatch):
    monkeypatch.delenv("NTKVAR_COMMIT", raising=False)

    def git(*arguments):
        options = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *options, *arguments], cwd=tmp_path, text=True)

    (tmp_path / "Snakefile").write_text("")
    git("init")
    assert commit_of(tmp_path) is None
    git("add", "Snakefile")
    git("commit", "--no-gpg-sign", "--message", "Start")
    head = git("rev-parse", "HEAD").strip()
    (tmp_path / "installed").mkdir()
    (tmp_path / "notes.txt").write_text("")
    assert (commit_of(tmp_path), commit_of(tmp_path / "installed")) == (head, None)
    (tmp_path / "Snakefile").write_text("changed")
    assert commit_of(tmp_path) == f"{head}-dirty"
