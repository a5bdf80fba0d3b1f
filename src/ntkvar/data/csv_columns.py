"""Which columns and rows of a training table are data, and how any table becomes features."""

import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Self

import numpy as np

from ntkvar.config.base import suggest
from ntkvar.data.csv_file import MAX_COLUMNS, MISSING, NumberStyle, Sheet, is_number, name_key
from ntkvar.errors import DataError, TooLargeError
from ntkvar.notes import Note

MAX_VALUES = 100_000_000
"""Rows times features, once each category has a column."""

_BOOLEANS = {"true", "false", "yes", "no"}
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
_FEW_CATEGORIES = 12
_CODE_LENGTH = 2  # In codes this short, such as "Aa" and "mV", case has a meaning.
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|index|idx|row|unnamed: \d+)|.*[a-z]I[dD]")
_WHOLE = re.compile(r"\d+([.,]0+)?")
# A number with a unit or a currency, a range, a date or a time.
_QUANTITY = re.compile(r"\W*+\d[\W\d]*+[^\W\d]*+(\D*+|[\W\d]*+Z?)|\D*+\d++[.,]\d++")
_CLOSING_ROWS = 6  # the last rows of a table, where a mean is looked for
_SUM_TOLERANCE = 0.01
_LINE_TOLERANCE = 0.001
_COINCIDENCE = 1e-4  # a match that is less likely than this is not put down to chance


@dataclass(frozen=True)
class Columns:
    """The input columns of a training table."""

    numeric: list[str]
    categories: dict[str, list[str]]
    """The values of each other column. One with a single value is only checked, and no input."""
    style: NumberStyle

    @classmethod
    def infer(
        cls,
        sheet: Sheet,
        targets: Sequence[str],
        ignore: Sequence[str],
        categorical: Sequence[str],
        *,
        numeric_targets: bool = True,
    ) -> tuple[Self, list[Note]]:
        """Return the inputs of `sheet`, and a note on each column that is not taken as numbers."""
        taken, stated = ({*map(sheet.index, names)} for names in ([*targets, *ignore], categorical))
        numeric, categories, notes = [], {}, []
        # In a fixed order, so that the order of the columns does not even change the rounding.
        for name in sorted(sheet.names, key=lambda name: (name_key(name), name)):
            if (index := sheet.index(name)) in taken:
                continue
            kind = "categories" if index in stated else column_kind(sheet, name)
            if kind == "numbers" and not _is_row_number(name, sheet.cells(name)):
                numeric.append(name)
            elif kind != "categories":
                notes.append(Note.of("text_column", column=name))
            else:
                if index not in stated:
                    refuse_respellings(sheet, name)
                categories[name] = sorted(set(map(category, sheet.cells(name))))
                if (count := len(categories[name])) > 1:
                    notes.append(Note.of("categories", column=name, count=count))
                else:
                    notes.append(Note.of("constant_column", column=name))
        _refuse_labelled_summary(sheet)
        numbers = [*numeric, *targets] if numeric_targets else numeric
        columns = cls(numeric, categories, sheet.style(numbers))
        if not columns.required:
            raise DataError(
                f"{sheet.path} has no numbers or categories to predict '{targets[0]}' from."
            )
        return columns, notes

    @property
    def required(self) -> list[str]:
        """The columns that any other table must have."""
        return [*self.numeric, *(name for name, kinds in self.categories.items() if kinds[1:])]

    @property
    def features(self) -> list[str]:
        """The names of what `encode` returns: `load`, `material=wood`, or a boolean's own name."""
        indicators = [
            name if kinds == ["False", "True"] else f"{name}={kind}"
            for name, kinds in self.categories.items()
            for kind in (kinds if len(kinds) > 2 else kinds[1:])
        ]
        return [*self.numeric, *indicators]

    def encode(self, sheet: Sheet, targets: Sequence[str] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Return the features of each row, and the numbers in the columns `targets`."""
        if (width := len(self.features)) > MAX_COLUMNS or width * len(sheet.body) > MAX_VALUES:
            raise TooLargeError(
                f"With a column for each category, {sheet.path} has {len(sheet.body):,} rows of "
                f"{width:,} inputs. The limits are {MAX_COLUMNS:,} inputs and {MAX_VALUES:,} "
                f"values. Leave out the column with most, with {sheet.options.named('ignore')}."
            )
        numbers = sheet.numbers([*self.numeric, *targets], self.style)
        features, values = np.hsplit(numbers, [len(self.numeric)])
        codes = {name: self._codes(sheet, name) for name in self.categories if sheet.has(name)}
        if names := self.required[len(self.numeric) :]:
            from sklearn.preprocessing import OneHotEncoder  # Slow to import.

            known = [np.arange(len(self.categories[name])) for name in names]
            encoder = OneHotEncoder(categories=known, drop="if_binary", sparse_output=False)
            indicators = encoder.fit_transform(np.transpose([codes[name] for name in names]))
            features = np.hstack([features, indicators])
        return features, values

    def encode_labelled(
        self, sheet: Sheet, targets: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `encode`, for rows that must all be observations: a row of sums is refused."""
        features, values = self.encode(sheet, targets)
        numbers = np.hstack([features[:, : len(self.numeric)], values])
        if numbers.size and (at := find_summary(numbers)) is not None:
            raise sheet.error(
                sheet.body[at],
                "its numbers are the sums or means of other rows. Delete it and any like it or, if "
                "it is an observation, move it to another place in the table.",
            )
        return features, values

    def _codes(self, sheet: Sheet, name: str) -> list[int]:
        """Return each cell's index among the categories. Case counts only between two of them."""
        kinds, cells = self.categories[name], sheet.cells(name)
        spellings = Counter(kind.casefold() for kind in kinds)
        exact = {kind: code for code, kind in enumerate(kinds)}
        folded = {k.casefold(): code for k, code in exact.items() if spellings[k.casefold()] == 1}
        codes = {}
        for cell in dict.fromkeys(cells):
            if (code := exact.get(kind := category(cell), folded.get(kind.casefold()))) is None:
                problem = "the value is missing. Fill it in"
                if cell:
                    nearest = suggest(reprlib.repr(kind)[1:-1], kinds[:100])
                    problem = f"no training row has the category {nearest}. Correct it"
                advice = f", or leave the column out with {sheet.options.named('ignore')}."
                raise sheet.error(
                    sheet.body[cells.index(cell)], problem + advice, sheet.index(name)
                )
            codes[cell] = code
        return [codes[cell] for cell in cells]


def category(cell: str) -> str:
    """Return a cell with its spaces, accents and widths in one form, and a boolean in one case."""
    text = " ".join(unicodedata.normalize("NFKC", cell).split())
    return text.title() if text.casefold() in _BOOLEANS else text


def refuse_respellings(sheet: Sheet, name: str) -> None:
    """Refuse two categories, such as `wood` and `Wood.`, that may be one."""
    cells, commonest = [category(cell) for cell in sheet.cells(name)], dict[str, str]()
    for kind, _ in Counter(cells).most_common():
        word = kind.casefold().rstrip(".,;")
        if len(word) > _CODE_LENGTH and (other := commonest.setdefault(word, kind)) != kind:
            problem = (
                f"{reprlib.repr(kind)} may be the same as {reprlib.repr(other)}. Spell them alike "
                f"or, if they differ, name the column with {sheet.options.named('categorical')}."
            )
            raise sheet.error(sheet.body[cells.index(kind)], problem, sheet.index(name))


def column_kind(sheet: Sheet, name: str) -> Literal["numbers", "categories", "text"]:
    """Say what a column is meant to hold. One of numbers may still have cells that are not."""
    counts = Counter(map(category, filter(None, sheet.cells(name))))
    values = [value for value in counts if value.casefold() not in MISSING]
    numbers = sum(map(is_number, values))
    # The share of cells whose value occurs once estimates the chance that the next value is new.
    recurs = bool(counts) and 2 * sum(count == 1 for count in counts.values()) <= counts.total()
    if not numbers and recurs and len(values) <= _FEW_CATEGORIES:  # even "18-25", or "2nd"
        return "categories"
    # Distinct values are counted, so that a frequent marker such as "<LOD" hides no numbers.
    quantities = sum(is_number(value) or bool(_QUANTITY.fullmatch(value)) for value in values)
    if values and 2 * quantities >= len(values):
        return "numbers"
    return "categories" if recurs else "text"


def _is_row_number(name: str, cells: list[str]) -> bool:
    is_unique = len(set(cells)) == len(cells)
    return bool(_ID_NAME.fullmatch(name)) and is_unique and all(map(_WHOLE.fullmatch, cells))


def _refuse_labelled_summary(sheet: Sheet) -> None:
    *labels, label = (row.cells[0] for row in sheet.body)
    # A label that other rows share is a category, as "average" may be.
    if name_key(label).rstrip(":") in _SUMMARIES and label not in labels:
        where = f"{sheet.path}, row {sheet.body[-1].line}, column 1"
        raise DataError(f"{where}: {label!r} marks a summary. Delete the row.")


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
