"""The cells of a CSV file, however it was saved, with errors that name the row and the column."""

import csv
import io
import math
import re
import reprlib
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ntkvar.config.base import suggest
from ntkvar.config.data import Mark
from ntkvar.data.files import reading
from ntkvar.errors import DataError, TooLargeError
from ntkvar.storage import StrPath

MARKS: tuple[Mark, ...] = (".", ",")

_SEPARATORS = {".": ",' ", ",": ".' "}
_PLAIN = str.maketrans("−–－＋．，’\u00a0\u202f\u2009", "---+.,'   ")
MAX_BYTES = 50 * 2**20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 20_000
MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?", "."}

# Ties go to the first, which leaves `0,5` whole in a file of one column.
_DELIMITERS = "\t;,| "
_USUAL_MARK: dict[str, Mark] = {",": ".", ";": ","}
_HEADER_SEARCH_ROWS = 100
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f\x1a"))
_EXCEL_TEXT = re.compile(r'^="(.*)"$')  # with which exports keep Excel from reformatting a value
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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


class CsvOptions(NamedTuple):
    """What the user has stated about a file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: Mark | None = None
    spelling: str = "--{}"
    """How a message writes an option: as on the command line, or as in a config."""

    def named(self, option: str) -> str:
        """Return an option's name for a message."""
        return self.spelling.format(option)


class NumberStyle(NamedTuple):
    """The delimiter of a related file, and the decimal mark if its numbers show one."""

    delimiter: str
    mark: Mark | None


class Row(NamedTuple):
    """The line of the file on which a row starts, and its stripped cells."""

    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        """Return one cell. A short row ends in empty ones."""
        return self.cells[index] if index < len(self.cells) else ""

    def keys(self) -> tuple[str, ...]:
        """Return what the filled cells of a header are matched by."""
        return tuple(name_key(cell) for cell in self.cells if cell)


def name_key(name: str) -> str:
    """Return a column's name without differences of case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name.removeprefix("#")).casefold().split())


def read_text(path: StrPath, options: CsvOptions) -> str:
    """Decode a file."""
    from bs4 import UnicodeDammit  # Slow to import, and needed for CSV files alone.

    with reading(path), Path(path).open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TooLargeError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
    if not content:
        raise DataError(f"{path} is empty.")
    try:
        if options.encoding:
            text = content.decode(options.encoding)
        else:
            text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    except UnicodeError:
        text = None
    if text is None or "\0" in text.rstrip("\0") or content.startswith(_WORKBOOK_MAGIC):
        raise DataError(
            f"{path} is a workbook, or not a text file in {options.encoding or 'a usual encoding'}."
            f" Save its table as CSV in UTF-8, or give its {options.named('encoding')}."
        )
    return text.translate(_INVISIBLE)


class Sheet:
    """The table in a file's text whose header holds `names`. Rows are numbered as lines are."""

    def __init__(
        self,
        path: StrPath,
        text: str,
        names: Sequence[str],
        options: CsvOptions,
        max_rows: int = MAX_ROWS,
    ) -> None:
        self.path, self.options = path, options
        self.delimiter, self.header = self._find_header(text, names)
        self._indices = defaultdict(list)
        for index, cell in enumerate(self.header.cells):
            if cell:
                self._indices[name_key(cell)].append(index)
        indices = [self.index(name) for name in dict.fromkeys(names)]
        if len(set(indices)) < len(indices):
            problem = "it matches several names that differ only in case. Add the missing one."
            repeated = next(a for a, b in pairwise(sorted(indices)) if a == b)
            raise self.error(self.header, problem, repeated)
        self.body: list[Row] = []
        self._empty: list[int] = []
        self._parsed: dict[int, dict[Mark, np.ndarray]] = {}
        self._read_body(text, max_rows)

    @classmethod
    def read(
        cls, path: StrPath, names: Sequence[str], options: CsvOptions, max_rows: int = MAX_ROWS
    ) -> "Sheet":
        """Read a file."""
        return cls(path, read_text(path, options), names, options, max_rows)

    @property
    def names(self) -> list[str]:
        """The named columns. A first column without a name is an index, as pandas and R write."""
        return [cell for cell in self.header.cells if cell]

    def gaps(self) -> list[int]:
        """Return the lines of the empty rows above the last filled one."""
        return [line for line in self._empty if line < self.body[-1].line]

    def has(self, name: str) -> bool:
        """Whether the header has a column."""
        return name_key(name) in self._indices

    def index(self, name: str) -> int:
        """Return the index of a column, whatever the case of its name."""
        cells, found = self.header.cells, self._indices.get(name_key(name), [])
        # Names that differ only in case, such as `t` and `T`, must match exactly.
        if len(chosen := [at for at in found if cells[at] == name.strip()] or found) == 1:
            return chosen[0]
        if found:
            raise self.error(self.header, f"{len(found)} columns are named '{name}'. Rename them.")
        problem = f"the header has no column {suggest(name, self.names[:100])}."
        problem += f" An input can be left out with {self.options.named('ignore')}."
        if not (name + "".join(cells)).isascii():
            problem += f" If that is garbled, give {self.options.named('encoding')}."
        raise self.error(self.header, problem)

    def cells(self, name: str) -> list[str]:
        """Return a column as text."""
        index = self.index(name)
        return [row.cell(index) for row in self.body]

    def style(self, names: Sequence[str]) -> NumberStyle:
        """Return how these columns write numbers. Refuse any cell that is not one."""
        marks = self._marks(names)
        return NumberStyle(self.delimiter, marks[0] if len(marks) == 1 else None)

    def numbers(self, names: Sequence[str], related: NumberStyle) -> np.ndarray:
        """Return `(rows, names)`. A `related` file may settle whether `1,234` is a thousand."""
        mark = self.style(names).mark
        is_saved_alike = related.delimiter == self.delimiter or len(self.names) == 1
        mark = mark or (related.mark if is_saved_alike else None)
        is_certain = mark is not None
        delimiter = related.delimiter if is_saved_alike else self.delimiter
        mark = mark or _USUAL_MARK.get(delimiter, related.mark)
        for name in [] if self.options.decimal else names:
            self._refuse_ambiguous(name, mark, is_certain)
        columns = [self._readings(name)[mark or "."] for name in names]
        return np.reshape(columns, (len(names), len(self.body))).T

    def error(self, row: Row, problem: str, index: int | None = None) -> DataError:
        """Return an error that says where it is."""
        where = f"{self.path}, row {row.line}"
        if index is not None:
            where += f", column {self.header.cell(index) or index + 1!r}"
        return DataError(f"{where}: {problem}")

    def _rows(self, text: str, delimiter: str) -> Iterator[Row]:
        lines = io.StringIO(text, newline=None)
        reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise TooLargeError(f"{self.path} is past the limit of {MAX_COLUMNS:,} columns.")
            yield Row(line, [_EXCEL_TEXT.sub(r"\1", cell.strip()) for cell in cells])
            line = reader.line_num + 1

    def _find_header(self, text: str, names: Sequence[str]) -> tuple[str, Row]:
        """Return the delimiter and the header, which may lie below a title.

        The header holds the most `names`; failing that, it is all text above the most numbers.
        """
        wanted = set(map(name_key, names))
        candidates: dict[object, tuple[tuple[int, ...], str, Row]] = {}
        for delimiter in self.options.delimiter or _DELIMITERS:
            head: list[Row] = []
            with suppress(csv.Error):  # Under a wrong delimiter, a quote may never close.
                head += islice(filter(Row.keys, self._rows(text, delimiter)), _HEADER_SEARCH_ROWS)
            for row, below in pairwise([*head, Row(0, [])]):
                keys, is_text = row.keys(), not any(map(is_number, row.cells))
                named = (at for at, name in enumerate(row.cells) if name and is_text)
                numbers = sum(is_number(below.cell(at)) for at in named)
                score = (len(wanted.intersection(keys)), is_text, numbers)
                candidates.setdefault(keys, (score, delimiter, row))
        if not candidates:
            raise DataError(f"{self.path} is empty.")
        return max(candidates.values(), key=lambda candidate: candidate[0])[1:]

    def _read_body(self, text: str, max_rows: int) -> None:
        path, header_keys, line = self.path, self.header.keys(), 0
        try:
            for row in self._rows(text, self.delimiter):
                if (line := row.line) <= self.header.line:
                    continue
                if not any(row.cells):
                    # A bare line is an empty row only in a table of one column.
                    if len(row.cells) > 1 or len(header_keys) == 1:
                        self._empty.append(line)
                # Files that were joined end to end repeat their header.
                elif is_number(row.cells[-1]) or row.keys() != header_keys:
                    self.body.append(row)
                if len(self.body) > max_rows:
                    raise TooLargeError(f"{path} has more than the limit of {max_rows:,} rows.")
        except csv.Error as error:
            raise DataError(f"{path}, after row {line}: {error}. Is a quote left open?") from error
        if not self.body:
            raise DataError(f"{path} has no rows below its header in row {self.header.line}.")
        self._check_rows()

    def _check_rows(self) -> None:
        for row in (self.header, *self.body):
            for index, cell in enumerate(row.cells):
                if "\n" in cell and self._holds_a_row(cell):
                    problem = "a quote is left open, and takes in the rows below. Close it."
                    raise self.error(row, problem)
                if cell and index and not self.header.cell(index):
                    problem = f"{reprlib.repr(cell)} has no name in the header. Name the column,"
                    raise self.error(row, f"{problem} or quote what holds the delimiter.", index)

    def _holds_a_row(self, cell: str) -> bool:
        """Whether text of several lines has a row's worth of cells, with a number among them."""
        pieces = [piece.strip('" ') for piece in re.split(f"[\n{self.delimiter}]", cell)]
        return len(pieces) > len(self.names) and any(map(is_number, pieces))

    def _readings(self, name: str) -> dict[Mark, np.ndarray]:
        """Return a column under each decimal mark, with NaN where a cell is no number."""
        if (index := self.index(name)) not in self._parsed:
            cells = self.cells(name)
            self._parsed[index] = {m: np.array([parse_number(c, m) for c in cells]) for m in MARKS}
        return self._parsed[index]

    def _marks(self, names: Sequence[str]) -> list[Mark]:
        """Return the decimal marks under which every cell of these columns is a number."""
        marks = [self.options.decimal] if self.options.decimal else MARKS
        faults = {mark: np.isnan([self._readings(name)[mark] for name in names]) for mark in marks}
        if possible := [mark for mark in marks if not faults[mark].any()]:
            return possible
        mark = min(marks, key=lambda mark: faults[mark].sum())
        at, column = np.argwhere(faults[mark].T)[0]
        row, index = self.body[at], self.index(names[column])
        raise self.error(row, self._describe_fault(row.cell(index), mark), index)

    def _describe_fault(self, cell: str, mark: Mark) -> str:
        shown, named = reprlib.repr(cell), self.options.named
        if name_key(cell) in MISSING:
            marker = f" ({shown})" if cell else ""
            return f"the value is missing{marker}. Fill it in, or delete the row."
        if is_number(cell):
            source = named("decimal") if self.options.decimal else "other numbers"
            return f"{shown} does not use '{mark}', the decimal mark of {source}."
        return (
            f"{shown} is not a finite number. Correct it, or name the column with "
            f"{named('categorical')} or {named('ignore')}."
        )

    def _refuse_ambiguous(self, name: str, mark: Mark | None, is_certain: bool) -> None:
        """Refuse a cell such as `1.250`, unless the file's `mark` settles what it means."""
        point, comma = (self._readings(name)[each] for each in MARKS)
        if not len(ambiguous := np.flatnonzero(np.abs(point - comma) > 0)):
            return
        cells, unmarked = self.cells(name), np.count_nonzero(point == comma)
        is_decimal = mark is not None and all(mark in cells[at] for at in ambiguous)
        if is_certain:
            # No format writes both `750` and `1.250` for decimals, whatever other columns do.
            is_padded = any(cells[at].endswith("0") for at in ambiguous)
            is_grouped = is_padded and 0 < unmarked == len(cells) - len(ambiguous)
            if not (is_decimal and is_grouped):
                return
        elif is_decimal and not unmarked:
            return
        at = ambiguous[0]
        problem = f"'{cells[at]}' may be {point[at]:g} or {comma[at]:g}."
        advice = f"Give {self.options.named('decimal')}."
        raise self.error(self.body[at], f"{problem} {advice}", self.index(name))
