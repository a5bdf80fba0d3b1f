"""The default interval covers where the fit is biased or the noise uneven."""

import numpy as np
import pytest

from ntkvar import PNCRegressor
from ntkvar.experiments.pnc.problems import SHAPES
from ntkvar.pnc.allowances import distance_from_data
from ntkvar.pnc.rows import ExtrapolationWarning

JUMP = "step, within 0.01 of the jump"
HARD = ("hill and hollow, on the hilltop", "sine, with 19 idle columns")
# Of version 0.1's interval, which had no allowances, over the signal's standard deviation.
PLAIN_WIDTHS = {
    "damped wave (1 input)": 0.271,
    "sigmoid (1 input)": 0.195,
    "hill and hollow (2 inputs)": 0.512,
    "Friedman's function (5 inputs)": 0.553,
    "damped wave, heavy-tailed noise": 0.261,
    "damped wave, where uneven noise is largest": 0.348,
    "hill and hollow, on the hilltop": 0.559,
}


def covers(interval, values):
    return np.mean((interval[0] <= values) & (values <= interval[1]))


@pytest.mark.parametrize("name", [name for name in SHAPES if name != JUMP])
def test_the_default_interval_covers_without_being_too_wide(name):
    shape, rng = SHAPES[name], np.random.default_rng(0)
    signal, runs = shape.signal_std(), []
    for run in range(30):
        x = rng.random((round(200 * shape.points_factor), shape.dimension))
        queries = shape.draw_queries(50, rng)
        fit = PNCRegressor(random_state=run).fit(x, shape.observe(x, signal, rng))
        function, new = (fit.predict_interval(queries, observation=flag) for flag in (False, True))
        truth, observed = shape.function(queries), shape.observe(queries, signal, rng)
        runs.append([covers(function, truth), covers(new, observed), np.ptp(function, 0).mean()])
    of_function, of_observations, width = np.mean(runs, axis=0)
    assert of_function >= (0.75 if name in HARD else 0.9)
    assert of_observations >= 0.9
    if name in PLAIN_WIDTHS:
        assert width / signal <= 1.8 * PLAIN_WIDTHS[name]


@pytest.mark.parametrize("slope", [0, 3])
def test_the_aleatoric_variance_follows_the_noise(slope):
    rng = np.random.default_rng(0)
    x, queries = rng.random((600, 1)), np.array([[0.1], [0.5], [0.9]])
    y = x[:, 0] + 0.1 * np.exp(slope * x[:, 0]) * rng.normal(size=len(x))
    aleatoric = PNCRegressor().fit(x, y).predict_uncertainty(queries)["aleatoric"]
    np.testing.assert_allclose(np.sqrt(aleatoric), 0.1 * np.exp(slope * queries[:, 0]), rtol=0.25)


def test_the_interval_covers_in_a_gap_of_the_data():
    rng = np.random.default_rng(0)
    x, queries = np.r_[rng.uniform(-3, -1, 100), rng.uniform(1, 3, 100)], np.linspace(-1, 1, 9)
    fit = PNCRegressor(random_state=0).fit(x[:, None], np.cos(x) + 0.05 * rng.normal(size=len(x)))
    assert covers(fit.predict_interval(queries[:, None]), np.cos(queries)) == 1


def test_distance_is_zero_among_the_data_and_between_evenly_spaced_levels():
    values = np.r_[0:20, 119:139]
    queries = np.array([-2, 0, 7.5, 69, 138, 141])
    np.testing.assert_allclose(distance_from_data(values, queries), [2, 0, 0, 25, 0, 3])


def test_a_new_value_in_a_constant_column_may_have_any_effect():
    x = np.c_[np.linspace(0, 1, 50), np.zeros(50)]
    fit = PNCRegressor(random_state=0).fit(x, x[:, 0])
    with pytest.warns(ExtrapolationWarning):
        _, (same, other) = fit.predict([[0.5, 0], [0.5, 1]], return_std=True)
    assert same < 0.01 < x[:, 0].std() <= other
