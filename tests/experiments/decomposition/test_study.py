"""A user's decomposition, from its settings through its jobs to its files."""

import pkgutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from ntkvar import decompose_variance
from ntkvar.adapters.factory import model_factory
from ntkvar.data.prepared import Dataset
from ntkvar.errors import InputError
from ntkvar.experiments.decomposition import report
from ntkvar.experiments.decomposition.settings import Decomposition
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.experiments.theory.compute import jackknives
from ntkvar.results.frames import read_tidy
from ntkvar.results.record import Record
from ntkvar.results.store import Measurement, Store
from ntkvar.runtime.device import Compute
from ntkvar.runtime.work import Work
from ntkvar.seeds import derive_seed
from ntkvar.variance.shares import SHARES

AWKWARD = r"50% of $x_1 <b> \&"
TRAIN, TEST, FAR = np.random.default_rng(0).normal(size=(3, 9, 6)).astype(np.float32)
LABELS, CLASSES = np.arange(9) % 3, list("abc")
DATASETS = {
    ("own", "train"): Dataset("own", TRAIN, LABELS, CLASSES),
    ("own", "test"): Dataset("own", TEST, LABELS, CLASSES),
    (AWKWARD, "test"): Dataset(AWKWARD, 3 * FAR),
}
BLOCK = {"model": {"architecture": "mlp", "width": 16}, "data": {"train": "own", "ood": [AWKWARD]}}
TRAINING = {"loss": "cross_entropy", "optimizer": "adam", "epochs": 2, "batch_size": 3}


def study_of(**changes):
    return Decomposition.parse({"kind": "decomposition", "size": 3, **BLOCK, **changes})


def work_of(units, folder):
    return Work(units, Compute(0, torch.device("cpu"), 1, 64), Store(folder / "store"), DATASETS)


def measure(experiment, folder):
    results = {}
    for job in experiment.jobs("mine", None):
        results |= pkgutil.resolve_name(job.step.function)(work_of(job.units, folder))
    return results


def write(study, results, folder):
    stem = folder / "outputs/mine"
    report.write(SimpleNamespace(experiment=study, stem=stem, results=results))
    assert sorted(path.name for path in stem.parent.iterdir()) == sorted(study.outputs("mine"))
    return stem


@pytest.mark.parametrize("design", [{}, {"regime": "sgd", "training": TRAINING}])
def test_the_files_hold_what_the_library_gives(design, tmp_path):
    study = study_of(**design)
    results = measure(study, tmp_path)
    stem = write(study, results, tmp_path)
    task = work_of({}, tmp_path).task(study)
    expected = decompose_variance(
        model_factory(study.model, [6], 3),
        *(task.x_train, task.y_train, task.ood[AWKWARD], 3),
        regime=study.regime,
        seed=derive_seed(0, "ensemble", 0) if design else 0,
        **design.get("training", {}),
    )
    points = pd.read_csv(f"{stem}_points.csv").query("set == @AWKWARD")
    np.testing.assert_allclose(points[list(SHARES)], expected[list(SHARES)], rtol=1e-3, atol=1e-6)
    table = read_tidy(f"{stem}.csv").query("column == @AWKWARD").set_index("row")
    assert table["std"].dropna().to_dict() == pytest.approx(expected.attrs["errors"], rel=1e-2)


def test_a_design_shares_its_plain_members_with_a_table_and_grows_from_the_store(tmp_path, caplog):
    def trained(experiment):
        caplog.clear()
        with caplog.at_level("INFO", "ntkvar"):
            measure(experiment, tmp_path)
        return caplog.text.count("Trained ")

    training = TRAINING | {"optimizer": "sgd"}
    table = {"variants": ["plain"], "members": 3, "training": training, **BLOCK}
    assert trained(EnsembleTable.parse(table)) == 3
    assert trained(study_of(regime="sgd", training=training)) == 18
    assert trained(study_of(regime="sgd", training=training, size=4)) == 32 + 4 - 21


@pytest.mark.parametrize("regime", ["lin", "gd"])
def test_no_bit_depends_on_the_jobs(regime, tmp_path):
    design = {"regime": regime, "training": {"epochs": 20}}
    assert len(study_of(**design).jobs("mine", None)) == 3
    by_kernel, apart = (
        measure(study_of(**design, members_per_job=count), tmp_path / str(count))
        for count in (None, 3)
    )
    for name, unit in by_kernel.items():
        np.testing.assert_array_equal(unit.arrays["0"], apart[name].arrays["0"])


def test_a_sweep_of_the_width_gives_the_theorys_slopes(tmp_path):
    study = study_of(sweep={"width": [256, 2048]}, size=20)
    stem = write(study, measure(study, tmp_path), tmp_path)
    slopes = pd.read_csv(f"{stem}_slopes.csv").query("set == 'own'").set_index("share")["slope"]
    assert slopes[list(SHARES[:3])].tolist() == pytest.approx([0, -1, -1], abs=0.25)


def stack(hidden):
    sizes = [6, *hidden, 3]
    return torch.nn.Sequential(*map(torch.nn.Linear, sizes[:-1], sizes[1:]))


def test_any_argument_of_a_users_model_can_be_swept(tmp_path):
    model = {"architecture": f"{__name__}:stack"}
    design = {"regime": "gd", "training": {"epochs": 3}}
    study = study_of(model=model, sweep={"hidden": [[], [8]]}, **design)
    stem = write(study, measure(study, tmp_path), tmp_path)
    kernel = pd.read_csv(f"{stem}_shares.csv").query("set == 'own' and share == 'kernel'")
    assert kernel["model"].tolist() == ["hidden = []", "hidden = [8]"]
    assert abs(kernel["mean"].iloc[0]) < 1e-6 * kernel["mean"].iloc[1]


def test_a_unit_of_the_first_version_gives_the_papers_terms(tmp_path):
    by_draw = np.array([[1.0, 1, 2], [3, 3, 2]])
    arrays = dict.fromkeys(("c", "i", "cor", "res", "gap"), by_draw)
    arrays |= {"a": np.array([10.0, 20, 30]), "sets": np.array(["own", "own", AWKWARD])}
    stem = write(study_of(), {"all": Measurement(arrays)}, tmp_path)
    table = read_tidy(f"{stem}.csv").set_index(["row", "column"])
    assert table.loc["d", "mean"].to_dict() == {"own": 23, AWKWARD: 38}
    assert table.loc["plain", "mean"].tolist() == [25, 40]
    assert "no_shares" in [note.kind for note in Record.load(f"{stem}.json").notes]


def test_members_that_stop_short_and_stand_ins_are_noted(tmp_path):
    study = study_of(regime="lin", training={"max_steps": 3, "stop_loss": 1e-9})
    results = {k: replace(unit, stand_in=True) for k, unit in measure(study, tmp_path).items()}
    record = Record.load(f"{write(study, results, tmp_path)}.json")
    assert record.stand_in
    counted = [note for note in record.notes if note.kind in ("not_converged", "underfit")]
    assert sum(note.values["count"] for note in counted) == 12


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sweep": {"widht": [1, 2]}}, "did you mean 'width'"),
        ({"sweep": {"width": [8, 8]}}, "repeat"),
        ({"sweep": {"width": [8, -1]}}, "width"),
        ({"sweep": {"width": [8]}}, "at least 2"),
        ({"sweep": {"width": [8, 9], "depth": [2, 3]}}, "at most 1"),
        ({"regime": "gd", "size": 2}, "at least 3"),
        ({"training": {"epochs": 3}}, "set a regime"),
        ({"ridge": 1, "training": {"ridge": 2}}, "give just one"),
    ],
)
def test_bad_settings_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        study_of(**change)


def test_a_figure_does_not_take_a_stored_decomposition_for_its_kernels_shares(tmp_path):
    (job,) = study_of().jobs("mine", None)
    store = Store(tmp_path / "store", reuse="settings")
    work = replace(work_of(job.units, tmp_path), store=store)
    pkgutil.resolve_name(job.step.function)(replace(work, step=job.step))
    (cell,) = jackknives(work).values()
    assert cell.arrays["c"].shape == (3, len(TEST) + len(FAR))
    assert len(list(store.folder.iterdir())) == 1
