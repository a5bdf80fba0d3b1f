import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ntkvar.adapters.draws import draw_model
from ntkvar.kernels.empirical import kernel_matrix
from ntkvar.kernels.infinite import infinite_kernels
from ntkvar.models.parameterised import mlp

points = arrays(np.float64, (6, 3), elements=st.integers(-30, 30).map(lambda v: v / 10))


def textbook(x, depth, bias_std):
    nngp = 2 * x @ x.T / x.shape[1] + bias_std**2
    ntk = nngp - bias_std**2 + 1
    for _ in range(depth - 1):
        scale = np.sqrt(np.outer(nngp.diagonal(), nngp.diagonal()))
        angle = np.arccos(np.clip(nngp / scale, -1, 1))
        activations = scale * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / np.pi
        ntk = ntk * (np.pi - angle) / np.pi + activations + 1
        nngp = activations + bias_std**2
    return nngp, ntk


@given(points, st.integers(2, 5), st.sampled_from([0.3, 1.0]))
def test_equals_the_arc_cosine_recursion(x, depth, bias_std):
    ours = infinite_kernels(x, depth=depth, bias_std=bias_std)
    np.testing.assert_allclose(ours, textbook(x, depth, bias_std), rtol=1e-6)


@pytest.mark.parametrize(
    ("x", "other", "ntk"), [((1, 0), (0, 1), 1.8183099), ((1, 1), (-2, 0.5), 1.1398165)]
)
def test_reference_values(x, other, ntk):
    kernels = infinite_kernels(np.array([x]), np.array([other]), bias_std=0)
    assert kernels.ntk.item() == pytest.approx(ntk, abs=1e-7)


@pytest.mark.parametrize(("depth", "bias_std"), [(2, 0.0), (2, 1.0), (3, 0.5)])
def test_is_the_mean_over_wide_networks(depth, bias_std):
    x = np.array([[1, 0.5], [2, 1], [-1, -0.5], [0.3, -1], [0, 0]])
    ntks, nngps = [], []
    for index in range(60):
        model = draw_model(
            lambda: mlp([2], 1, width=256, depth=depth, bias_std=bias_std), 0, index
        ).double()
        ntks.append(kernel_matrix(model, x).numpy())
        features = model[:-1](torch.from_numpy(x)).detach().numpy()
        nngps.append(features @ features.T + bias_std**2)
    limit = infinite_kernels(x, depth=depth, bias_std=bias_std)
    np.testing.assert_allclose(np.mean(ntks, axis=0), limit.ntk, rtol=0.06, atol=1e-9)
    np.testing.assert_allclose(np.mean(nngps, axis=0), limit.nngp, rtol=0.08, atol=1e-9)


def test_blocks_and_symmetry_change_nothing():
    x = np.random.default_rng(0).normal(size=(301, 4))
    row_by_row = np.vstack([infinite_kernels(row[None], x, depth=3).ntk for row in x])
    np.testing.assert_allclose(infinite_kernels(x, depth=3).ntk, row_by_row, rtol=1e-13)


def test_nearly_equal_rows_leave_the_kernel_positive_semidefinite():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3) + 1e-9 * rng.normal(size=(50, 3))
    assert np.linalg.eigvalsh(infinite_kernels(x, depth=4).ntk).min() > -1e-12
