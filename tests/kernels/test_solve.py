import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.errors import NumericalError
from ntkvar.kernels.products import Cholesky
from tests.twins import normal


@given(n=st.integers(1, 12), ridge=st.sampled_from([0.0, 1e-3, 5.0]), seed=st.integers(0, 99))
def test_the_ridge_is_absolute_and_the_solve_is_float64(n, ridge, seed):
    # A float32 product need not be symmetric, and the factor reads only one triangle.
    features = normal(n, 30, seed=seed)
    kernel, rhs = (features @ features.T).float(), normal(n, 2).float()
    factor = Cholesky.of(kernel, ridge)
    expected = np.linalg.solve(kernel.double().numpy() + ridge * np.eye(n), rhs.double().numpy())
    assert factor.jitter == 0
    assert factor.solve(rhs).dtype == torch.float64
    np.testing.assert_allclose(factor.solve(rhs), expected, rtol=1e-10, atol=1e-14)


@given(seed=st.integers(0, 99), dtype=st.sampled_from([torch.float32, torch.float64]))
def test_duplicated_points_get_a_recorded_jitter(seed, dtype):
    rows = [0, 1, 2, 3, 4, 2]
    features, targets = normal(5, 30, seed=seed).to(dtype)[rows], normal(5)[rows]
    kernel = features @ features.T
    factor = Cholesky.of(kernel)
    assert factor.jitter > 0
    torch.testing.assert_close(kernel.double() @ factor.solve(targets), targets, atol=1e-3, rtol=0)


def test_an_indefinite_matrix_is_an_error():
    with pytest.raises(NumericalError, match="not positive definite"):
        Cholesky.of(torch.tensor([[1.0, 2.0], [2.0, 1.0]]))
