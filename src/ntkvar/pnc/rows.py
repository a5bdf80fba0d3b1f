"""What the intervals assume of the rows: that they are independent, and the queries among them."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

FAR = 0.5
"""How far past the training inputs a query may lie without a warning, as a share of their range."""
_NAMED_COLUMNS = 5
_NO_CHANCE = 12  # So many different rows do not all recur an even number of times by chance.


class ExtrapolationWarning(UserWarning):
    """Queries lie so far from the data that the kernel, not the data, decides the result."""


def without_copies(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the places of the rows that are no copies of earlier ones.

    Rows with one input are copies if they all have one target too. Where the targets differ, the
    rows are repeated measurements, and equal ones among them are chance, unless every row recurs.
    """
    _, once, counts = np.unique(np.c_[x, y], axis=0, return_index=True, return_counts=True)
    if len(once) >= _NO_CHANCE and (times := np.gcd.reduce(counts)) > 1:
        kept = np.sort(once.repeat(counts // times))
        return kept[without_copies(x[kept], y[kept])]
    _, first, group = np.unique(x, axis=0, return_index=True, return_inverse=True)
    is_kept = np.isin(group, group[y != y[first[group]]])
    is_kept[first] = True
    return np.flatnonzero(is_kept)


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
        rounding = np.finfo(np.float32).eps * np.abs(self.high)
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
            f"{'; '.join(columns)}. Trust neither their predictions nor their intervals. If the "
            "column is an ID or a date, leave it out.",
            ExtrapolationWarning,
            stacklevel=4,
        )
