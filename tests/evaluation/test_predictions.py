"""Every score and metric against its definition, in plain Python and 50-digit decimals."""

import math
import subprocess
import sys
import tracemalloc
from decimal import Decimal, localcontext
from statistics import mean
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntkvar.errors import InputError
from ntkvar.evaluation import points
from ntkvar.evaluation.metrics import METRICS
from ntkvar.evaluation.points import SCORES, describe_points
from ntkvar.evaluation.predictions import evaluate_predictions
from ntkvar.evaluation.reading import Reading
from ntkvar.evaluation.sampling import jackknife_subsets
from ntkvar.experiments.ensembles.settings import Score


def by_definition(members, digits=50, finish=float):
    """Return the scores of one point's `(members, C)` logits, and its mean probabilities."""
    with localcontext(prec=digits):
        logits = [[Decimal(float(z)) for z in member] for member in members]
        sums = [sum(z.exp() for z in member) for member in logits]
        each = [[z.exp() / s for z in member] for member, s in zip(logits, sums, strict=True)]
        average = [sum(column) / len(each) for column in zip(*each, strict=True)]

        def entropy(distribution):
            return -sum(p * p.ln() for p in distribution)

        def variance(values):
            centre = sum(values) / len(values)
            return sum((value - centre) ** 2 for value in values) / (len(values) - 1)

        def spread(rows):
            return sum(variance(column) for column in zip(*rows, strict=True))

        scores = {
            "variance": spread(logits),
            "probability_variance": spread(each),
            "mutual_information": entropy(average) - sum(map(entropy, each)) / len(each),
            "entropy": entropy(average),
            "max_probability": 1 - max(average),
            "energy": -sum(s.ln() for s in sums) / len(sums),
        }
        return {name: finish(value) for name, value in scores.items()}, average


def detection_by_definition(inside, outside):
    def above(values, threshold):
        return sum(value >= threshold for value in values)

    threshold = max(t for t in outside if 100 * above(outside, t) >= 95 * len(outside))
    return {
        "auroc": mean((b > a) + (b == a) / 2 for a in inside for b in outside),
        "aupr": mean(above(outside, t) / above([*inside, *outside], t) for t in outside),
        "fpr95": above(inside, threshold) / len(inside),
    }


def draw(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def values_of(frame):
    return {(score, name, metric): value for score, name, metric, value in frame.values}


def test_the_config_offers_every_score():
    assert get_args(Score) == tuple(SCORES)


@pytest.mark.parametrize("scale", [0.01, 3, 1e4])
def test_scores_of_the_ensemble_and_of_its_subsets(scale, monkeypatch):
    monkeypatch.setattr(points, "BLOCK_ELEMENTS", 50)  # blocks of 3, 3 and 1 points
    outputs, subsets = scale * draw(0, 4, 7, 3), jackknife_subsets(4)
    described = describe_points(outputs, subsets, Reading())
    for at, subset in enumerate(subsets):
        for point in range(7):
            expected = by_definition(outputs[subset, point])[0]
            found = {name: described[name][at, point] for name in SCORES}
            found |= {name: math.exp(found[name]) for name in SCORES if SCORES[name].is_logarithm}
            assert found == pytest.approx(expected, rel=1e-9, abs=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("margin", [0, 45, 800])
def test_scores_keep_their_digits_where_the_confidence_rounds_to_one(margin):
    outputs = 2 * draw(0, 3, 3, 3) + margin * np.eye(3)
    described = describe_points(outputs, jackknife_subsets(3), Reading())
    for point in range(3):
        exact = by_definition(outputs[:, point], 400, lambda value: float(abs(value).ln()))[0]
        for name in (name for name, score in SCORES.items() if score.is_logarithm):
            assert described[name][0, point] == pytest.approx(exact[name], abs=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1, 1e4])
def test_the_fit_on_the_test_set(scale):
    outputs, labels = (scale * draw(1, 3, 40, 3)).astype("float32"), np.arange(40) % 3
    averages = [by_definition(outputs[:, point])[1] for point in range(40)]
    pairs = list(zip(averages, labels, strict=True))
    bins = {}
    for average, label in pairs:
        rounded = [round(float(p), 12) for p in average]  # nearer than this is a tie
        right = rounded.index(max(rounded)) == label
        bins.setdefault(math.ceil(15 * max(rounded) - 1e-9), []).append(max(rounded) - right)
    expected = {
        "accuracy": 100 * np.mean(outputs.sum(axis=0).argmax(axis=1) == labels),
        "nll": mean(-float(p[label].ln()) for p, label in pairs),
        "brier": mean(sum((float(q) - (c == y)) ** 2 for c, q in enumerate(p)) for p, y in pairs),
        "ece": sum(abs(sum(gaps)) for gaps in bins.values()) / 40,
    }
    found = values_of(evaluate_predictions(outputs, labels))
    assert found == pytest.approx({("", "test", name): v for name, v in expected.items()})


@settings(max_examples=40)
@given(*[st.lists(st.integers(0, 6), min_size=1, max_size=45)] * 2)
def test_detection_metrics_with_ties(inside, outside):
    for name, expected in detection_by_definition(inside, outside).items():
        assert METRICS[name].function(np.array(inside), np.array(outside)) == pytest.approx(
            expected
        )
    for terms in METRICS["auroc"].terms(np.array(inside), np.array(outside)):
        assert terms.mean() == pytest.approx(detection_by_definition(inside, outside)["auroc"])


def test_every_score_on_every_set_where_points_repeat():
    test = draw(2, 3, 12, 4)
    ood = {"near": np.concatenate([test[:, :5], draw(3, 3, 15, 4)], axis=1), "test": 3 * test}
    frame = evaluate_predictions(test, np.arange(12) % 4, ood)
    assert list(frame) == ["score", "set", "metric", "value"]
    assert len(frame) == 4 + 6 * 2 * 3

    def scores(outputs, name):
        return [by_definition(point)[0][name] for point in outputs.swapaxes(0, 1)]

    found = values_of(frame)
    for name, outputs in ood.items():
        for score in SCORES:
            expected = detection_by_definition(scores(test, score), scores(outputs, score))
            assert {m: found[score, name, m] for m in expected} == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1, 1e4])
def test_equal_members_tie_exactly(scale):
    test, outside = (np.repeat(scale * draw(seed, 1, 30, 5), 3, axis=0) for seed in (4, 5))
    found = values_of(evaluate_predictions(test, np.arange(30) % 5, {"far": outside}))
    for score in ("variance", "probability_variance", "mutual_information"):
        assert (found[score, "far", "auroc"], found[score, "far", "fpr95"]) == (0.5, 1)


def test_a_single_logit_is_two_classes():
    z, far, labels = draw(6, 3, 20, 1), draw(7, 3, 9, 1), np.arange(20) % 2
    one = evaluate_predictions(z, labels, {"far": far})
    two = evaluate_predictions(z * [-0.5, 0.5], labels, {"far": far * [-0.5, 0.5]})
    assert values_of(one) == pytest.approx(values_of(two))
    sigmoid = (1 / (1 + np.exp(-z[..., 0] * (2 * labels - 1)))).mean(axis=0)
    assert values_of(one)["", "test", "nll"] == pytest.approx(-np.log(sigmoid).mean())


@pytest.mark.parametrize("shape", [(20,), (20, 2)])
def test_regression_has_the_rmse_and_the_variance(shape):
    y = draw(8, *shape)
    outputs = draw(9, 3, *y.reshape(20, -1).shape)
    found = values_of(evaluate_predictions(outputs, y, {"far": 100 * outputs}))
    rmse = math.sqrt(np.mean((outputs.mean(axis=0).reshape(shape) - y) ** 2))
    assert found.pop(("", "test", "rmse")) == pytest.approx(rmse)
    assert found == {
        ("variance", "far", m): v for m, v in (("auroc", 1), ("aupr", 1), ("fpr95", 0))
    }


def test_one_member_has_the_scores_that_need_no_second():
    frame = evaluate_predictions(draw(0, 1, 6, 3), np.arange(6) % 3, {"far": draw(1, 1, 6, 3)})
    assert set(frame["score"]) == {"", "entropy", "max_probability", "energy"}


GOOD, LABELS = draw(0, 2, 4, 3), [0, 1, 2, 0]


def spoilt(value):
    outputs = GOOD.copy()
    outputs[1, 2, 0] = value
    return outputs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([GOOD[0], GOOD[1, :, :2]], LABELS), r"differ in their outputs.*member 1 has \(4, 2\)"),
        (
            (GOOD, LABELS, {"far": GOOD[..., :2]}),
            "'far'.* 2 outputs a point, but the test set has 3",
        ),
        ((GOOD, LABELS, {"far": GOOD[:1]}), "'far'.* 1 members, but the test set has 2"),
        ((GOOD, [0, 1, 3, 0]), "label 3 at point 2, which is out of range.* 0 to 2"),
        ((GOOD, [0, -1, 2, 0]), "label -1 at point 1"),
        ((GOOD, [0, 0.5, 2, 0]), "label 0.5 at point 1"),
        ((GOOD[..., :1], [-1, 1, 1, -1]), "label -1 at point 0"),
        ((GOOD, list("abca")), "y should hold numbers"),
        ((GOOD, LABELS[:3]), "4 points, but y has 3"),
        ((GOOD, np.zeros((4, 2))), "2 columns, but a member has 3 outputs"),
        ((GOOD[:, :0], []), "outputs is empty"),
        (([], []), "outputs is empty"),
        ((GOOD, LABELS, {"far": GOOD[:, :0]}), "'far'.* is empty"),
        ((spoilt(np.nan), LABELS), "Member 1 of outputs has NaN at point 2"),
        (
            (GOOD, LABELS, {"far": spoilt(np.inf)}),
            "Member 1 of .*'far'.* infinite value at point 2",
        ),
        ((GOOD, [0, np.nan, 2, 0]), "y has NaN at point 1"),
        ((GOOD[0], LABELS), r"should be \(members, points, outputs\)"),
        ((GOOD, LABELS, [GOOD]), "map a name to each set"),
        ((GOOD[:1], GOOD[0], {"far": GOOD[:1]}), "needs two members"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate_predictions(*arguments)


def test_memory_does_not_grow_with_the_outputs(monkeypatch):
    monkeypatch.setattr(points, "BLOCK_ELEMENTS", 2**14)
    outputs = draw(0, 10, 2000, 100).astype("float32")
    tracemalloc.start()
    evaluate_predictions(outputs, np.arange(2000) % 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < outputs.nbytes / 2


def test_it_imports_no_torch():
    code = "import sys, ntkvar.evaluation.predictions; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
