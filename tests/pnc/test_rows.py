"""Independent rows all count, and pasted ones count once."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntkvar import PNCRegressor
from ntkvar.pnc.rows import without_copies

INPUTS = {
    "levels": lambda rng, n: rng.integers(0, 5, (n, 3)),
    "booleans": lambda rng, n: rng.integers(0, 2, (n, 8)),
    "sparse levels": lambda rng, n: rng.integers(0, 12, (n, 4)),
    "doses": lambda rng, n: rng.choice([0.1, 0.3, 1, 3, 10, 30], (n, 2)),
    "rounded": lambda rng, n: rng.normal(size=(n, 2)).round(1),
    "design of 20 cells": lambda rng, n: np.arange(n)[:, None] % 20,
    "pairs of trials": lambda rng, n: rng.random((n // 2, 2)).repeat(2, axis=0),
}
DISCRETE_TARGETS = {
    "0 or 1": lambda rng, n: rng.random(n) < 0.3,
    "rare events": lambda rng, n: rng.random(n) < 0.02,
    "counts": lambda rng, n: rng.poisson(3, n),
    "ratings": lambda rng, n: rng.integers(1, 6, n),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "mostly zero": lambda rng, n: (rng.random(n) < 0.2) * rng.lognormal(size=n),
}
seeds, sizes = st.integers(0, 10**6), st.sampled_from([40, 200, 600])


@pytest.mark.parametrize("targets", DISCRETE_TARGETS)
@settings(max_examples=40)
@given(st.sampled_from(list(INPUTS)), seeds, sizes)
def test_independent_rows_are_all_kept(targets, inputs, seed, n):
    rng = np.random.default_rng(seed)
    x, y = INPUTS[inputs](rng, n), DISCRETE_TARGETS[targets](rng, n)
    assert len(without_copies(x.astype(float), y.astype(float))) == n


@given(st.sampled_from(list(INPUTS)), seeds, sizes, st.sampled_from([0.5, 1, 2.5]))
def test_pasted_rows_with_continuous_targets_count_once_in_any_order(inputs, seed, n, share):
    rng = np.random.default_rng(seed)
    x, y = INPUTS[inputs](rng, n).astype(float), rng.normal(size=n)
    rows = rng.permutation(np.arange(round(n * (1 + share))) % n)
    kept = rows[without_copies(x[rows], y[rows])]
    assert sorted(kept) == list(range(n))


def test_a_small_table_of_replicates_that_was_pasted_twice_counts_once():
    x, y = np.arange(10.0)[:, None] // 2, np.random.default_rng(0).normal(size=10)
    assert len(without_copies(np.r_[x, x], np.r_[y, y])) == 10


@given(seeds, st.sampled_from([100, 600]))
def test_independent_draws_from_a_price_list_are_all_kept(seed, n):
    rng = np.random.default_rng(seed)
    prices, product = rng.lognormal(3, size=(8, 3)).round(2), rng.integers(0, 8, n)
    assert len(without_copies(product[:, None], prices[product, rng.integers(0, 3, n)])) == n


@pytest.mark.parametrize("targets", ["0 or 1", "counts", "rounded"])
def test_a_discrete_table_that_was_pasted_twice_counts_once(targets):
    rng = np.random.default_rng(0)
    x, y = INPUTS["levels"](rng, 300), DISCRETE_TARGETS[targets](rng, 300).astype(float)
    assert len(without_copies(np.r_[x, x], np.r_[y, y])) == 300


def test_a_rate_on_discrete_inputs_is_estimated_without_bias():
    rng, means, covered = np.random.default_rng(0), [], []
    for _ in range(10):
        x, y = INPUTS["levels"](rng, 400), rng.random(400) < 0.1
        fit = PNCRegressor(random_state=0).fit(x, y)
        lower, upper = fit.predict_interval(x)
        assert fit.n_copies_ == 0
        means.append(fit.predict(x).mean())
        covered.append((lower <= 0.1) & (upper >= 0.1))
    assert np.mean(means) == pytest.approx(0.1, abs=0.02)
    assert np.mean(covered) >= 0.85
