"""The rules of the theory, in the real workflow."""

import numpy as np
import pytest

from ntkvar.results.frames import read_tidy
from ntkvar.results.record import Record
from tests.workflow.project import Project

pytestmark = pytest.mark.workflow

MODEL = """
from torch import nn

def make(width):
    return nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.Tanh(), nn.Linear(width, 3))
"""


def test_a_users_own_model_and_data_are_decomposed_and_a_new_title_measures_nothing(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "own.npz", inputs=rng.normal(size=(30, 4)), labels=np.arange(30) % 3)
    np.save(tmp_path / "far.npy", 5 + rng.normal(size=(6, 4)))
    (tmp_path / "net.py").write_text(MODEL)
    block = {
        "kind": "decomposition",
        "model": {"architecture": "net:make", "arguments": {"width": 64}},
        "data": {"train": "own", "size": 8, "ood": ["50% far"]},
        "size": 5,
    }
    datasets = {"own": {"train": "own.npz"}, "50% far": {"test": "far.npy"}}
    config = {"scale": "test", "datasets": datasets, "experiments": {"mine": block}}
    project = Project(tmp_path, config)
    project.build("mine")
    function_noise = read_tidy(project.outputs / "mine.csv").query("row == 'function'")
    assert function_noise["column"].tolist() == ["own", "50% far"]
    assert function_noise["mean"].is_monotonic_increasing
    assert Record.load(project.outputs / "mine.json").setting is None

    project.configure(experiments={"mine": {"title": "Another"}})
    assert project.build("mine").rules == {"write_report", "publish_outputs"}


def test_skipping_neural_tangents_leaves_out_just_its_rules(tmp_path):
    project = Project(tmp_path, {"scale": "test"})
    everything = project.plan().rules
    project.configure(skip=["neural_tangents"])
    left_out = everything - project.plan().rules
    assert left_out == {"install_neural_tangents", "measure_limits", "check_neural_tangents"}
