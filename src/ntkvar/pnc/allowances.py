"""The default interval's allowances for uneven noise and for bias, in standardised units."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from ntkvar.pnc.ridge import Spectrum

_RELATIVE_RIDGES = np.logspace(-4, 1, 11)
# Neighbours' residuals are correlated, so cross-validation alone would smooth them too little.
_ROWS_PER_PARAMETER = 10
_FLOOR = 1e-6  # on a relative squared residual, so that its logarithm is finite
_MAX_STEPS = 40
_TOLERANCE = 0.01
# The refits draw their noise from leave-one-out residuals, which hold some of the bias already.
BIAS_SHARE = 2 / 3
# A column has a gap where its values lie this many times further apart than those around them.
_GAP = 20
_SPACINGS_AROUND = 11
_PROBES = 32
_PROBE_STEP = 0.1  # of a column's range: over a shorter step, the slope is mostly noise


class NoiseProfile(NamedTuple):
    """The noise variance at an input over its mean: `exp(offset + Θ(x,X) · coefficients)`."""

    coefficients: np.ndarray
    offset: float
    at_rows: np.ndarray
    """Its value at each training row."""
    scores: np.ndarray
    """The residuals' sizes in ascending order, each in the deviation that the others predict."""

    @classmethod
    def fit(cls, spectrum: Spectrum, residuals: np.ndarray) -> "NoiseProfile":
        """Fit the squared `residuals` by kernel gamma regression, with a log link.

        The ridge with the best leave-one-out likelihood is taken, so even noise gives a flat
        profile. Fisher scoring has constant weights here: each step is a fit by the same smoother.
        """
        n, squares = len(residuals), residuals[:, None] ** 2
        squares = (squares / squares.mean() if squares.any() else squares + 1) + _FLOOR
        ridges = _RELATIVE_RIDGES * spectrum.mean_diagonal
        sizes = spectrum.effective_parameters(ridges)
        ridges = ridges[sizes <= max(n / _ROWS_PER_PARAMETER, sizes.min())]

        logs, coefficients = np.zeros((2, n, len(ridges)))
        offsets = np.zeros(len(ridges))
        for _ in range(_MAX_STEPS):
            working = logs + squares * np.exp(-logs) - 1
            solved = spectrum.coefficients(working, ridges)
            step = working - ridges * n * solved - logs
            lengths = np.abs(step).max(axis=0)
            damping = 1 / np.maximum(lengths, 1)  # a full step overshoots beside an outlier
            logs += damping * step
            coefficients += damping * (solved - coefficients)
            offsets += damping * (working.mean(axis=0) - offsets)
            if lengths.max() < _TOLERANCE:
                break

        held_out = working - spectrum.held_out_residuals(working, ridges)
        ratios = squares * np.exp(-np.maximum(held_out, math.log(_FLOOR)))
        best = np.mean(ratios + np.log(squares / ratios), axis=0).argmin()
        scores = np.sort(np.sqrt(ratios[:, best]))
        return cls(coefficients[:, best], offsets[best], np.exp(logs[:, best]), scores)

    def at(self, cross: np.ndarray) -> np.ndarray:
        """Return the profile from `cross = Θ(x,X)`, kept within its range on the training rows."""
        logs = self.offset + cross @ self.coefficients
        return np.exp(np.clip(logs, np.log(self.at_rows.min()), np.log(self.at_rows.max())))

    def quantile(self, level: float, students: float) -> float:
        """Return how many local deviations hold the share `level` of new observations.

        That is the scores' conformal quantile, which follows skewed or heavy-tailed noise, or
        `students`, the quantile for normal noise, in units of the scores if that is larger.
        """
        rank = min(math.ceil(level * (len(self.scores) + 1)), len(self.scores))
        return max(self.scores[rank - 1], students * math.sqrt(np.mean(self.scores**2)))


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
