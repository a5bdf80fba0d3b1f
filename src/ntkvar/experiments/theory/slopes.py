"""Power laws in the width: slopes with bootstrap intervals, and what they say of a claim."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ntkvar.report.estimates import Criterion, Estimate, Interval, joint_verdict
from ntkvar.results.record import ClaimVerdict

FITTED_WIDTHS = 3


@dataclass(frozen=True)
class Slope:
    """The exponent of a magnitude in the width, fitted on the widest widths."""

    estimate: Estimate
    drift: float
    """How much the fit changed when the widest width came in."""

    drift_interval: tuple[float, float] | None = None
    """Its 95% bootstrap interval; None if it is exact."""

    @property
    def movement(self) -> Interval:
        """The drift with its interval."""
        return Interval(self.drift, *(self.drift_interval or (self.drift, self.drift)))


def fit_slope(widths: Sequence[int], points: Sequence[Estimate]) -> Slope:
    """Fit `log |value|` against `log width`, for at least two increasing widths."""
    values = np.abs([[point.value, *point.resampled] for point in points])
    x, y = np.log(widths), np.log(np.maximum(values, np.finfo(float).tiny))

    def fit(count: int, without: int = 0) -> np.ndarray:
        window = slice(len(x) - without - count, len(x) - without)
        return np.polyfit(x[window], y[window], 1)[0]

    slopes = fit(min(FITTED_WIDTHS, len(x)))
    count = min(FITTED_WIDTHS, len(x) - 1)
    drifts = fit(count) - fit(count, without=1) if count > 1 else np.zeros_like(slopes)
    drift = Estimate(float(drifts[0]), drifts[1:])
    return Slope(Estimate(float(slopes[0]), slopes[1:]), drift.value, drift.interval)


def judge_slopes(slopes: Sequence[tuple[Slope, Criterion]]) -> ClaimVerdict:
    """Judge a claim about one or more slopes, each by itself."""
    return joint_verdict(c.judge_moving(s.estimate.summary, s.movement) for s, c in slopes)
