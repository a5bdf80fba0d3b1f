from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from ntkvar import decompose_variance
from ntkvar.adapters.draws import draw_model
from ntkvar.config.training import Training
from ntkvar.variance.sampling import NETWORKS_PER_KERNEL, Sampler
from ntkvar.variance.shares import PAPER_TERMS, SHARES
from tests.twins import dense_kernel, normal

X, X_TEST, Y = normal(4, 6), normal(5, 6, seed=1), normal(4, 2, seed=2)


def network(width, *last):
    return nn.Sequential(nn.Linear(6, width), nn.Tanh(), nn.Linear(width, 2), *last).double()


@settings(max_examples=8)
@given(st.integers(0, 99), st.integers(2, 40), st.integers(2, 5), st.booleans(), st.booleans())
def test_shares_equal_an_analysis_of_variance_of_every_member(seed, width, size, head, ridge):
    make_model, points = partial(network, width, *[nn.Tanh()] * (not head)), torch.cat([X, X_TEST])
    draw = partial(draw_model, make_model, seed, "decomposition")
    starts = [draw(index) for index in range(size)]
    if head:
        initial = [
            nn.Sequential(*m[:2], o[2]) for j, m in enumerate(starts) for o in starts[: j + 1]
        ]
    else:
        initial = starts + [draw(j, k) for j in range(size) for k in range(1, NETWORKS_PER_KERNEL)]
    functions = [model(points).detach().flatten() for model in initial]
    kernels = [dense_kernel(model, points, X) for model in starts]

    def member(f, kernel):
        alpha = torch.linalg.solve(
            kernel[:8] + ridge * 0.8 * torch.eye(8).double(), Y.flatten() - f[:8]
        )
        return (f[8:] + kernel[8:] @ alpha).view(-1, 2)

    members = torch.stack([torch.stack([member(f, k) for k in kernels]) for f in functions])
    by_function, by_kernel = members.mean(dim=1), members.mean(dim=0)
    residuals = members - by_function[:, None] - by_kernel + by_kernel.mean(dim=0)
    expected = {
        "function": by_function.var(dim=0),
        "kernel": by_kernel.var(dim=0),
        "interaction": residuals.var(dim=0).mean(dim=0),
        "batches": torch.zeros(5, 2),
        "d": members.var(dim=0).mean(dim=0) + by_kernel.var(dim=0),
    }
    options = {"seed": seed, "ridge": ridge * 0.1, "standardise_targets": False}
    table = decompose_variance(make_model, X, Y, X_TEST, size, **options)
    assert list(table)[:4] == list(SHARES)
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values.sum(dim=1), rtol=1e-8, err_msg=name)
    np.testing.assert_allclose(table[list(PAPER_TERMS)].sum(axis=1), table["d"])


def test_a_wide_networks_shares_are_the_papers_terms():
    means = decompose_variance(partial(network, 4096), X, Y, X_TEST, 30).mean()
    np.testing.assert_allclose(means[list(SHARES[:3])], means[["a", "c", "i"]], rtol=0.1)


@pytest.mark.parametrize("last", [(), (nn.Tanh(),)], ids=["recombined", "whole networks"])
def test_errors_are_the_spread_over_seeds(last):
    split = partial(decompose_variance, partial(network, 32, *last), X, Y, X_TEST, 12)
    tables = [split(seed=seed) for seed in range(25)]
    errors = pd.DataFrame([table.attrs["errors"] for table in tables]).drop(columns="batches")
    spread = pd.DataFrame([table.mean() for table in tables])[errors.columns].std()
    assert (np.sqrt(np.square(errors).mean()) / spread).between(0.7, 1.7).all()


def test_each_set_has_the_table_that_it_would_alone():
    sampler = Sampler(partial(network, 16), X, X_TEST, seed=0, device=X.device, memory_mb=64)
    for table, x in zip(
        sampler.shares(Y, 4, Training(), [2, 3]), X_TEST.split([2, 3]), strict=True
    ):
        alone = decompose_variance(partial(network, 16), X, Y, x, 4)
        pd.testing.assert_frame_equal(table, alone)
        assert table.attrs["errors"] == pytest.approx(alone.attrs["errors"])


def test_a_last_layer_that_copies_the_first_is_not_recombined():
    def make_model():
        first, last = nn.Linear(6, 64, bias=False), nn.Linear(64, 6, bias=False)
        last.weight.data = first.weight.data.T.clone()
        return nn.Sequential(first, nn.Tanh(), last).double()

    def hidden():
        return nn.Sequential(make_model(), nn.Hardtanh(-1e9, 1e9))

    found, expected = (decompose_variance(m, X, X, X_TEST, 5) for m in (make_model, hidden))
    assert found["function"].mean() == pytest.approx(expected["function"].mean(), rel=1e-6)
