"""Confidence intervals from a few refits. Fits are `(queries, refits)`."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ntkvar.errors import InputError


class Spread(NamedTuple):
    """A value for each query, with its variance over training sets."""

    centre: np.ndarray
    variance: np.ndarray
    degrees_of_freedom: int

    def half_width(self, level: float) -> np.ndarray:
        """Return half the width of the two-sided interval around `centre`."""
        return half_width(self.variance, self.degrees_of_freedom, level)


def check_level(level: float) -> None:
    """Refuse a level such as 95."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, such as 0.95, not {level!r}.")


def half_width(variance: np.ndarray | float, degrees_of_freedom: float, level: float) -> np.ndarray:
    """Return Student's two-sided quantile times the standard deviation."""
    check_level(level)
    return stdtrit(degrees_of_freedom, (1 + level) / 2) * np.sqrt(variance)


def batching_estimate(batch_fits: np.ndarray) -> Spread:
    """`mean ± t_{m'−1} · sd / √m'`, from the fits on `m'` disjoint batches."""
    count = batch_fits.shape[1]
    return Spread(batch_fits.mean(axis=1), batch_fits.var(axis=1, ddof=1) / count, count - 1)


def bootstrap_estimate(fit: np.ndarray, refits: np.ndarray) -> Spread:
    """The cheap bootstrap, `ψ ± t_R · √mean (ψ*_r − ψ)²`, which is valid for any `R ≥ 1`."""
    return Spread(fit, np.mean((refits - fit[:, None]) ** 2, axis=1), refits.shape[1])
