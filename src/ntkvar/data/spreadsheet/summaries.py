"""Rows that hold the sums or the means of the others, told by their numbers in any language."""

from decimal import Decimal

import numpy as np

_CLOSING_ROWS = 6
_COINCIDENCE = 1e-4


def find_summary(table: np.ndarray) -> int | None:
    """Return the place of a row at either end of `table` that sums up the rest, if there is one."""
    closing = range(max(3, len(table) - _CLOSING_ROWS), len(table))
    candidates = [(at, table[:at]) for at in closing] + [(0, table[1:])] * (len(table) > 3)
    return next((at for at, others in candidates if _sums_up(table[at], others)), None)


@np.errstate(all="ignore")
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
