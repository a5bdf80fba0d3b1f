"""Numbers as spreadsheets write them, and rows that hold the sums or means of the others."""

import math
import re
from decimal import Decimal

import numpy as np

from ntkvar.config.data import Mark

MARKS: tuple[Mark, ...] = (".", ",")

_SEPARATORS = {".": ",' ", ",": ".' "}
_PLAIN = str.maketrans("−–－＋．，’\u00a0\u202f\u2009", "---+.,'   ")
_CLOSING_ROWS = 6  # the last rows of a table, where a mean is looked for
_SUM_TOLERANCE = 0.01
_LINE_TOLERANCE = 0.001
_COINCIDENCE = 1e-4  # a match that is less likely than this is not put down to chance


def _pattern(mark: Mark) -> re.Pattern[str]:
    grouped = (
        rf"[1-9]\d{{0,2}}(?P<separator>[{_SEPARATORS[mark]}])\d{{3}}(?:(?P=separator)\d{{3}})*"
    )
    return re.compile(
        rf"[+-]?(?:{grouped}(?:[{mark}]\d*)?|(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?)"
    )


_PATTERNS = {mark: _pattern(mark) for mark in MARKS}


def parse_number(cell: str, mark: Mark) -> float:
    """Return the finite number that `cell` spells with the decimal `mark`, or else NaN."""
    text = cell if cell.isascii() else cell.translate(_PLAIN)
    if not (match := _PATTERNS[mark].fullmatch(text)):
        return math.nan
    if match["separator"]:
        text = text.replace(match["separator"], "")
    value = float(text.replace(mark, "."))
    return value if math.isfinite(value) else math.nan


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either mark."""
    return any(not math.isnan(parse_number(cell, mark)) for mark in MARKS)


@np.errstate(all="ignore")
def find_summary(table: np.ndarray) -> int | None:
    """Return the index of the first row that summarises those above it, or of an opening total."""
    # Means are sought only at the end: among all rows, one would match by chance.
    above = table.cumsum(axis=0) - table
    is_suspect = np.isclose(above, table, rtol=_SUM_TOLERANCE, atol=0).all(axis=1)
    is_suspect &= table.any(axis=1)
    is_suspect[-_CLOSING_ROWS:] = True
    candidates = [(int(at), table[:at]) for at in np.flatnonzero(is_suspect) if at >= 3]
    candidates += [(0, table[1:])] * (len(table) > 3)
    return next((at for at, others in candidates if _summarises(table[at], others)), None)


def _summarises(row: np.ndarray, others: np.ndarray) -> bool:
    # A spreadsheet adds exact values, and saves rounded ones.
    digits = [Decimal(f"{value:.12g}").as_tuple().exponent for value in row]
    unit = 10.0 ** np.array(digits, float)
    slack = 5 * unit * np.sqrt(len(others) / 12)  # five standard deviations of the rounding
    is_sum = np.abs(row - others.sum(axis=0)) <= slack
    is_mean = np.abs(row - others.mean(axis=0)) <= unit
    stands_out = np.abs(row) > 2 * np.abs(others).max(axis=0) + slack
    chances = np.fmin(1, 2 * np.where(is_mean, unit, slack) / others.std(axis=0))
    if (is_sum | is_mean).all():
        # On a line, as in a grid that starts 0, 1, 2, 3, the columns match by design.
        return bool(stands_out.any() or (chances.prod() < _COINCIDENCE and not _on_a_line(others)))
    return bool((stands_out & np.isclose(row, others.sum(axis=0), rtol=_COINCIDENCE, atol=0)).any())


def _on_a_line(rows: np.ndarray) -> bool:
    scaled = np.nan_to_num((rows - rows.mean(axis=0)) / np.ptp(rows, axis=0), posinf=0, neginf=0)
    return bool(np.linalg.matrix_rank(scaled, rtol=_LINE_TOLERANCE) <= 1)
