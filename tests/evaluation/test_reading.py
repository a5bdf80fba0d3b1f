"""Outputs of each type and targets of each form are read rightly, or refused as ambiguous."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from ntkvar import Ensemble, evaluate_ensemble, evaluate_predictions
from ntkvar.errors import InputError

RANDOM = np.random.default_rng(0)
LABELS, BINARY = np.arange(60) % 3, np.arange(60) % 2
LOGITS = RANDOM.normal(size=(3, 60, 3)) + 2 * np.eye(3)[LABELS]
LOGIT = (6 * BINARY - 3 + RANDOM.normal(size=(3, 60)))[..., None]
SOFTMAX, LOG_SOFTMAX = softmax(LOGITS, axis=2), log_softmax(LOGITS, axis=2)


def evaluated(outputs, y, convert=lambda logits: logits, **stated):
    frame = evaluate_predictions(convert(outputs), y, {"far": convert(0.6 * outputs)}, **stated)
    return frame.set_index(["score", "metric"])["value"]


@pytest.mark.parametrize(
    ("outputs", "y", "convert", "output_type"),
    [
        (LOGITS, LABELS, lambda z: softmax(z, axis=2), None),
        (LOGITS, LABELS, lambda z: softmax(z, axis=2), "probabilities"),
        (LOGITS, LABELS, lambda z: log_softmax(z, axis=2), None),
        (LOGITS, LABELS, lambda z: log_softmax(z, axis=2), "logits"),
        (LOGIT, BINARY, expit, "probabilities"),
        (LOGIT, BINARY * 1.0, log_expit, "log_probabilities"),
    ],
)
def test_normalised_outputs_give_what_their_logits_do_but_no_energy(
    outputs, y, convert, output_type
):
    found = evaluated(outputs, y, convert, output_type=output_type)
    expected = evaluated(outputs, y.astype(int)).drop(["energy", "variance"], level="score")
    pd.testing.assert_series_equal(found.drop("variance", level="score"), expected)


@pytest.mark.filterwarnings("error")
def test_probabilities_of_zero_and_in_half_precision():
    votes = np.eye(3)[LOGITS.argmax(axis=2)]
    assert np.isfinite(evaluate_predictions(votes, LABELS, {"far": SOFTMAX})["value"]).all()
    rounded = evaluate_predictions(torch.from_numpy(SOFTMAX).bfloat16(), LABELS)["value"]
    np.testing.assert_allclose(rounded[:3], evaluate_predictions(LOGITS, LABELS).value[:3], 0.01)


def test_raw_outputs_have_no_metric_of_probabilities():
    expected = evaluated(LOGITS, LABELS).drop(["nll", "brier", "ece"], level="metric")
    pd.testing.assert_series_equal(evaluated(LOGITS, LABELS, output_type="raw"), expected)


@pytest.mark.parametrize(
    ("outputs", "y", "labels"), [(LOGIT, BINARY * 1.0, BINARY), (LOGITS, np.eye(3)[LABELS], LABELS)]
)
def test_the_task_decides_what_zeros_and_ones_are(outputs, y, labels):
    with pytest.raises(InputError, match="task='classification' or task='regression'"):
        evaluated(outputs, y)
    found = evaluated(outputs, y, task="classification")
    pd.testing.assert_series_equal(found, evaluated(outputs, labels))
    rmse = np.sqrt(np.mean(np.square(outputs.mean(axis=0) - y.reshape(60, -1))))
    assert evaluated(outputs, y, task="regression")["", "rmse"] == pytest.approx(rmse)


@pytest.mark.parametrize(
    ("arguments", "stated", "message"),
    [
        ((expit(LOGIT), BINARY), {}, "could be logits or probabilities. Say which"),
        ((expit(LOGITS), LABELS), {}, "could be logits or probabilities"),
        ((log_expit(LOGIT), BINARY), {}, "could be logits or log_probabilities"),
        (([LOGITS[0], SOFTMAX[1]], LABELS), {}, "Some members give probabilities"),
        ((SOFTMAX, LABELS, {"far": LOGITS}), {}, "as probabilities, but those of ood"),
        ((LOGITS, LABELS, {"far": LOG_SOFTMAX}), {}, "has logits, but .* has log_probabilities"),
        ((LOGITS, LABELS), {"output_type": "log_probabilities"}, "those of the test set"),
        ((LOGIT, BINARY), {"output_type": "probabilities"}, "from 0 to 1"),
        ((LOGITS, SOFTMAX[0]), {}, "class labels or real values"),
        ((LOGITS, SOFTMAX[0]), {"task": "classification"}, "not one-hot"),
        ((LOGITS, LABELS), {"task": "regression"}, "1 columns, but a member has 3"),
        ((LOGIT, BINARY), {"task": "regression", "output_type": "raw"}, "for classification"),
        ((LOGITS, LABELS), {"output_type": "probs"}, "output_type: .*'probabilities'"),
    ],
)
def test_what_is_ambiguous_or_inconsistent_is_refused(arguments, stated, message):
    with pytest.raises(InputError, match=message):
        evaluate_predictions(*arguments, **stated)


@pytest.mark.parametrize("margin", [45, 2000])
def test_the_largest_probability_ranks_however_large_the_logits(margin):
    inside, outside = (LOGITS + (margin + gain) * np.eye(3)[LABELS] for gain in (1, 0))
    others = np.where(np.eye(3)[LABELS], 0, np.exp(LOGITS - LOGITS[:, range(60), LABELS, None]))
    rest = others.mean(axis=0).sum(axis=1)
    expected = roc_auc_score(np.arange(120) >= 60, np.r_[rest / np.e, rest])
    frame = evaluate_predictions(inside, LABELS, {"far": outside})
    aurocs = frame[frame["metric"] == "auroc"].set_index("score")["value"]
    assert aurocs["max_probability"] == pytest.approx(expected)
    assert aurocs.drop("variance").min() > 0.6


def test_batches_of_one_point_are_read_as_the_whole_set_is():
    x, members = torch.from_numpy(LOGIT[0] / 4), [nn.Linear(1, 1, bias=False).double()]
    nn.init.ones_(members[0].weight)
    for y, metric in ((BINARY, "accuracy"), (LABELS, "rmse")):
        loader = DataLoader(TensorDataset(x, torch.from_numpy(y)), 1)
        assert evaluate_ensemble(members, loader)["metric"][0] == metric
    squashed = [nn.Sequential(members[0], nn.Sigmoid())]
    assert evaluate_ensemble(squashed, x, BINARY, output_type="probabilities")["value"][0] == 100


def test_an_ensemble_knows_its_task_and_that_its_model_normalises():
    def make_model():
        return nn.Sequential(nn.Linear(3, 3), nn.LogSoftmax(dim=1))

    x = LOGITS[0]
    ensemble = Ensemble(make_model, size=2, loss="cross_entropy", epochs=20).fit(x, SOFTMAX[0])
    frame = evaluate_ensemble(ensemble, x, LABELS, {"far": 3 * x}, task="classification")
    assert set(frame["score"]) >= {"entropy"}
    assert "energy" not in set(frame["score"])
    with pytest.raises(InputError, match="task is classification, not regression"):
        evaluate_ensemble(ensemble, x, LABELS, task="regression")


def test_saturated_probabilities_may_round_above_one_and_their_logarithms_to_minus_infinity():
    saturated = softmax(1000 * LOGITS, axis=2)
    logarithms = torch.from_numpy(saturated).log()
    assert logarithms.isneginf().any()
    expected, *others = (
        evaluate_predictions(outputs, LABELS).query("metric != 'accuracy'")["value"]
        for outputs in (saturated, saturated * (1 + 1e-7), logarithms)
    )
    for found in others:
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_masked_target_is_missing():
    with pytest.raises(InputError, match="y has NaN at point 2"):
        evaluate_predictions(LOGITS, np.ma.masked_equal(LABELS, 2))
