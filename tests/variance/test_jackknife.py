from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from ntkvar import decompose_variance
from ntkvar.adapters.draws import draw_model
from ntkvar.config.training import Training
from ntkvar.variance.jackknife import pseudo_values
from ntkvar.variance.sampling import NETWORKS_PER_KERNEL, Sampler
from tests.twins import dense_kernel, normal
from tests.variance.test_terms import by_the_formulas

X, X_TEST, Y = normal(8, 6), normal(10, 6, seed=1), normal(8, 1, seed=2)
OBJECTIVE = Training(standardise_targets=False)


def network(width, *last):
    return nn.Sequential(nn.Linear(6, width), nn.Tanh(), nn.Linear(width, 1), *last).double()


def decompose(make_model, size, groups=0, seed=0):
    sampler = Sampler(make_model, X, X_TEST, seed=seed, device=X.device, memory_mb=64)
    return sampler.decompose(Y, size, OBJECTIVE, groups)[0]


@given(size=st.integers(3, 30), groups=st.integers(3, 20), bias=st.floats(-5, 5))
def test_a_bias_in_one_over_the_size_is_removed_from_every_row(size, groups, bias):
    def estimate(left_out):
        return torch.tensor(1 + bias / (size - len(left_out)), dtype=torch.float64)

    np.testing.assert_allclose(pseudo_values(estimate, size, groups), [1] * min(size, groups))


@given(size=st.integers(3, 30), groups=st.integers(3, 20))
def test_the_pseudo_values_of_a_mean_are_the_groups_means(size, groups):
    values = normal(size)
    rows = pseudo_values(
        lambda out: torch.tensor(np.delete(values.numpy(), out).mean()), size, groups
    )
    np.testing.assert_allclose(rows, [values[g::groups].mean() for g in range(len(rows))])


@settings(max_examples=6)
@given(seed=st.integers(0, 99), size=st.integers(4, 7), head=st.booleans())
def test_a_group_leaves_with_its_kernels_its_features_and_its_last_layers(seed, size, head):
    make_model, points = partial(network, 24, *[nn.Tanh()] * (not head)), torch.cat([X, X_TEST])
    draw = partial(draw_model, make_model, seed, "decomposition")

    def terms_of(indices):
        starts = [draw(j) for j in indices]
        if head:
            pairs = [(m, o) for j, m in enumerate(starts) for o in starts[: j + 1]]
            initial = [nn.Sequential(*m[:2], o[2]) for m, o in pairs]
        else:
            initial = starts + [draw(j, k) for j in indices for k in range(1, NETWORKS_PER_KERNEL)]
        own, every = (
            np.array([m(points).detach().flatten() for m in models]) for models in (starts, initial)
        )
        kernels = np.array([dense_kernel(model, points, X) for model in starts])
        return by_the_formulas(
            kernels, own, every.mean(axis=0), np.cov(every.T), Y.numpy()[:, 0], 0
        )

    kept = [j for j in range(size) if j % 3 != 1]
    whole, rest, share = terms_of(range(size)), terms_of(kept), len(kept) / size
    for name, rows in decompose(make_model, size, 3, seed).items():
        expected = (whole[name] - share * rest[name]) / (1 - share)
        np.testing.assert_allclose(rows[1], expected, rtol=1e-5, atol=1e-9, err_msg=name)


def test_two_draws_give_the_plain_terms_and_no_interval():
    make_model = partial(network, 24)
    table = decompose_variance(make_model, X, Y, X_TEST, 2, standardise_targets=False)
    for name in ("a", "c", "i", "cor"):
        np.testing.assert_allclose(decompose(make_model, 2, groups=20)[name], [table[name]])


@pytest.fixture(scope="module")
def runs():
    return [decompose(partial(network, 64), 20, groups=10, seed=seed) for seed in range(30)]


@pytest.mark.parametrize("name", ["a", "c", "i", "cor", "res"])
def test_errors_are_the_spread_over_seeds(runs, name):
    rows = torch.stack([run[name].mean(dim=1) for run in runs])
    assert 0.7 < (rows.var(dim=1).mean() / 10).sqrt() / rows.mean(dim=1).std() < 1.7
