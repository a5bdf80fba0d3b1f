"""Folders that share `results_dir` and `output_dir`, and loading what they trained."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ntkvar import Ensemble, load_ensemble
from ntkvar.cli.main import main
from ntkvar.errors import DataError, InputError
from ntkvar.results.frames import read_tidy
from ntkvar.results.provenance import Provenance
from tests.workflow.project import Project

pytestmark = pytest.mark.workflow

RNG = np.random.default_rng(0)
X, LABELS = 5 + 3 * RNG.normal(size=(2, 12, 4)).astype(np.float32), np.arange(12) % 3
TABLE = {
    "model": {"architecture": "mlp", "width": 8},
    "data": {"train": "own", "standardise": True},
    "training": {"epochs": 5},
    "variants": ["a"],
    "members": 2,
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two working folders after running at the same time, each with its own seed."""
    root = tmp_path_factory.mktemp("shared")
    for split, x in zip(("train", "test"), X, strict=True):
        np.savez(root / f"{split}.npz", inputs=x, labels=LABELS)
    config = {
        "scale": "test",
        "results_dir": "../results",
        "datasets": {"own": {"train": "../train.npz", "test": "../test.npz"}},
        "experiments": {"mine": TABLE, "same": TABLE},
    }
    projects = [Project(root / str(seed), config | {"seed": seed}) for seed in (0, 1)]
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda project: project.run("mine"), projects))
    assert [len(run.trained) for run in runs] == [2, 2]
    return projects


def loaded(project, row="sgd-a"):
    return load_ensemble(project.outputs / "mine", row, results_dir=project.folder / "../results")


def test_each_seeds_table_is_that_of_the_members_which_it_loads(folders, tmp_path):
    variances = []
    for project in folders:
        table = read_tidy(project.outputs / "mine.csv").set_index("column")["mean"]
        ensemble = loaded(project)
        variances.append(ensemble.predict_variance(X[1]).mean())
        assert variances[-1] == pytest.approx(table["variance"], rel=1e-4)
    assert variances[0] != pytest.approx(variances[1], rel=0.01)
    ensemble.save(tmp_path / "saved.npz")
    again = Ensemble.load(tmp_path / "saved.npz", ensemble.make_model)
    np.testing.assert_array_equal(again.predict(X[0] + 1), ensemble.predict(X[0] + 1))


def test_what_cannot_be_loaded_is_named(folders):
    with pytest.raises(InputError, match="Its rows: sgd-a"):
        loaded(folders[0], "gd")
    table, results = folders[0].outputs / "mine", folders[0].folder / "../results"
    for wrong in ("mien", "mine.csv"):
        with pytest.raises(DataError, match=f"no table '{wrong}' .did you mean 'mine'"):
            load_ensemble(table.with_name(wrong), "sgd-a", results_dir=results)
    with pytest.raises(DataError, match="There is no folder"):
        load_ensemble(table / "mine", "sgd-a", results_dir=results)
    with pytest.raises(InputError, match="repeat is from 0 to 0"):
        load_ensemble(table, "sgd-a", 1, results_dir=results)
    with pytest.raises(DataError, match="lists no members"):
        load_ensemble(folders[0].outputs / "mine", "sgd-a", results_dir=folders[0].folder)


def test_a_table_that_another_seed_wrote_over_is_written_again_and_the_page_shows_both(folders):
    zero, one = folders
    before = zero.written("mine*")
    assert not one.build("same", output_dir=str(zero.outputs.parent)).trained
    one.build("mine", output_dir=str(zero.outputs.parent))
    assert zero.written("mine.csv") == one.written("mine.csv")

    assert zero.build("mine").rules == {"publish_outputs"}
    assert zero.written("mine*") == before
    assert [Provenance.load(zero.outputs, n).of("sgd-a").seed for n in ("mine", "same")] == [0, 1]
    assert main(["page", str(zero.outputs)]) == 0
    page = (zero.outputs / "appendix.html").read_text("utf-8")
    assert "seed=0" in page
    assert "seed=1" in page
