"""A table as the page and the PDF show it: ours, with the paper's numbers and the verdicts."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ntkvar.report.comparison import COUNTING, full_size_rows, published_cells
from ntkvar.report.tables import NOT_RUN, PrintedCell, lay_out, lay_out_plain
from ntkvar.results.frames import is_tidy, read_tidy
from ntkvar.results.record import Record


@dataclass(frozen=True)
class Shown:
    """One cell, or the name of a row or a column."""

    text: str
    bold: bool = False
    set_back: bool = False
    """Whether it is reduced or did not run."""
    published: str = ""
    verdict: str = ""
    """`within` or `outside`, if it has one."""
    error: str = ""
    calibration: bool = False
    remark: str = ""
    """For the name of a row, how it ran."""


@dataclass(frozen=True)
class Table:
    """A header and lines of cells."""

    header: list[Shown]
    lines: list[list[Shown]]
    is_text: list[bool]
    """For each column, whether it holds words, which are set flush left."""

    def split(self, cell: Shown) -> tuple[str, str, str]:
        """Partition a cell at its ±, if the table is too wide to keep that on one line."""
        return cell.text.partition(" ± ") if len(self.header) > 8 else (cell.text, "", "")

    @property
    def has_published(self) -> bool:
        """Whether the paper has numbers for it."""
        return any(cell.published for line in self.lines for cell in line)


def shown_table(path: Path, record: Record, comparison: pd.DataFrame) -> Table:
    """Lay out one of a record's CSV files."""
    if not is_tidy(path):
        header, *lines = ([Shown(cell.text) for cell in line] for line in lay_out_plain(path))
        columns = ([line[at].text for line in lines] for at in range(len(header)))
        return Table(header, lines, [_is_text(column) for column in columns])
    tidy, is_main = read_tidy(path), path.stem == record.name
    cells = comparison.assign(std=published_cells()["std"])
    beside = {
        (c["row"], c["column"]): c for c in cells[cells["table"] == path.stem].to_dict("records")
    }
    names, *rest = lay_out(tidy, record)
    lines, full_size = [], full_size_rows(path.parent, record)
    for row, (label, *printed) in zip(tidy["row"].unique(), rest, strict=True):
        setting = record.setting_of(row)
        compared = [beside.get((row, column)) for column in tidy["column"].unique()]
        standings = {cell["counted_as"] for cell in compared if cell}
        remark = _remark(record.shortcuts.get(row), setting, standings) if is_main else ""
        is_large = setting in ("paper", None) or row in full_size
        shown = [_cell(*pair, is_large) for pair in zip(printed, compared, strict=True)]
        lines.append(
            [Shown(label.text, set_back=all(c.set_back for c in shown), remark=remark), *shown]
        )
    return Table([Shown(cell.text) for cell in names], lines, [not at for at in range(len(names))])


def _is_text(column: list[str]) -> bool:
    filled = pd.Series([text for text in column if text], dtype=str)
    return bool(pd.to_numeric(filled, errors="coerce").isna().mean() > 0.5)


def _remark(shortcut: str | None, setting: str | None, standings: set[str]) -> str:
    if "full size" in standings:
        return "partly full size" if "reduced" in standings else "full size"
    if setting == "reduced" and shortcut:
        return "reduced by shortcuts"
    return "paper's settings" if setting == "paper" else setting or ""


def _cell(ours: PrintedCell, paper: dict[Any, Any] | None, is_large: bool) -> Shown:
    counts = paper["counted_as"] in COUNTING if paper else is_large
    set_back = not counts or ours.text == NOT_RUN
    if not paper:
        return Shown(ours.text, ours.bold, set_back)
    error = paper["sampling_error"]
    return Shown(
        ours.text,
        ours.bold,
        set_back,
        published=" ± ".join(filter(None, (paper["published"], paper["std"]))),
        verdict="" if paper["verdict"] == "not run" else paper["verdict"],
        error="" if math.isnan(error) else _two_digits(error),
        calibration=paper["role"] == "calibration",
    )


def _two_digits(value: float) -> str:
    return f"{value:.{max(0, 1 - math.floor(math.log10(value))) if value else 0}f}"
