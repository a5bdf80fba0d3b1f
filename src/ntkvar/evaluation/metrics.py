"""Every metric, declared once, and the curves behind them. Out-of-distribution is positive."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from ntkvar.evaluation.points import TIE_DECIMALS, Points

ECE_BINS = 15
FALSE_POSITIVE_RATES = np.linspace(0, 1, 41) ** 2  # dense where the curves bend
MAX_BINS = 10


@dataclass(frozen=True)
class Metric:
    """One number that sums up an ensemble."""

    label: str
    better: Literal["higher", "lower"] | None


@dataclass(frozen=True)
class FitMetric(Metric):
    """A metric of the test set."""

    needs: str
    """The quantity of `describe_points` without which it does not apply."""
    terms: Callable[[Points], np.ndarray]
    """Each point's term. Their mean is the metric, and their spread gives its sampling error."""


@dataclass(frozen=True)
class DetectionMetric(Metric):
    """A metric of a score's values on the test set and on an out-of-distribution set."""

    function: Callable[[np.ndarray, np.ndarray], float]
    terms: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None
    """The same for the points of either set. Without them, it has no sampling error."""


def pooled(inside: np.ndarray, outside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each point is out of distribution, and its score."""
    return np.repeat([False, True], [len(inside), len(outside)]), np.concatenate([inside, outside])


def auroc(inside: np.ndarray, outside: np.ndarray) -> float:
    """Return the area under the ROC curve, with out-of-distribution as the positive class."""
    return float(roc_auc_score(*pooled(inside, outside)))


def aupr(inside: np.ndarray, outside: np.ndarray) -> float:
    """Return the average precision. Chance gives the outliers' share of all points."""
    return float(average_precision_score(*pooled(inside, outside)))


def fpr95(inside: np.ndarray, outside: np.ndarray) -> float:
    """Return the share of test points flagged by the highest threshold that catches 95%."""
    false, true, _ = roc_curve(*pooled(inside, outside), drop_intermediate=False)
    return float(false[np.searchsorted(true, 0.95)])


def _placements(inside: np.ndarray, outside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of the other set that each point is ranked rightly against (DeLong)."""
    n, m = inside.shape[-1], outside.shape[-1]
    ranks = rankdata(np.concatenate([inside, outside], axis=-1), axis=-1)
    return (
        1 - (ranks[..., :n] - rankdata(inside, axis=-1)) / m,
        (ranks[..., n:] - rankdata(outside, axis=-1)) / n,
    )


def _calibration_terms(points: Points) -> np.ndarray:
    """Return each point's confidence less its success, with the sign of its bin's sum of these."""
    gaps = points["confidence"] - points["likeliest_correct"]
    bins = np.ceil((points["confidence"] * ECE_BINS).round(TIE_DECIMALS)).astype(int)
    signs = [np.sign(np.bincount(at, gap))[at] for at, gap in zip(bins, gaps, strict=True)]
    return np.array(signs) * gaps


def _root_terms(points: Points) -> np.ndarray:
    """Return the tangent of the square root at the mean squared error."""
    squares = points["squared_error"]
    root = np.sqrt(squares.mean(axis=-1, keepdims=True))
    return (root + squares / np.where(root > 0, root, 1)) / 2


METRICS: dict[str, Metric] = {
    "variance": FitMetric("V", None, "variance", lambda p: p["variance"]),
    "accuracy": FitMetric("Test (%)", "higher", "correct", lambda p: 100.0 * p["correct"]),
    "nll": FitMetric("NLL", "lower", "surprise", lambda p: p["surprise"]),
    "brier": FitMetric("Brier", "lower", "brier", lambda p: p["brier"]),
    "ece": FitMetric("ECE", "lower", "confidence", _calibration_terms),
    "rmse": FitMetric("Test RMSE", "lower", "squared_error", _root_terms),
    "auroc": DetectionMetric("AUROC", "higher", auroc, _placements),
    "aupr": DetectionMetric("AUPR", "higher", aupr),
    "fpr95": DetectionMetric("FPR at 95% TPR", "lower", fpr95),
}


def true_positive_rates(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return the ROC curve of a score at each of `FALSE_POSITIVE_RATES`."""
    false, true, _ = roc_curve(*pooled(inside, outside))
    return np.interp(FALSE_POSITIVE_RATES, false, true)


def reliability_bins(points: Points) -> pd.DataFrame:
    """Return `metric,expected,observed,points` for bins of equal size, by what is expected.

    For `accuracy`, the likeliest class's probability stands against how often it is right. For
    `rmse`, the members' spread stands against their mean's error. Raw outputs have no bins.
    """
    lines = []
    for metric, expected, observed, power in (
        ("accuracy", "confidence", "likeliest_correct", 1.0),
        ("rmse", "spread", "squared_error", 0.5),
    ):
        if expected in points:
            pairs = np.column_stack([points[expected], points[observed]])
            ordered = pairs[np.argsort(pairs[:, 0], kind="stable")]
            for part in np.array_split(ordered, min(MAX_BINS, math.isqrt(len(pairs)))):
                lines.append((metric, *part.mean(axis=0) ** power, len(part)))
    return pd.DataFrame(lines, columns=["metric", "expected", "observed", "points"])
