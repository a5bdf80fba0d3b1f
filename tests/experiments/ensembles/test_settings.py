from hypothesis import given
from hypothesis import strategies as st

from ntkvar.experiments.ensembles.settings import EnsembleTable

BLOCK = {"model": {"architecture": "mlp"}, "data": {"train": "mnist"}, "variants": ["plain", "c"]}


def planned(**changes):
    table = EnsembleTable.parse(BLOCK | changes)
    return [spec for batch in table.batches() for spec in batch.values()]


@given(members=st.integers(2, 25), per_job=st.integers(1, 30))
def test_a_larger_ensemble_keeps_the_members_of_a_smaller_in_their_order(members, per_job):
    smaller = planned(members=members, repeats=2, members_per_job=per_job)
    assert len(smaller) == 2 * 2 * members
    larger = planned(members=members + 1, repeats=2)
    assert [spec for spec in larger if spec.index < members] == smaller


def test_members_that_share_a_block_or_a_kernel_are_neighbours():
    order = [f"{spec.row} {spec.index}" for spec in planned(members=2, regimes=["gd", "lin"])]
    assert order == ["gd 0", "gd 1", "gd-c 0", "gd-c 1", "lin 0", "lin-c 0", "lin 1", "lin-c 1"]
