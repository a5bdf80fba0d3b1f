"""No intermediate file of one run has the name of another run's."""

import os

import numpy as np
import pytest

from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.plan import Plan
from ntkvar.storage import write_json


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Plans a user's table, whose model and data lie outside the working folder."""
    np.savez(tmp_path / "own.npz", inputs=np.zeros((10, 2)), labels=np.arange(10) % 2)
    (tmp_path / "planned_net.py").write_text("import planned_blocks")
    (tmp_path / "planned_blocks.py").write_text("WIDTH = 1")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.syspath_prepend(tmp_path)
    own = {
        "scale": "test",
        "datasets": {"own": {"train": "../own.npz"}},
        "experiments": {
            "mine": {"model": {"architecture": "planned_net:make"}, "data": {"train": "own"}}
        },
    }
    return lambda **keys: Plan(load_config(own | keys), tmp_path / "notes")


def names(plan):
    return set(plan.results("mine"))


@pytest.mark.parametrize("keys", [{"seed": 1}, {"reuse": "settings"}, {"threads": 2}])
def test_other_settings_give_other_names(plan, keys):
    assert names(plan()).isdisjoint(names(plan(**keys)))


def test_what_no_result_depends_on_gives_the_same_names(plan, tmp_path):
    before = names(plan())
    os.utime(tmp_path / "own.npz", (1, 1))
    assert names(plan(checkpoint_minutes=1, keep_weights=False)) == before


@pytest.mark.parametrize("seconds_older", [0, 1000])
def test_a_data_file_of_the_same_size_is_noticed_whatever_its_date(plan, tmp_path, seconds_older):
    before, stat = names(plan()), (tmp_path / "own.npz").stat()
    np.savez(tmp_path / "own.npz", inputs=np.ones((10, 2)), labels=np.arange(10) % 2)
    os.utime(tmp_path / "own.npz", ns=(0, stat.st_mtime_ns - seconds_older * 10**9))
    assert (tmp_path / "own.npz").stat().st_size == stat.st_size
    assert names(plan()).isdisjoint(before)


@pytest.mark.parametrize("module", ["planned_net", "planned_blocks"])
def test_an_edit_to_a_users_code_is_noticed(plan, tmp_path, module):
    before = names(plan())
    (tmp_path / f"{module}.py").write_text("import planned_blocks\nWIDTH = 2")
    assert names(plan()).isdisjoint(before)


def test_the_request_is_newer_than_the_outputs_only_if_they_answer_another(plan):
    provenance = plan().config.outputs / "mine.provenance.json"
    write_json(provenance, {"request": plan().request("mine")})
    os.utime(provenance, (10, 10))
    assert plan().request_file("mine").stat().st_mtime < 10
    assert plan(seed=1).request_file("mine").stat().st_mtime > 10
    assert plan().request_file("mine").stat().st_mtime < 10
