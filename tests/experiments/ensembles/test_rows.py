"""A table's probabilities and default score follow its loss."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

from ntkvar import evaluate_predictions
from ntkvar.errors import InputError
from ntkvar.evaluation.measure import Key
from ntkvar.experiments.ensembles.report import convergence_notes, write_ensemble_table
from ntkvar.experiments.ensembles.rows import gather_rows, predictions_of
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.results.folder import load_records
from ntkvar.results.frames import read_csv
from ntkvar.results.store import Measurement

LABELS = np.arange(30) % 3
OUTPUTS = 0.3 * np.random.default_rng(0).normal(size=(2, 30, 3)) + np.eye(3)[LABELS]
BLOCK = {
    "model": {"architecture": "mlp"},
    "data": {"train": "own", "ood": ["far"]},
    "variants": ["plain"],
    "members": 2,
}


def stored(table, *fits):
    results = {
        name: Measurement(
            {"targets": LABELS, "0": outputs, "1": outputs / 2},
            details={"ood": ["far"], "converged": True, "jitter": 0.0, **fit},
        )
        for name, outputs, fit in zip(table.units(), OUTPUTS, fits, strict=True)
    }
    return list(predictions_of(table, results))


def test_the_default_score_follows_each_regimes_loss():
    regimes = {"sgd": {}, "sgd/ce": {"training": {"loss": "cross_entropy"}}}
    table = EnsembleTable.parse(BLOCK | {"regimes": regimes})
    assert table.scores() == {"sgd": "variance", "sgd/ce": "probability_variance"}
    stated = EnsembleTable.parse(BLOCK | {"regimes": regimes, "score": "variance"})
    assert set(stated.scores().values()) == {"variance"}


def test_each_members_temperature_makes_its_probabilities():
    table = EnsembleTable.parse(BLOCK)
    rows, _ = gather_rows(table, stored(table, {"temperature": 0.1}, {"temperature": 0.2}))
    logits, found = OUTPUTS / [[[0.1]], [[0.2]]], rows["sgd"].ensembles[0]
    expected = evaluate_predictions(logits, LABELS, {"far": logits / 2})
    for *key, value in expected.query("score != 'variance' and metric != 'accuracy'").values:
        assert found[Key(*key)].value == pytest.approx(value)
    variance = OUTPUTS.var(axis=0, ddof=1).sum(axis=1).mean()
    assert found[Key("", "test", "variance")].value == pytest.approx(variance)


def test_members_stored_without_a_temperature_have_no_metric_of_probabilities(tmp_path):
    table = EnsembleTable.parse(BLOCK | {"score": "entropy"})
    write_ensemble_table(tmp_path / "old", table, None, stored(table, {}, {}), {"far": ("F", "F")})
    assert {path.name for path in tmp_path.iterdir()} == set(table.outputs("old"))
    assert not {"nll", "brier", "ece"} & set(read_csv(tmp_path / "old_scores.csv")["metric"])
    assert "no_temperature" in [note.kind for note in load_records(tmp_path)["old"].notes]


def test_members_that_are_no_better_than_a_constant_are_counted():
    table = EnsembleTable.parse(BLOCK)
    rows, _ = gather_rows(table, stored(table, {}, {"converged": False, "underfit": True}))
    notes = [(note.kind, note.values["count"]) for note in convergence_notes(table, rows)]
    assert notes == [("not_converged", 1), ("underfit", 1)]


def test_log_probabilities_have_no_energy():
    block = BLOCK | {"training": {"loss": "cross_entropy"}}
    table = EnsembleTable.parse(block)
    members = [replace(m, test=log_softmax(m.test, axis=1)) for m in stored(table, {}, {})]
    assert "energy" not in gather_rows(table, members)[0]["sgd"].test
    with pytest.raises(InputError, match="log-probabilities, which have no energy"):
        gather_rows(EnsembleTable.parse(block | {"score": "energy"}), members)
