"""The training rows: which are copies, how they are standardised, and what range they span."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

FAR = 0.5
"""How far past the training inputs a query may lie without a warning, as a share of their range."""
_NAMED_COLUMNS = 5
_ROUNDING = float(np.finfo(np.float32).eps)
_BEYOND_CHANCE = 12  # A pattern in this many different rows is not taken for a coincidence.


class ExtrapolationWarning(UserWarning):
    """Queries lie so far from the data that the kernel, not the data, decides the prediction."""


def without_copies(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the indices of the rows that are not copies of earlier ones.

    Independent rows of discrete data are often equal, and must all count. So equal rows are copies
    only if the whole table is repeated, or if what recurs is a continuous value.
    """
    distinct, first, which, counts = np.unique(
        np.column_stack([x, y]), axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    # With rare events, rows with the commonest target recur in step with the design's replicates.
    targets, frequencies = np.unique(y, return_counts=True)
    telling = (counts > 1) & (y[first] != targets[frequencies.argmax()])
    beyond_chance = bool(telling.sum() >= _BEYOND_CHANCE)
    if beyond_chance and (times := np.gcd.reduce(counts)) > 1:
        kept = np.sort(first.repeat(counts // times))
        return kept[without_copies(x[kept], y[kept])]
    is_kept = ~_recurs_as_copy(distinct, counts, beyond_chance)[which]
    is_kept[first] = True
    return np.flatnonzero(is_kept)


def _recurs_as_copy(distinct: np.ndarray, counts: np.ndarray, beyond_chance: bool) -> np.ndarray:
    """Say of each distinct row, whose target is last, whether its recurrences are copies.

    The verdict is on the table as a whole: thinning only the rows that happen to agree would bias
    the fit towards the others.
    """
    if not (recurs := counts > 1).any():
        return recurs
    inputs, target = distinct[:, :-1], distinct[:, -1]
    if len(np.unique(inputs, axis=0)) == len(distinct):
        columns = distinct.T if beyond_chance else [target]
        continuous = np.any([_is_continuous(column) for column in columns], axis=0)
        return recurs & (continuous[recurs].mean() > 0.5)
    # Some inputs have several targets, so measurements repeat, and only the target can tell.
    # Pasted rows recur about equally often, and draws from a list of odd values do not.
    is_pasted = (beyond_chance or recurs.all()) and np.ptp(counts[recurs]) <= 1
    _, which, sharing = np.unique(target, return_inverse=True, return_counts=True)
    return (sharing[which] == 1) & is_pasted & (_is_continuous(target)[recurs].mean() > 0.5)


def _is_continuous(column: np.ndarray) -> np.ndarray:
    """Whether each value stands once in `column`, with no neighbour at the column's finest step.

    Counts, ratings and rounded readings fail this wherever equal values are likely by chance.
    """
    rounded = np.round(column / (np.abs(column).max() or 1.0), 12)
    levels, which, counts = np.unique(rounded, return_inverse=True, return_counts=True)
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    return ((counts == 1) & (np.minimum(gaps[:-1], gaps[1:]) > 1.5 * gaps.min()))[which]


class Scaling(NamedTuple):
    """The mean and the standard deviation of each column. A constant column has deviation 0."""

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Scaling":
        """Measure `values` along their first axis."""
        # Scaled by a power of two, which is exact, so that the squares neither overflow nor vanish.
        _, exponent = np.frexp(np.abs(values).max(axis=0))
        unit = np.ldexp(values, -exponent)
        std = unit.std(axis=0)
        varies = std > len(values) * np.finfo(np.float64).eps
        return cls(np.ldexp(unit.mean(axis=0), exponent), np.ldexp(std * varies, exponent))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Standardise. A column that was constant becomes 0: nothing is known of its effect."""
        return (values - self.mean) / np.where(self.std > 0, self.std, np.inf)

    def undo(self, values: np.ndarray) -> np.ndarray:
        """Return to the original units."""
        return self.mean + self.std * values

    def breaks_constant(self, x: np.ndarray) -> np.ndarray:
        """Return whether each row of `x` has another value in a column that was constant."""
        differs = np.abs(x - self.mean) > _ROUNDING * np.abs(self.mean)
        return np.any(differs & (self.std == 0), axis=1)


class InputRange(NamedTuple):
    """The least and the greatest training value in each column."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> "InputRange":
        """Measure `x`, `(n, d)`."""
        return cls(x.min(axis=0), x.max(axis=0))

    def warn_outside(self, queries: np.ndarray, names: Sequence[str] | None) -> None:
        """Warn once, naming the columns in which any query lies far outside."""
        margin = FAR * self.high - FAR * self.low
        beyond = np.maximum(self.low - queries, queries - self.high)
        rounding = _ROUNDING * np.abs(self.high)
        if not (is_far := beyond > np.maximum(margin, rounding)).any():
            return
        columns = [
            f"column {int(at) if names is None else names[at]!r} reaches "
            f"{queries[beyond[:, at].argmax(), at]:.6g}, and ran from {self.low[at]:.6g} to "
            f"{self.high[at]:.6g} in training"
            for at in np.flatnonzero(is_far.any(axis=0))[:_NAMED_COLUMNS]
        ]
        warnings.warn(
            f"{is_far.any(axis=1).sum():,} of {len(queries):,} queries lie far outside the data: "
            f"{'; '.join(columns)}. The data say little there, so the default intervals are "
            "wide. If the column is an ID or a date, leave it out.",
            ExtrapolationWarning,
            stacklevel=4,
        )
