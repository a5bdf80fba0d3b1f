import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.errors import InputError
from ntkvar.experiments.pnc.formulas import exact_terms
from ntkvar.experiments.pnc.problems import standardised_sines
from ntkvar.pnc import variance
from ntkvar.pnc.recovery import recover_smoother
from ntkvar.pnc.uncertainty import split_uncertainty


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    m, n, queries = draw(st.integers(2, 12)), draw(st.integers(1, 12)), draw(st.integers(1, 4))
    return rng.normal(size=(queries, n)), 3 + rng.normal(size=(m, n)), rng.normal(size=(m, queries))


@given(cases())
def test_the_dense_terms_are_those_of_the_sample_covariance(case):
    k, on_training, on_queries = case
    covariance, n = np.cov(np.hstack([on_training, on_queries]).T), k.shape[1]
    terms = variance.dense(*case)
    np.testing.assert_allclose(terms.query, covariance.diagonal()[n:])
    np.testing.assert_allclose(terms.training, np.diag(k @ covariance[:n, :n] @ k.T))
    np.testing.assert_allclose(terms.cross, -2 * np.diag(k @ covariance[:n, n:]))
    single_networks = on_queries - on_training @ k.T
    np.testing.assert_allclose(terms.total, single_networks.var(axis=0, ddof=1), atol=1e-10)


@given(cases())
def test_the_decomposition_and_the_untruncated_routes_equal_the_dense_formula(case):
    m = len(case[1])
    for terms in (
        variance.decomposed(*case),
        variance.reduced(*case, rank=m),
        variance.subsampled(*case, size=m),
    ):
        np.testing.assert_allclose(terms, variance.dense(*case), atol=1e-10)
        assert (terms.total >= 0).all()


@given(cases(), st.integers(1, 3))
def test_reduction_keeps_the_leading_eigenvectors_of_the_covariance(case, rank):
    k, on_training, on_queries = case
    leading = np.linalg.eigh(np.atleast_2d(np.cov(on_training.T)))[1][:, -rank:]
    expected = variance.dense(k @ leading @ leading.T, on_training, on_queries)
    np.testing.assert_allclose(variance.reduced(*case, rank), expected, atol=1e-9)


def test_the_diagonal_route_is_exact_for_uncorrelated_outputs():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(20, 6))
    functions = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.arange(1, 7)
    case = rng.normal(size=(2, 4)), functions[:, :4], functions[:, 4:]
    np.testing.assert_allclose(variance.diagonal(*case), variance.dense(*case), atol=1e-12)


def test_too_few_functions_or_directions_are_refused():
    case = np.ones((1, 2)), np.ones((3, 2)), np.ones((3, 1))
    with pytest.raises(InputError, match="at least 2"):
        variance.dense(case[0], case[1][:1], case[2][:1])
    with pytest.raises(InputError, match="at least 2"):
        variance.subsampled(*case, size=-1)
    with pytest.raises(InputError, match="rank"):
        variance.reduced(*case, rank=0)


def test_the_second_and_third_terms_cancel_the_first_as_n_grows():
    few, many = (exact_terms(standardised_sines(n, 2, 16, seed=0), 1e-3) for n in (8, 256))
    assert 0 < many.total.mean() < few.total.mean() / 10
    np.testing.assert_allclose(many.training + many.cross, -many.query, rtol=0.01)


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_k_is_recovered_on_the_span_of_the_residuals_and_exactly_from_enough(seed, count):
    rng = np.random.default_rng(seed)
    k, residuals = rng.normal(size=(3, 8)), rng.normal(size=(8, count))
    span = np.linalg.qr(residuals)[0]
    expected = k if count >= 8 else k @ span @ span.T
    np.testing.assert_allclose(recover_smoother(residuals, k @ residuals), expected, atol=1e-9)


def test_the_split_recovers_known_variances():
    rng = np.random.default_rng(0)
    predictions = rng.normal(0, 1, (4, 1, 20_000)) + rng.normal(0, 2, (4, 3, 20_000))
    parts = split_uncertainty(predictions, noise_variance=9.0)
    means = [part.mean() for part in (*parts, parts.epistemic)]
    assert means == pytest.approx([9, 1, 4, 5], rel=0.04)
    with pytest.raises(InputError, match="2 training sets"):
        split_uncertainty(predictions[:1], 0.0)
