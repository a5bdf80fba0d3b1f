import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.evaluation.metrics import auroc

scores = st.lists(st.integers(0, 5), min_size=1, max_size=8).map(np.array)


def test_out_of_distribution_is_the_positive_class():
    low, high = np.array([0.1, 0.2]), np.array([0.3, 0.4, 0.5])
    assert (auroc(low, high), auroc(high, low), auroc(low * 0, high * 0)) == (1, 0, 0.5)


@given(inside=scores, outside=scores)
def test_auroc_is_the_chance_that_an_outlier_scores_higher(inside, outside):
    wins = (outside[:, None] > inside) + (outside[:, None] == inside) / 2
    assert auroc(inside, outside) == pytest.approx(wins.mean())
