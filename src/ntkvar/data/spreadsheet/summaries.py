"""Rows that hold the sums or the means of the others, told by their numbers in any language."""

from decimal import Decimal

import numpy as np

_CLOSING_ROWS = 6
_NEAR = 0.01
_COINCIDENCE = 1e-4


@np.errstate(all="ignore")
def find_summary(table: np.ndarray) -> int | None:
    """Return the place of the first row that sums up those above it, or of an opening total."""
    # Means are sought only at the end: among all rows, one would match by chance.
    is_suspect = np.isclose(table.cumsum(axis=0) - table, table, rtol=_NEAR, atol=0).all(axis=1)
    is_suspect &= table.any(axis=1)
    is_suspect[-_CLOSING_ROWS:] = True
    candidates = [(int(at), table[:at]) for at in np.flatnonzero(is_suspect) if at >= 3]
    candidates += [(0, table[1:])] * (len(table) > 3)
    return next((at for at, others in candidates if _sums_up(table[at], others)), None)


def _sums_up(row: np.ndarray, others: np.ndarray) -> bool:
    # A spreadsheet adds exact values, and saves rounded ones.
    digits = [Decimal(f"{value:.12g}").as_tuple().exponent for value in row]
    unit = 10.0 ** np.array(digits, float)
    slack = 5 * unit * np.sqrt(len(others) / 12)  # five standard deviations of the rounding
    is_sum = np.abs(row - others.sum(axis=0)) <= slack
    is_mean = np.abs(row - others.mean(axis=0)) <= unit
    stands_out = np.abs(row) > 2 * np.abs(others).max(axis=0) + slack
    chances = np.fmin(1, 2 * np.where(is_mean, unit, slack) / others.std(axis=0))
    if (is_sum | is_mean).all():
        return bool(chances.prod() < _COINCIDENCE or stands_out.any())
    return bool((stands_out & np.isclose(row, others.sum(axis=0), rtol=_COINCIDENCE, atol=0)).any())
