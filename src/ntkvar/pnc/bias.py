"""The default interval's allowances for bias, as variances in standardised units."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from ntkvar.pnc.ridge import Spectrum

# The refits draw their noise from leave-one-out residuals, which hold some of the bias already.
BIAS_SHARE = 2 / 3
# A column has a gap where its values lie this many times further apart than those around them.
_GAP = 20
_SPACINGS_AROUND = 11
_PROBES = 32
_PROBE_STEP = 0.1  # of a column's range: over a shorter step, the slope is mostly noise


class SmoothingBias(NamedTuple):
    """What the fit misses between the rows, if the truth is a Gaussian process `scale · Θ`."""

    spectrum: Spectrum
    ridge: float
    scale: float

    def variance(self, cross: np.ndarray, diagonal: np.ndarray, profile: np.ndarray) -> np.ndarray:
        """Return the allowance from `Θ(x,X)`, `Θ(x,x)` and the noise's profile at the queries.

        Large residuals nearby may be bias as well as noise, so half of it follows the profile.
        """
        squared_bias = self.scale * self.spectrum.squared_bias(cross, diagonal, self.ridge)
        return BIAS_SHARE * squared_bias * (1 + profile) / 2


def extrapolation_variance(
    x: np.ndarray, queries: np.ndarray, fit: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return `Σ (distance from the data × the fit's steepest slope)²` over the columns.

    Beyond the training inputs `x` the fit flattens, while the truth may go on as steeply as before.
    """
    variance = np.zeros(len(queries))
    for column in range(x.shape[1]):
        distance = distance_from_data(x[:, column], queries[:, column])
        if distance.any():
            variance += (distance * steepest_slope(x, column, fit)) ** 2
    return variance


def distance_from_data(values: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return how far each query lies outside the range of `values`, or inside a gap in them.

    A gap is held from both sides, at distances `a` and `b`, and counts as `1 / (1/a + 1/b)`.
    """
    levels = np.unique(values)
    outside = np.abs(queries - np.clip(queries, levels[0], levels[-1]))
    if len(levels) == 1:
        return outside
    spacings = np.diff(levels)
    is_gap = spacings > _GAP * median_filter(spacings, _SPACINGS_AROUND, mode="mirror")
    at = np.clip(np.searchsorted(levels, queries) - 1, 0, len(spacings) - 1)
    a, b = queries - levels[at], levels[at + 1] - queries
    return np.where(outside > 0, outside, is_gap[at] * a * b / spacings[at])


def steepest_slope(x: np.ndarray, column: int, fit: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the largest slope of `fit` along a column, at rows spread over that column's ranks."""
    values = x[:, column]
    ranks = np.linspace(0, len(x) - 1, min(_PROBES, len(x))).round().astype(int)
    starts = x[np.argsort(values, kind="stable")[ranks]]
    step, middle = _PROBE_STEP * np.ptp(values), (values.min() + values.max()) / 2
    ends = starts.copy()
    ends[:, column] += np.where(starts[:, column] > middle, -step, step)
    return float(np.abs(fit(ends) - fit(starts)).max() / step)
