"""How the noise varies with the inputs, estimated from leave-one-out residuals."""

import math
from typing import NamedTuple

import numpy as np

from ntkvar.pnc.ridge import Spectrum

_RELATIVE_RIDGES = np.logspace(-4, 1, 11)
# Neighbours' residuals are correlated, so cross-validation alone would smooth them too little.
_ROWS_PER_PARAMETER = 10
_FLOOR = 1e-6  # on a relative squared residual, so that its logarithm is finite
_MAX_STEPS = 40
_TOLERANCE = 0.01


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
