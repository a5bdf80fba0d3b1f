from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.variance.shares import SHARES, crossed_shares, slopes

COMPONENTS = {"function": 1.0, "kernel": 0.5, "interaction": 0.3, "batches": 0.2}
TRUTH = pd.Series(COMPONENTS | {"d": 2.0, "plain": 1.5, "gap": -0.5})


def simulated(rng, size, points):
    """Members with known components. The interaction is a product, as a network's is."""

    def effect(variance, *shape):
        return np.sqrt(variance) * rng.normal(size=(*shape, points, 1))

    function, kernel = effect(1, size, 1, 1), effect(0.5, 1, size, 1)
    interaction = function * effect(0.3, 1, size, 1)
    crossed = 3 + function + kernel + interaction + effect(0.2, size, size, 2)
    return crossed, kernel[0, :, 0] + effect(1, size)


@pytest.mark.parametrize(("size", "points"), [(3, 20), (4, 1), (4, 20), (8, 1)])
def test_estimates_are_unbiased_and_their_errors_cover(size, points):
    rng, runs = np.random.default_rng(0), 400
    tables = [crossed_shares(*simulated(rng, size, points)) for _ in range(runs)]
    means = pd.DataFrame([table.mean() for table in tables])
    assert ((means.mean() - TRUTH).abs() < 3.5 * means.sem()).all()
    errors = pd.DataFrame([table.attrs["errors"] for table in tables])
    assert (np.sqrt(np.square(errors).mean()) / means.std()).between(0.85, 2.5).all()
    for name, truth in TRUTH.items():
        low, high = np.transpose([table.attrs["intervals"][name] for table in tables])
        assert ((low < truth) & (truth < high)).mean() >= (0.95 if points > 1 else 0.88), name


@given(st.integers(0, 1000), st.integers(3, 5), st.integers(1, 3))
def test_shares_are_means_of_products_of_pairs_of_members(seed, size, orders):
    rng = np.random.default_rng(seed)
    crossed, plain = rng.normal(size=(size, size, orders, 2, 3)), rng.normal(size=(size, 2, 3))
    members = list(np.ndindex(size, size, orders))

    def moment(same_function, same_kernel, same_member=False):
        wanted = same_function, same_kernel, same_member
        pairs = [
            crossed[p] * crossed[q]
            for p, q in product(members, members)
            if (p[0] == q[0], p[1] == q[1], p == q) == wanted
        ]
        return np.mean(pairs, axis=0).sum(axis=-1)

    mean, square = moment(False, False), moment(True, True, True)
    batches = square - moment(True, True) if orders > 1 else np.zeros(2)
    table = crossed_shares(crossed, plain)
    np.testing.assert_allclose(table["function"], moment(True, False) - mean, atol=1e-12)
    np.testing.assert_allclose(table["kernel"], moment(False, True) - mean, atol=1e-12)
    np.testing.assert_allclose(table["batches"], batches, atol=1e-12)
    np.testing.assert_allclose(table[list(SHARES)].sum(axis=1), square - mean)
    np.testing.assert_allclose(table["d"], square - mean)
    np.testing.assert_allclose(table["gap"] + table["d"], plain.var(axis=0, ddof=1).sum(axis=-1))


def test_identical_members_have_no_variance_and_no_error():
    table = crossed_shares(np.ones((3, 3, 2, 4, 1)), np.ones((3, 4, 1)))
    assert not table.to_numpy().any()
    assert not np.any(list(table.attrs["intervals"].values()))


def test_tables_can_be_joined():
    rng = np.random.default_rng(0)
    assert len(pd.concat(crossed_shares(*simulated(rng, 3, 2)) for _ in range(2))) == 4


def test_slopes_are_exponents_with_the_errors_of_the_shares():
    def table(width):
        shares = pd.DataFrame([[2, 3 / width, width - 20, 0, 1]], columns=[*SHARES, "d"])
        shares.attrs["errors"] = dict(shares.mean() / 10)
        return shares

    found = slopes({width: table(width) for width in (10, 100)})
    assert dict(found["slope"]) == pytest.approx({"function": 0, "kernel": -1, "d": 0})
    assert found["error"].tolist() == pytest.approx([0.1 * 2**0.5 / np.log(10)] * 3)
