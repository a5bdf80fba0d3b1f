"""A table whose columns are read by name, with errors that name the row and the column."""

import csv
import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ntkvar.config.base import suggest
from ntkvar.data.spreadsheet.layout import DELIMITERS, Row, find_layout, keys, rows
from ntkvar.data.spreadsheet.numbers import MARKS, Mark, is_number, parse_number
from ntkvar.data.spreadsheet.text import name_key, read_text
from ntkvar.errors import DataError, TooLargeError
from ntkvar.storage import StrPath

_MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?", "."}
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass(frozen=True)
class Sheet:
    """The cells of a CSV file. Rows are numbered as an editor shows them, from the first line."""

    path: StrPath
    delimiter: str
    header: Row
    body: list[Row]
    empty: list[int]
    """The rows of empty cells. A bare line is one only in a table of one column."""

    @classmethod
    def read(
        cls,
        path: StrPath,
        names: Sequence[str],
        *,
        max_rows: int,
        encoding: str | None = None,
        delimiter: str | None = None,
    ) -> "Sheet":
        """Read the table whose header holds `names`."""
        text = read_text(path, names, encoding)
        if not (layout := find_layout(text, names, delimiter or DELIMITERS)):
            raise DataError(f"{path} is empty.")
        sheet, line = cls(path, *layout, body=[], empty=[]), 0
        header_keys = keys(sheet.header)
        for name in names:
            sheet.position(name)
        try:
            for row in rows(text, sheet.delimiter):
                if (line := row.line) <= sheet.header.line:
                    continue
                if not any(row.cells):
                    if len(row.cells) > 1 or len(header_keys) == 1:
                        sheet.empty.append(line)
                # Files that were joined end to end repeat their header.
                elif is_number(row.cells[-1]) or keys(row) != header_keys:
                    sheet.body.append(row)
                if len(sheet.body) > max_rows:
                    raise TooLargeError(f"{path} has more than the limit of {max_rows:,} rows.")
        except csv.Error as error:
            raise DataError(f"{path}, after row {line}: {error}. Is a quote left open?") from error
        if not sheet.body:
            raise DataError(f"{path} has no rows below its header in row {sheet.header.line}.")
        return sheet

    @property
    def names(self) -> list[str]:
        """The named columns. A first column without a name is an index, as pandas and R write."""
        return [cell for cell in self.header.cells if cell]

    def gaps(self) -> list[int]:
        """Return the empty rows above the last filled one."""
        return [line for line in self.empty if line < self.body[-1].line]

    def position(self, name: str) -> int:
        """Return the place of a column, whatever the case of its name."""
        cells = self.header.cells
        places = [at for at, cell in enumerate(cells) if cell and name_key(cell) == name_key(name)]
        # Names that differ only in case, such as `t` and `T`, must match exactly.
        if len(chosen := [at for at in places if cells[at] == name.strip()] or places) == 1:
            return chosen[0]
        if places:
            raise self.error(self.header, f"{len(places)} columns are named '{name}'. Rename them.")
        problem = f"the header has no column {suggest(name, self.names)}."
        garbled = (
            "" if (name + "".join(cells)).isascii() else " If that is garbled, give --encoding."
        )
        raise self.error(self.header, problem + garbled)

    def is_text(self, name: str) -> bool:
        """Whether no cell of a column even starts like a number, as `$5` and `3 kg` do."""
        place = self.position(name)
        return not any(re.match(r"\W*\d", row.cell(place)) for row in self.body)

    def numbers(self, names: Sequence[str], decimal: Mark | None = None) -> np.ndarray:
        """Return the columns as `(rows, names)`."""
        return read_numbers([(self, names)], decimal)[0]

    def error(self, row: Row, problem: str, place: int | None = None) -> DataError:
        """Return an error that says where it is."""
        where = f"{self.path}, row {row.line}"
        if place is not None:
            where += f", column {self.header.cell(place) or place + 1!r}"
        return DataError(f"{where}: {problem}")

    def readings(self, names: Sequence[str], decimal: Mark | None) -> dict[Mark, np.ndarray]:
        """Return the columns under each decimal mark that reads them all, or only `decimal`."""
        marks = [decimal] if decimal else MARKS
        places = [self.position(name) for name in names]
        if len(set(places)) < len(places):
            problem = "it matches several names that differ only in case. Add the missing one."
            raise self.error(self.header, problem, max(places, key=places.count))
        self._check_rows(len(places))
        cells = [row.cell(place) for row in self.body for place in places]
        readings = {
            mark: np.array([parse_number(cell, mark) for cell in cells]).reshape(-1, len(places))
            for mark in marks
        }
        if whole := {
            mark: values for mark, values in readings.items() if not np.isnan(values).any()
        }:
            return whole
        mark = min(marks, key=lambda mark: np.isnan(readings[mark]).sum())
        at, column = np.argwhere(np.isnan(readings[mark]))[0]
        row, place = self.body[at], places[column]
        raise self.error(row, _fault(row.cell(place), mark), place)

    def _check_rows(self, numbers_a_row: int) -> None:
        if name_key(label := self.body[-1].cells[0]).rstrip(":") in _SUMMARIES:
            where = f"{self.path}, row {self.body[-1].line}, column 1"
            raise DataError(f"{where}: {label!r} marks a summary. Delete the row.")
        for row in (self.header, *self.body):
            for place, cell in enumerate(row.cells):
                pieces = re.split(f"[\n{self.delimiter}]", cell) if "\n" in cell else ()
                if sum(is_number(piece.strip('" ')) for piece in pieces) >= numbers_a_row:
                    problem = "a quote is left open, and takes in the rows below. Close it."
                    raise self.error(row, problem)
                if cell and place and not self.header.cell(place):
                    problem = f"{reprlib.repr(cell)} has no name in the header. Name the column,"
                    raise self.error(row, f"{problem} or quote what holds the delimiter.", place)


def read_numbers(
    wanted: Sequence[tuple[Sheet, Sequence[str]]], decimal: Mark | None = None
) -> list[np.ndarray]:
    """Return the named columns of several sheets, deciding once whether `1,234` is a thousand."""
    readings = [sheet.readings(names, decimal) for sheet, names in wanted]
    shown = [(s, min(m)) for (s, _), m in zip(wanted, readings, strict=True) if len(m) == 1]
    witness, mark = shown[0] if shown else (None, "," if wanted[0][0].delimiter == ";" else ".")
    for (sheet, names), values in zip(wanted, readings, strict=True):
        # Only a file that was saved in the same way can vouch for a thousands separator.
        vouched = witness and (witness.delimiter == sheet.delimiter or len(sheet.names) == 1)
        unclear = () if len(values) == 1 or vouched else np.argwhere(values["."] != values[","])
        for at, column in unclear:
            row, place = sheet.body[at], sheet.position(names[column])
            if mark not in (cell := row.cell(place)):
                either = " or ".join(f"{each[at, column]:g}" for each in values.values())
                raise sheet.error(row, f"'{cell}' may be {either}. Give --decimal.", place)
    return [values[mark if mark in values else min(values)] for values in readings]


def _fault(cell: str, mark: Mark) -> str:
    shown = reprlib.repr(cell)
    if name_key(cell) in _MISSING:
        return (
            f"the value is missing{f' ({shown})' if cell else ''}. Fill it in, or delete the row."
        )
    if is_number(cell):
        return f"{shown} does not use '{mark}', the decimal mark of --decimal or of other numbers."
    return f"{shown} is not a finite number. Correct it, or leave the column out with --ignore."
