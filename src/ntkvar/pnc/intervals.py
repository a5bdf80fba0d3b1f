"""Confidence intervals from a few refits: their training sets, and the spread of their fits."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ntkvar.errors import InputError


class Sample(NamedTuple):
    """Training sets that share their inputs, and so their factorisation or auxiliary network."""

    counts: np.ndarray
    """How often each of the `n` rows is taken."""
    targets: np.ndarray
    """`(n, sets)`."""

    @classmethod
    def whole(cls, y: np.ndarray) -> "Sample":
        """Take every row once. `y` is `(n,)` or `(n, sets)`."""
        return cls(np.ones(len(y), dtype=np.int64), y.reshape(len(y), -1))

    @property
    def means(self) -> np.ndarray:
        """The mean target of each set. Each fit removes its own, so intervals count its noise."""
        return self.counts @ self.targets / self.counts.sum()


def batches(y: np.ndarray, count: int, rng: np.random.Generator) -> list[Sample]:
    """Split the rows at random into `count` batches whose sizes differ by one at most."""
    if not 2 <= count <= len(y):
        raise InputError(f"Batching needs from 2 batches to one a row ({len(y)}), not {count}.")
    batch_of_row = rng.permutation(len(y)) % count
    return [Sample((batch_of_row == b).astype(np.int64), y[:, None]) for b in range(count)]


def resamples(y: np.ndarray, count: int, rng: np.random.Generator) -> list[Sample]:
    """Draw `n` rows with replacement, `count` times."""
    draws = rng.multinomial(len(y), np.full(len(y), 1 / len(y)), size=count)
    return [Sample(counts, y[:, None]) for counts in draws]


def redrawn_noise(
    fitted: np.ndarray, variances: np.ndarray, count: int, rng: np.random.Generator
) -> list[Sample]:
    """Keep the inputs and add new normal noise to the fitted values: a wild bootstrap."""
    noise = np.sqrt(variances) * rng.standard_normal((count, len(fitted)))
    return [Sample.whole((fitted + noise).T)]


class Variance(NamedTuple):
    """An estimated variance at each query."""

    value: np.ndarray
    degrees_of_freedom: float

    def quantile(self, level: float) -> float:
        """Return Student's two-sided quantile."""
        return float(stdtrit(self.degrees_of_freedom, (1 + level) / 2))

    def half_width(self, level: float) -> np.ndarray:
        """Return the quantile times the standard deviation."""
        return self.quantile(level) * np.sqrt(self.value)


def batching_estimate(batch_fits: np.ndarray) -> tuple[np.ndarray, Variance]:
    """`mean ± t_{m'−1} · sd / √m'`, from the fits on disjoint batches, `(queries, m')`."""
    count = batch_fits.shape[1]
    return batch_fits.mean(axis=1), Variance(batch_fits.var(axis=1, ddof=1) / count, count - 1)


def bootstrap_estimate(fit: np.ndarray, refits: np.ndarray) -> tuple[np.ndarray, Variance]:
    """The cheap bootstrap, `ψ ± t_R · √mean (ψ*_r − ψ)²`. `refits` is `(queries, R)`, `R ≥ 1`."""
    return fit, Variance(np.mean((refits - fit[:, None]) ** 2, axis=1), refits.shape[1])


def check_level(level: float) -> None:
    """Refuse a level such as 95."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, such as 0.95, not {level!r}.")
