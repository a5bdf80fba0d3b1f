import subprocess
import sys
import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from ntkvar import PNCRegressor
from ntkvar.config.regressor import INTERVAL_METHODS, MAX_ROWS
from ntkvar.errors import InputError, NumericalError, TooLargeError
from ntkvar.pnc.rows import ExtrapolationWarning

RNG = np.random.default_rng(0)
X, QUERIES = RNG.random((60, 2)), RNG.random((7, 2))
Y = np.sin(3 * X[:, 0]) + X[:, 1] + 0.1 * RNG.normal(size=60)


def interval(x=X, y=Y, queries=QUERIES, **options):
    return np.array(PNCRegressor(random_state=0, **options).fit(x, y).predict_interval(queries))


def test_passes_check_estimator():
    check_estimator(PNCRegressor(), on_skip=None)


@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_with_a_huge_ridge_the_refits_give_the_interval_of_the_mean(method):
    fit = PNCRegressor(ridge=1e6, interval=method, refits=60, random_state=0).fit(X, Y).predictor_
    without_allowances = replace(fit, allowances=None)
    half = np.ptp(without_allowances.interval(QUERIES, 0.95), axis=0) / 2
    np.testing.assert_allclose(half, 2 * Y.std() / np.sqrt(len(Y)), rtol=0.25)


def test_only_the_default_interval_allows_for_the_bias_of_a_huge_ridge():
    truth = np.sin(3 * X[:, 0]) + X[:, 1]
    default, bootstrap = (
        np.mean(np.prod(interval(queries=X, ridge=1e6, interval=method) - truth, axis=0) < 0)
        for method in ("wild", "bootstrap")
    )
    assert default > 2 * bootstrap


@pytest.mark.parametrize("unit", [1e-200, 1e3, 1e200])
def test_units_do_not_matter(unit):
    def rescale(x):
        return (x + 5) * [unit, 1]

    ends = interval(rescale(X), unit * (Y - 7), rescale(QUERIES))
    np.testing.assert_allclose(ends / unit + 7, interval(), atol=1e-8)


def test_the_seed_moves_the_interval_but_not_the_prediction():
    first, second = (PNCRegressor(random_state=seed).fit(X, Y) for seed in (0, 1))
    np.testing.assert_array_equal(first.predict_interval(QUERIES), interval())
    np.testing.assert_array_equal(first.predict(QUERIES), second.predict(QUERIES))
    assert not np.allclose(second.predict_interval(QUERIES), interval())


def test_intervals_nest_around_the_prediction():
    fit = PNCRegressor(random_state=0).fit(X, Y)
    (a, f), (b, e) = (fit.predict_interval(QUERIES, observation=flag) for flag in (True, False))
    c, d = fit.predict_interval(QUERIES, level=0.5)
    assert (np.diff([a, b, c, fit.predict(QUERIES), d, e, f], axis=0) > 0).all()


def test_uncertainty_is_split_in_the_targets_units():
    fit = PNCRegressor(random_state=0).fit(X, 10 * Y)
    parts = fit.predict_uncertainty(QUERIES)
    assert fit.noise_std_ == pytest.approx(1, rel=0.25)
    aleatoric = fit.predict_uncertainty(X)["aleatoric"].mean()
    assert aleatoric == pytest.approx(fit.noise_std_**2, rel=0.1)
    half = np.ptp(fit.predict_interval(QUERIES), axis=0) / 2
    quantile = half / np.sqrt(parts["epistemic"])
    assert ((quantile > 1.959) & (quantile < 2.037)).all()  # between the normal's and Student's
    assert (parts["procedural"] == 0).all()


def test_a_data_frame_keeps_its_index_and_its_column_order_is_checked():
    frame = pd.DataFrame(X, columns=["a", "b"], index=range(100, 160))
    fit = PNCRegressor().fit(frame, Y)
    assert fit.predict_uncertainty(frame).index.equals(frame.index)
    with pytest.raises(ValueError, match="feature names"):
        fit.predict_interval(frame[["b", "a"]])


def test_constant_and_repeated_data_give_finite_answers():
    np.testing.assert_allclose(interval(y=np.full(60, 0.1)), 0.1)
    lower, upper = interval(x=np.full((60, 2), 0.3), queries=[[0.3, 0.3]])
    assert ((lower < Y.mean()) & (Y.mean() < upper) & (upper - lower < 0.4)).all()
    assert np.isfinite(interval(np.tile(X, (2, 1)), np.tile(Y, 2))).all()


@pytest.mark.parametrize("method", INTERVAL_METHODS)
@pytest.mark.parametrize("copies", [12, 60, 150])
def test_copies_of_rows_change_nothing(method, copies):
    rows = np.r_[:60, np.arange(copies) % 60]
    np.testing.assert_array_equal(
        interval(X[rows], Y[rows], interval=method), interval(interval=method)
    )


def test_a_table_of_repeated_measurements_that_was_pasted_twice_counts_once():
    x = np.tile(X[:20], (3, 1))
    np.testing.assert_array_equal(interval(np.r_[x, x], np.r_[Y, Y]), interval(x, Y))


def test_repeated_measurements_that_happen_to_agree_all_count():
    x, y = np.repeat([[0.0], [1.0]], 50, axis=0), np.r_[[0] * 45, [1] * 45, [0] * 10]
    fit = PNCRegressor(ridge=1e-6).fit(x, y)
    assert fit.n_copies_ == 0
    np.testing.assert_allclose(fit.predict([[0], [1]]), [0.1, 0.8], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "x", "y"),
    [
        ({}, np.ones((2, 5)), [0, 1]),
        ({}, pd.DataFrame({"c": [0, 1, np.nan]}), [0, 1, 2]),
        ({"interval": "batching"}, pd.DataFrame({"c": [0, 1, 2]}), [0, 1, 2]),
    ],
)
def test_a_refused_fit_leaves_the_earlier_one_whole(options, x, y):
    frame = pd.DataFrame(X, columns=["a", "b"])
    fit = PNCRegressor(random_state=0).fit(frame, Y)
    before = fit.predict_interval(frame)
    with pytest.raises(ValueError, match=r"rows|NaN|batches"):
        fit.set_params(**options).fit(x, y)
    np.testing.assert_array_equal(fit.predict_interval(frame), before)
    assert list(fit.feature_names_in_) == ["a", "b"]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, np.r_[np.nan, Y[1:]]),
        (X, np.r_[np.inf, Y[1:]]),
        (X, [None, *Y[1:]]),
        (X, ["low", "high"] * 30),
        (X, np.c_[Y, Y]),
        (X, Y[1:]),
        (X, None),
        (X[:, 0], Y),
        (np.r_[[[np.nan, 0]], X[1:]], Y),
        (pd.DataFrame({"colour": ["red", "blue"] * 30}), Y),
    ],
)
def test_bad_training_data_is_an_input_error(x, y):
    with pytest.raises(InputError):
        PNCRegressor().fit(x, y)


@pytest.mark.parametrize("method", ["predict", "predict_interval", "predict_uncertainty"])
def test_bad_queries_are_an_input_error(method):
    with pytest.raises(InputError, match="not fitted"):
        getattr(PNCRegressor(), method)(QUERIES)
    ask = getattr(PNCRegressor().fit(X, Y), method)
    for queries, cause in (([[np.nan, 0]], "NaN"), ([[0, 0, 0]], "3 features"), ([0, 0], "2D")):
        with pytest.raises(InputError, match=cause):
            ask(queries)


def test_a_pipeline_gives_the_standard_deviation():
    pipeline = make_pipeline(StandardScaler(), PNCRegressor(random_state=0)).fit(X, 10 * Y)
    fit = PNCRegressor(random_state=0).fit(X, 10 * Y)
    parts = fit.predict_uncertainty(QUERIES)
    mean, std = pipeline.predict(QUERIES, return_std=True)
    np.testing.assert_allclose([mean, std**2], [fit.predict(QUERIES), parts["epistemic"]])
    _, std = pipeline.predict(QUERIES, return_std=True, observation=True)
    np.testing.assert_allclose(std**2, parts["epistemic"] + parts["aleatoric"])


@pytest.mark.parametrize("method", ["predict", "predict_interval", "predict_uncertainty"])
def test_only_queries_far_outside_the_data_get_a_warning(method):
    ask = getattr(PNCRegressor().fit(X, Y), method)
    with pytest.warns(ExtrapolationWarning, match="1 of 2 .* column 1 reaches -3,") as caught:
        ask([[0.5, 0.5], [0.5, -3]])
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        ask([[-0.3, 1.3]])


def test_two_thousand_rows_take_little_memory_however_many_are_predicted():
    rng = np.random.default_rng(0)
    x, queries = rng.random((2000, 10)), rng.random((7000, 10))
    y = np.sin(x).sum(axis=1) + 0.1 * rng.normal(size=2000)
    tracemalloc.start()
    try:
        lower, upper = interval(x, y, queries)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    truth = np.sin(queries).sum(axis=1)
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.88
    assert peak < 200 * 2**20


def test_too_many_rows_are_refused():
    with pytest.raises(TooLargeError, match="at most 10,000 rows"):
        PNCRegressor().fit(np.zeros((MAX_ROWS + 1, 1)), np.zeros(MAX_ROWS + 1))


@pytest.mark.parametrize(
    "options",
    [
        {"ridge": 0},
        {"ridge": float("nan")},
        {"ridge": "best"},
        {"interval": "jackknife"},
        {"refits": 0},
        {"depth": 1},
        {"mean_networks": 1},
        {"width": 8, "make_model": dict},
    ],
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        PNCRegressor(**options).fit(X, Y)


@pytest.mark.parametrize("level", [0, 1, 95, float("nan"), "0.95"])
def test_a_wrong_level_is_refused(level):
    with pytest.raises(InputError, match="level"):
        PNCRegressor().fit(X, Y).predict_interval(QUERIES, level)


def test_a_query_that_overflows_is_an_error():
    with pytest.warns(ExtrapolationWarning), pytest.raises(NumericalError, match="Query 2"):
        interval(queries=[[0, 0], [1e300, 0]])


def test_the_defaults_do_not_import_torch():
    code = (
        "import sys; from ntkvar import PNCRegressor;"
        "PNCRegressor().fit([[0], [1], [2]], [0, 1, 3]).predict_interval([[1]]);"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
