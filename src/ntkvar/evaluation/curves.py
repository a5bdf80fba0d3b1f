"""The values behind ROC curves and reliability diagrams."""

import math

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from ntkvar.evaluation.metrics import pooled
from ntkvar.evaluation.points import Points

FALSE_POSITIVE_RATES = np.linspace(0, 1, 41) ** 2  # dense where the curves bend
MAX_BINS = 10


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
