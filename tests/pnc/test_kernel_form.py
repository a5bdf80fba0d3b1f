import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.errors import NumericalError
from ntkvar.kernels.infinite import infinite_kernels
from ntkvar.pnc.intervals import resamples
from ntkvar.pnc.ridge import (
    RELATIVE_RIDGES,
    UNDERSMOOTHING,
    KernelFits,
    RidgePath,
    Spectrum,
    smoother,
    solve_ridge,
)

seeds = st.integers(0, 10**6)
ridges = st.sampled_from([1e-6, 1e-3, 1.0])


def problem(seed, n=12):
    rng = np.random.default_rng(seed)
    x, queries = rng.normal(size=(n, 2)), rng.normal(size=(3, 2))
    y = 2 + np.sin(x[:, 0]) + 0.3 * rng.normal(size=n)
    return infinite_kernels(x).ntk, infinite_kernels(queries, x).ntk, y, rng.normal(size=n)


def plain_fit(kernel, cross, y, prior, penalty):
    system = kernel + penalty * np.eye(len(y))
    return y.mean() + cross @ np.linalg.solve(system, y - y.mean() - prior)


def plain_held_out(kernel, y, prior, ridge):
    residuals = []
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        fit = plain_fit(
            kernel[rest][:, rest], kernel[row, rest], y[rest], prior[rest], ridge * len(y)
        )
        residuals.append(y[row] - prior[row] - fit)
    return np.array(residuals)


@given(seeds, ridges)
def test_the_ridge_is_scaled_by_the_rows_and_nothing_else(seed, ridge):
    kernel, cross, y, _ = problem(seed)
    expected = cross @ np.linalg.inv(kernel + ridge * len(y) * np.eye(len(y)))
    np.testing.assert_allclose(smoother(kernel, cross, ridge), expected, atol=1e-9)


@given(seeds, ridges)
def test_counts_equal_repeated_rows(seed, ridge):
    kernel, cross, y, prior = problem(seed)
    samples = resamples(y, 3, np.random.default_rng(seed))
    ours = KernelFits.of(kernel, ridge, samples, prior).corrections(cross)
    for column, sample in zip(ours.T, samples, strict=True):
        rows = np.repeat(np.arange(len(y)), sample.counts)
        repeated = kernel[rows][:, rows], cross[:, rows], y[rows], prior[rows]
        np.testing.assert_allclose(column, plain_fit(*repeated, ridge * len(y)), atol=1e-7)


@given(seeds, ridges)
def test_the_path_equals_refitting(seed, ridge):
    kernel, _, y, prior = problem(seed)
    path = RidgePath(kernel, y, prior)
    fit = prior + plain_fit(kernel, kernel, y, prior, ridge * len(y))
    np.testing.assert_allclose(path.residuals(ridge), y - fit, atol=1e-9)
    expected = plain_held_out(kernel, y, prior, ridge)
    np.testing.assert_allclose(path.held_out_residuals(ridge), expected, atol=1e-8)


def test_the_chosen_ridge_undersmooths_the_best_one_at_any_scale():
    kernel, _, y, _ = problem(0, n=40)
    candidates = RELATIVE_RIDGES * kernel.diagonal().mean()
    errors = [np.mean(plain_held_out(kernel, y, 0 * y, ridge) ** 2) for ridge in candidates]
    assert 0 < np.argmin(errors) < len(errors) - 1
    expected = candidates[np.argmin(errors)] / UNDERSMOOTHING
    assert RidgePath(kernel, y).chosen_ridge == pytest.approx(expected)
    assert RidgePath(1e3 * kernel, y).chosen_ridge == pytest.approx(1e3 * expected)


@pytest.mark.parametrize("ridge", [1e-6, 1e-2, 10.0])
def test_the_noise_estimate_is_unbiased(ridge):
    kernel = problem(0)[0]
    # A quadratic form's mean over unit white noise is its sum over the unit vectors.
    mean = sum(RidgePath(kernel, unit).noise(ridge).value for unit in np.eye(len(kernel)))
    assert mean == pytest.approx(1)


@given(seeds, ridges)
def test_the_squared_bias_is_the_error_on_noiseless_draws_of_the_kernel(seed, ridge):
    n = 12
    full = infinite_kernels(np.random.default_rng(seed).normal(size=(n + 3, 2))).ntk
    kernel, cross = full[:n, :n], full[n:, :n]
    # A quadratic form's mean over draws with covariance R Rᵀ is its sum over the columns of R.
    errors = [
        plain_fit(kernel, cross, function[:n], 0, ridge * n) - function[n:]
        for function in np.linalg.cholesky(full).T
    ]
    ours = Spectrum(kernel).squared_bias(cross, full.diagonal()[n:], ridge)
    np.testing.assert_allclose(ours, np.sum(np.square(errors), axis=0), atol=1e-8)


def test_a_singular_system_is_an_error():
    with pytest.raises(NumericalError, match="larger ridge"):
        solve_ridge(np.ones((3, 3)), 1e-30, np.ones(3))
