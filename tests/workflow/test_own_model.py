"""A user's model is identified by what it builds, so no table or ensemble outlives it."""

import re
import shutil

import numpy as np
import pytest
import torch

from ntkvar import load_ensemble
from ntkvar.errors import InputError
from tests.workflow.in_process import importing_from
from tests.workflow.project import Project

pytestmark = pytest.mark.workflow

MODEL = """
import torch
from torch import nn

def make(path):
    backbone = nn.Linear(4, 4, bias=False).requires_grad_(False)
    backbone.load_state_dict(torch.load(path))
    return nn.Sequential(backbone, nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
"""
TABLE = {
    "model": {"architecture": "own_net:make", "arguments": {"path": "backbone.pt"}},
    "data": {"train": "own"},
    "training": {"epochs": 20},
    "variants": ["plain"],
    "members": 2,
}


def save_backbone(folder, *diagonal):
    torch.save({"weight": torch.diag(torch.tensor(diagonal))}, folder / "backbone.pt")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder, x = tmp_path_factory.mktemp("own"), np.random.default_rng(0).normal(size=(100, 4))
    np.savez(folder / "own.npz", inputs=x, labels=(x[:, 0] > 0).astype(int))
    (folder / "own_net.py").write_text(MODEL)
    save_backbone(folder, 1.0, 1, 1, 1)
    config = {"scale": "test", "datasets": {"own": {"train": "own.npz"}}}
    project = Project(folder, config | {"experiments": {"mine": TABLE}})
    assert len(project.build("mine").trained) == 2
    return project


@pytest.fixture
def project(first, tmp_path):
    return first.copy(tmp_path / "copy")


def test_a_replaced_checkpoint_gives_a_new_table_and_no_old_member_joins_it(project, first):
    assert not project.plan("mine").jobs
    save_backbone(project.folder, 0.0, 3, 3, 3)
    assert len(project.run("mine").trained) == 2
    assert project.written("mine.csv") != first.written("mine.csv")
    save_backbone(project.folder, 0.0, 0, 3, 3)
    larger = {"mine": {"members": 3}}
    assert len(project.build("mine", experiments=larger, reuse="settings").trained) == 3


EDITS_A_FILE = """
import os, sys
if os.path.exists("edited") and sys.argv[0].endswith({process!r}):
    os.replace("edited", {file!r})
"""


@pytest.mark.parametrize(
    ("file", "process"), [("own_net.py", "compute.py"), ("own.npz", "identity.py")]
)
def test_a_file_that_is_edited_during_a_run_enters_no_table(project, first, file, process):
    """The model does the editing: of its source in the first job, or of the data in planning."""
    folder = project.folder
    shutil.rmtree(folder / "results")
    (folder / "own_net.py").write_text(MODEL + EDITS_A_FILE.format(file=file, process=process))
    original = (folder / file).read_bytes()
    with (folder / "edited").open("wb") as edited:
        if file == "own.npz":
            np.savez(edited, inputs=np.eye(4).repeat(25, axis=0), labels=np.arange(100) % 2)
        else:
            edited.write(MODEL.replace("ReLU", "Tanh").encode())
    project.configure(experiments={"mine": {"members_per_job": 1}})

    assert re.search(f"A file changed after this run began .*{file}", project.fail("mine").text)
    (folder / file).write_bytes(original)
    (project.outputs / "mine.csv").unlink(missing_ok=True)
    project.build("mine")
    assert project.written("mine.csv") == first.written("mine.csv")


def test_rows_on_another_split_of_the_same_file_are_told_apart(project):
    changes = {"experiments": {"mine": {"variants": ["plain", "c"]}}, "rows": "sgd-c"}
    project.build("mine", datasets={"own": {"holdout_seed": 1}}, **changes)
    assert "sgd-c: From a separate run, with data " in (project.outputs / "mine.md").read_text()


@pytest.mark.parametrize("edit", ["source", "checkpoint"])
def test_stored_weights_do_not_load_into_another_model(project, monkeypatch, edit):
    def load():
        with importing_from(project.folder):
            return load_ensemble(project.outputs / "mine", "sgd").predict(np.eye(4))

    monkeypatch.chdir(project.folder)
    before = load()
    if edit == "source":
        (project.folder / "own_net.py").write_text(MODEL.replace("ReLU", "Tanh"))
        with pytest.raises(InputError, match="The model has changed"):
            load()
    else:  # The backbone's weights are stored with each member.
        save_backbone(project.folder, 0.0, 3, 3, 3)
        np.testing.assert_array_equal(load(), before)
