"""No intermediate file of one run has the name of another run's."""

import os
from contextlib import nullcontext

import numpy as np
import pytest

from ntkvar.errors import InputError
from ntkvar.pipeline.contents import Contents
from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.plan import Plan, write_receipt
from ntkvar.storage import write_json


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Plans a user's table, whose data lie outside the working folder."""
    np.savez(tmp_path / "own.npz", inputs=np.zeros((10, 2)), labels=np.arange(10) % 2)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    own = {
        "scale": "test",
        "datasets": {"own": {"train": "../own.npz"}},
        "experiments": {"mine": {"model": {"architecture": "mlp"}, "data": {"train": "own"}}},
    }
    return lambda **keys: Plan(load_config(own | keys), tmp_path / "notes")


def names(plan):
    return {*plan.listings("mine"), plan.report("mine"), plan.receipt("mine")}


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


def test_a_title_gives_another_report_of_the_same_jobs(plan):
    one = plan()
    block = one.config.run.experiments["mine"] | {"title": "Another"}
    other = plan(experiments={"mine": block})
    assert one.listings("mine") == other.listings("mine")
    assert one.report("mine") != other.report("mine")


def test_a_receipt_holds_only_while_the_output_folder_is_as_it_says(plan):
    receipt, folder = plan().receipt("mine"), plan().config.outputs
    write_json(folder / "mine.json", 1)
    write_receipt(receipt, folder, ["mine.json"])
    assert plan().receipt("mine").exists()
    write_json(folder / "mine.json", 2)
    assert not plan().receipt("mine").exists()


@pytest.mark.parametrize(
    ("edited", "error"),
    [
        ("WIDTH = 4  # A comment.", None),
        ("WIDTH = 8", r"A file changed after this run began \(.*net\.py\)"),
        ("WIDTH = (", r"net\.py is not valid Python"),
    ],
)
def test_a_job_refuses_source_whose_code_changed_since_planning(tmp_path, edited, error):
    contents, source = Contents(tmp_path / "notes"), tmp_path / "net.py"
    source.write_text("WIDTH = 4")
    contents.expect(tmp_path / "job.json", [source])
    source.write_text(edited)
    with pytest.raises(InputError, match=error) if error else nullcontext():
        contents.check(tmp_path / "job.json")
