"""Standard errors against the spread that fresh points and members really give."""

import math

import numpy as np
import pytest

from ntkvar.evaluation.measure import Key, measure
from ntkvar.evaluation.points import describe_points
from ntkvar.evaluation.predictions import evaluate_predictions
from ntkvar.evaluation.reading import Reading
from ntkvar.evaluation.sampling import Sampled, jackknife_subsets, mean_of_repeats


def simulate(rng, members, count, member_noise):
    """Members are random linear maps about a true one; outliers lie further out."""
    x, far = rng.normal(size=(count, 3)), 1.5 * rng.normal(size=(count, 3))
    labels = (x + rng.normal(size=x.shape)).argmax(axis=1)
    weights = np.eye(3) + member_noise * rng.normal(size=(members, 3, 3))
    subsets = jackknife_subsets(members)
    test = describe_points(x @ weights, subsets, Reading(), labels)
    outside = describe_points(far @ weights, subsets, Reading())
    return measure(test, {"far": outside}, scores=["variance"])


@pytest.mark.parametrize(
    ("count", "member_noise"), [(60, 0.05), (600, 0.7)], ids=["points", "members"]
)
def test_errors_match_the_spread_of_independent_runs(count, member_noise):
    rng = np.random.default_rng(0)
    runs = [simulate(rng, 8, count, member_noise) for _ in range(80)]
    keys = [Key("", "test", name) for name in ("variance", "accuracy", "nll", "brier", "ece")]
    for key in (*keys, Key("variance", "far", "auroc")):
        spread = np.std([run[key].value for run in runs], ddof=1)
        stated = math.sqrt(np.mean([run[key].error ** 2 for run in runs]))
        # An absolute value halves the spread of a gap near zero, which the error does not know.
        assert 0.75 < stated / spread < (2.5 if key.metric == "ece" else 1.6), key


def test_with_equal_members_only_the_points_count():
    y = np.random.default_rng(0).normal(size=(50, 1))
    frame = evaluate_predictions(np.zeros((3, 50, 1)), y, errors=True)
    rmse = math.sqrt(np.mean(y**2))
    assert frame["error"].item() == pytest.approx(np.std(y**2, ddof=1) / math.sqrt(50) / (2 * rmse))


def test_the_members_part_is_the_jackknife():
    left_out = np.array([1.0, 2.0, 6.0])
    assert Sampled.of(3, {}, left_out, "one").error == pytest.approx(math.sqrt(2 / 3 * 14))
    assert jackknife_subsets(3).tolist() == [[1, 1, 1], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    assert jackknife_subsets(50).sum(axis=0).tolist() == [20] * 50


def test_shared_points_cancel_in_a_difference_and_others_add():
    terms, steady = np.array([0.0, 1, 1, 0]), np.zeros(3)
    one, same, other = (Sampled.of(0.5, {name: terms}, steady, 0) for name in "aab")
    assert (one - same).error == 0
    assert (one - other).error == pytest.approx(math.sqrt(2) * one.error)


def test_two_members_have_an_error_only_with_repeats():
    repeats = [Sampled.of(value, {"test": np.zeros(4)}, np.array([]), value) for value in (1, 3)]
    assert math.isnan(mean_of_repeats(repeats[:1]).error)
    assert mean_of_repeats(repeats).error == pytest.approx(1)
