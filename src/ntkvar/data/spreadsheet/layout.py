"""Find a table's delimiter and header, below any title, by the names that it should hold."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from ntkvar.data.spreadsheet.numbers import is_number
from ntkvar.data.spreadsheet.text import name_key

# Ties go to the first, which leaves `0,5` whole in a file of one column.
DELIMITERS = "\t;,| "
HEADER_SEARCH_ROWS = 100
_EXCEL_TEXT = re.compile(r'^="(.*)"$')  # with which exports keep Excel from reformatting a value


class Row(NamedTuple):
    """The line of the file on which a row starts, and its stripped cells."""

    line: int
    cells: list[str]

    def cell(self, place: int) -> str:
        """Return one cell. A short row ends in empty ones."""
        return self.cells[place] if place < len(self.cells) else ""


def rows(text: str, delimiter: str) -> Iterator[Row]:
    """Yield every row, blank ones too."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield Row(line, [_EXCEL_TEXT.sub(r"\1", cell.strip()) for cell in cells])
        line = reader.line_num + 1


def keys(row: Row) -> tuple[str, ...]:
    """Return what the filled cells of a header are matched by."""
    return tuple(name_key(cell) for cell in row.cells if cell)


def find_layout(text: str, names: Sequence[str], delimiters: str) -> tuple[str, Row] | None:
    """Return the delimiter and the header, or None for a file without rows.

    The header holds the most `names`; failing that, it is all text and has the most numbers below.
    """
    wanted = set(map(name_key, names))
    scores: dict[object, tuple[tuple[int, ...], str, Row]] = {}  # of each header, where it is first
    for delimiter in delimiters:
        head: list[Row] = []
        with suppress(csv.Error):  # under a wrong delimiter, a quote may never close
            head += islice(filter(keys, rows(text, delimiter)), HEADER_SEARCH_ROWS)
        for row, below in pairwise([*head, Row(0, [])]):
            found, is_text = wanted.intersection(keys(row)), not any(map(is_number, row.cells))
            numbers = sum(is_number(below.cell(at)) for at, name in enumerate(row.cells) if name)
            score = (len(found), is_text, numbers)
            scores.setdefault((delimiter, keys(row)), (score, delimiter, row))
    return max(scores.values(), key=lambda entry: entry[0])[1:] if scores else None
