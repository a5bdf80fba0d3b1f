"""The configs and the store that earlier releases wrote still open."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from ntkvar import load_ensemble
from ntkvar.errors import DataError
from ntkvar.pipeline.load import load_config
from ntkvar.results.frames import read_csv, read_tidy
from tests.workflow.in_process import importing_from
from tests.workflow.project import Project

RELEASED = Path(__file__).with_name("released")
FIRST_RELEASE = RELEASED.parents[1] / "results/released/09d09e0"


def test_a_config_with_every_key_that_it_wrote():
    config = json.loads((FIRST_RELEASE / "provenance.json").read_bytes())["config"]
    assert load_config(config).experiments.keys() >= config["experiments"].keys()


@pytest.fixture
def project(tmp_path):
    shutil.copytree(RELEASED, tmp_path / "old")
    return Project(tmp_path / "old", yaml.safe_load((RELEASED / "mine.yaml").read_bytes()))


@pytest.mark.parametrize(
    ("name", "row"), [("built_in", "sgd-c"), ("built_in", "lin-c"), ("own_model", "sgd")]
)
def test_its_members_load_and_give_its_table(project, name, row):
    table = project.outputs / name
    with importing_from(project.folder):
        ensemble = load_ensemble(table, row, results_dir=project.store.parent)
    cells = read_tidy(f"{table}.csv").set_index(["row", "column"])["mean"]
    variance = ensemble.predict_variance(np.load(RELEASED / "test.npz")["inputs"]).mean()
    assert variance == pytest.approx(cells[row, "variance"], rel=1e-4)


@pytest.mark.parametrize("name", ["built_in", "own_model", "change"])
def test_reuse_settings_computes_nothing_and_gives_its_numbers(project, name):
    stored = set(project.store.glob("*/*.result.npz"))
    assert "write_report" in project.build(name, reuse="settings").rules
    assert set(project.store.glob("*/*.result.npz")) == stored
    old = read_csv(RELEASED / f"paper_outputs/test/{name}.csv")
    assert read_csv(project.outputs / f"{name}.csv").equals(old)


def test_by_default_its_members_are_trained_again_to_the_same_numbers(project):
    assert len(project.build("built_in").trained) == 4
    old = read_tidy(RELEASED / "paper_outputs/test/built_in.csv")
    new = read_tidy(project.outputs / "built_in.csv")
    assert new["mean"].tolist() == pytest.approx(old["mean"].tolist(), rel=1e-3)


def test_the_first_release_kept_no_weights_and_load_ensemble_says_what_to_do(tmp_path):
    with pytest.raises(DataError, match=r"lists no members.*run it again"):
        load_ensemble(FIRST_RELEASE / "table6", "lin", results_dir=tmp_path)
