"""Temperatures and conformal intervals, from held-out points."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.datasets import make_classification
from torch import nn
from torch.utils.data import DataLoader

from benchmarks import calibration as benchmark
from ntkvar import Ensemble, evaluate_ensemble
from ntkvar.errors import InputError
from ntkvar.training.calibration import Conformal, fit_temperature
from tests.twins import normal

X = normal(200, 2).numpy()
Y = np.c_[X[:, 0], 1e3 * X[:, 1]] + normal(200, 2, seed=1).numpy() * [0.5, 100]


def mlp(inputs, outputs):
    return lambda: nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, outputs))


def regression(size=3):
    return Ensemble(mlp(2, 2), size=size, epochs=30).fit(X[:100], Y[:100])


@given(st.integers(19, 200), st.sampled_from([0.5, 0.8, 0.9, 0.95]), st.integers(0, 99))
def test_leaving_out_each_point_in_turn_covers_at_the_level(points, level, seed):
    outputs, targets = normal(3, points + 1, 1, seed=seed), normal(points + 1, 1, seed=seed + 100)
    ratios = Conformal.fit(outputs, targets).ratios
    covered = sum(
        bool(ratio <= Conformal(torch.cat([ratios[:at], ratios[at + 1 :]]), 0).factor(level))
        for at, ratio in enumerate(ratios)
    )
    assert covered == math.ceil(round(level * (points + 1), 9))


def test_intervals_follow_the_spread_and_cover_each_column():
    ensemble = regression().calibrate(X[100:199], Y[100:199])
    lower, upper = ensemble.predict_interval(X[100:199], 0.9)
    slack = 1e-6 * (upper - lower)
    inside = (lower - slack <= Y[100:199]) & (Y[100:199] <= upper + slack)
    assert inside.sum(axis=0).tolist() == [90, 90]
    np.testing.assert_allclose((lower + upper) / 2, ensemble.predict(X[100:199]), atol=1e-6)
    spread = ensemble.predict_members(X[100:199]).std(axis=0)
    assert np.corrcoef(spread[:, 1], (upper - lower)[:, 1])[0, 1] == pytest.approx(1)


def test_members_that_agree_exactly_still_get_intervals():
    ensemble = Ensemble(lambda: nn.Linear(2, 2), "c", "lin", 2, converged=True, ridge=1e-6)
    ensemble.fit(X[:50], Y[:50]).calibrate(X[50:120], Y[50:120])
    lower, upper = ensemble.predict_interval(X[120:], 0.8)
    assert 0.65 < np.mean((lower <= Y[120:]) & (Y[120:] <= upper)) < 0.95


@pytest.mark.parametrize("name", benchmark.REGRESSIONS)
def test_intervals_cover_on_real_data(name):
    assert 0.87 <= benchmark.coverage(name, splits=20, size=3, epochs=30)["covered"] <= 0.93


def test_a_known_temperature_is_found():
    logits = 2 * normal(1, 20_000, 4)
    labels = torch.multinomial(logits[0].softmax(1), 1, generator=torch.Generator().manual_seed(1))
    found = fit_temperature(7 * logits, nn.functional.one_hot(labels[:, 0]))
    assert found == pytest.approx(7, rel=0.03)


@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
def test_a_temperature_mends_an_overfitted_classifier_and_is_saved(loss, tmp_path):
    x, y = make_classification(2100, 10, n_informative=5, n_classes=3, flip_y=0.3, random_state=0)
    y = np.array(list("abc"))[y]
    ensemble = Ensemble(mlp(10, 3), size=3, loss=loss).fit(x[:100], y[:100])

    def ece(ensemble):
        return evaluate_ensemble(ensemble, x[600:], y[600:]).set_index("metric").value["ece"]

    before, outputs = ece(ensemble), ensemble.predict_members(x)
    ensemble.calibrate(DataLoader(list(zip(x[100:600], y[100:600], strict=True)), 64))
    assert ece(ensemble) < 0.06 < before
    logits = outputs / np.reshape(ensemble.temperatures, (3, 1, 1))
    np.testing.assert_allclose(ensemble.predict_proba(x), softmax(logits, 2).mean(0), atol=1e-5)
    ensemble.save(tmp_path / "saved.npz")
    assert ece(Ensemble.load(tmp_path / "saved.npz", mlp(10, 3))) == ece(ensemble)


def test_intervals_are_saved_and_a_new_fit_drops_them(tmp_path):
    ensemble = regression().calibrate(X[100:], Y[100:])
    ensemble.save(tmp_path / "saved.npz")
    loaded = Ensemble.load(tmp_path / "saved.npz", mlp(2, 2))
    np.testing.assert_array_equal(loaded.predict_interval(X), ensemble.predict_interval(X))
    assert repr(loaded).endswith(", calibrated>")
    with pytest.raises(InputError, match=r"not calibrated.*Call calibrate"):
        loaded.fit(X, Y).predict_interval(X)


def classifier():
    return Ensemble(mlp(2, 2), size=2, epochs=30).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: regression().calibrate(X[-18:], Y[-18:]).predict_interval(X), "needs 19 held-out"),
        (lambda: regression().calibrate(X[100:], Y[100:]).predict_interval(X, 95), "level"),
        (lambda: regression(1).calibrate(X[100:], Y[100:]), "size of 2"),
        (lambda: regression().calibrate(X[100:]), "y is missing"),
        (lambda: regression().calibrate(X[100:], Y), "100 points, but y has"),
        (lambda: regression().calibrate(X[100:], Y[100:, 0]), "1 columns"),
        (lambda: classifier().predict_interval(X), "use predict_proba"),
        (lambda: classifier().calibrate(X + 1, np.arange(200)), "label 2, which is out of range"),
        (lambda: Ensemble(mlp(2, 2)).calibrate(X, Y), "call fit"),
    ],
)
def test_refusals_name_the_way_out(call, message):
    with pytest.raises(InputError, match=message):
        call()
