"""CSV files that repeat byte for byte, and whose text stays text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ntkvar.errors import DataError, NumericalError
from ntkvar.notes import curve_name
from ntkvar.storage import StrPath, write_text

TIDY_COLUMNS = ("row", "column", "mean", "std", "n")
_DATA, _STAND_IN = "data", "stand-in"
# A spreadsheet would run these as formulas. An apostrophe before them says "text".
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]+(?:e[+-]?\d+)?$))")


def write_csv(path: StrPath, frame: pd.DataFrame) -> None:
    """Write six significant digits. A missing value is an empty cell."""
    if np.isinf(frame.select_dtypes("number").to_numpy(float, na_value=np.nan)).any():
        raise NumericalError(f"Not writing {path}: it would hold an infinite value.")
    text = frame.select_dtypes(exclude=["number", "bool"])
    guarded = frame.assign(**{str(name): text[name].map(_guard) for name in text})
    write_text(path, guarded.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def read_csv(path: StrPath, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read one of our CSV files as text, checking that it is whole and has `columns`."""
    try:
        content = Path(path).read_bytes().decode("utf-8-sig")
        lines = list(csv.reader(io.StringIO(content, newline=""), strict=True))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise DataError(f"{path} is not CSV in UTF-8, as ntkvar writes it: {error}.") from error
    if not content.endswith(("\n", "\r")):
        raise DataError(f"{path} is truncated: its last line has no end.")
    header = lines[0]
    if missing := [name for name in columns if name not in header]:
        raise DataError(f"{path} has no column '{missing[0]}'; it starts with {','.join(header)}.")
    for number, line in enumerate(lines, start=1):
        if any(line) and len(line) != len(header):
            raise DataError(f"{path}, line {number}: {len(line)} cells, not {len(header)}.")
    rows = [[_unguard(cell) for cell in line] for line in lines[1:] if any(line)]
    frame = pd.DataFrame(rows, columns=header, dtype=str)
    is_marked = header[-1] == _DATA and set(frame.iloc[:, -1]) - {""} == {_STAND_IN}
    return frame.iloc[:, :-1] if is_marked else frame


def part_of(line: Mapping[Any, str], is_table: bool) -> str:
    """Return the row or curve that a line of any of an output's CSV files belongs to, if any."""
    if "shortcut" in line:
        return f"{line['table']} {line['row']} ({line['shortcut']})"
    if "row" in line:
        return line["row"]
    if not (line.get("panel") and line.get("depth")):
        return ""
    return f"L{line['depth']}" if is_table else curve_name(line["panel"], line["depth"])


def mark_stand_ins(path: StrPath, is_real: Callable[[Mapping[Any, str]], bool]) -> None:
    """Add a last column, `data`, that says `stand-in` on each line that is not real.

    It is for whoever opens the file by itself. `read_csv` leaves it out, since the record knows.
    """
    frame = read_csv(path)
    marks = ["" if is_real(line) else _STAND_IN for line in frame.to_dict("records")]
    if any(marks):
        write_csv(path, frame.assign(**{_DATA: marks}))


def is_tidy(path: StrPath) -> bool:
    """Whether a CSV file has the columns `row,column,mean,std,n`."""
    return tuple(read_csv(path).columns) == TIDY_COLUMNS


def read_tidy(path: StrPath) -> pd.DataFrame:
    """Read a table's `row,column,mean,std,n`. An empty number is NaN."""
    frame = read_csv(path, TIDY_COLUMNS)
    for name in TIDY_COLUMNS[2:]:
        numbers = pd.to_numeric(frame[name], errors="coerce").astype(float)
        if (wrong := ~np.isfinite(numbers) & (frame[name] != "")).any():
            row, column, text = frame.loc[wrong, ["row", "column", name]].iloc[0]
            raise DataError(f"{path}: the {name} of {row}, {column} is '{text}', not a number.")
        frame[name] = numbers
    if (repeated := frame.duplicated(["row", "column"])).any():
        row, column = frame.loc[repeated, ["row", "column"]].iloc[0]
        raise DataError(f"{path} holds the cell {row}, {column} twice.")
    return frame


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
