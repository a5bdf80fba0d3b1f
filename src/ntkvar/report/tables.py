"""Tables, laid out like the paper's: by themselves in Markdown and LaTeX, or beside its numbers."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ntkvar.report.comparison import COUNTING, full_size_rows, published_cells
from ntkvar.report.escaping import latex, markdown
from ntkvar.results.frames import TIDY_COLUMNS, is_tidy, read_csv, read_tidy, write_csv
from ntkvar.results.notes import describe_all
from ntkvar.results.record import Record
from ntkvar.storage import StrPath, write_text

NOT_RUN = "not run"


@dataclass(frozen=True)
class Cell:
    """One cell, or the name of a row or a column."""

    text: str
    bold: bool = False
    greyed: bool = False
    """Set if it is reduced or did not run."""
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

    header: list[Cell]
    lines: list[list[Cell]]
    is_text: list[bool]
    """For each column, whether it holds words, which are set flush left."""

    def split(self, cell: Cell) -> tuple[str, str, str]:
        """Partition a cell at its ±, if the table is too wide to keep that on one line."""
        return cell.text.partition(" ± ") if len(self.header) > 8 else (cell.text, "", "")

    @property
    def has_published(self) -> bool:
        """Whether the paper has numbers for it."""
        return any(cell.published for line in self.lines for cell in line)


def format_number(mean: float, std: float, column: str) -> str:
    """Print a mean, with its standard deviation if there is one, to the paper's precision."""
    if math.isnan(mean):
        return NOT_RUN
    if column == "accuracy":
        decimals = 2
    elif mean and abs(mean) < 1e-4:
        return f"{mean:.2e}" if math.isnan(std) else f"{mean:.2e} ± {std:.1e}"
    else:
        decimals = max(3, 2 - math.floor(math.log10(abs(mean) or 1)))
    return f"{mean:.{decimals}f}" + ("" if math.isnan(std) else f" ± {std:.{decimals}f}")


def _lay_out(tidy: pd.DataFrame, record: Record) -> list[list[Cell]]:
    """Return the header, then a line for each row, in the order of `tidy`."""
    # A reduced result says little about the paper, so nothing may draw the eye to it.
    bold = {cell for cell in record.bold if record.setting_of(cell[0]) in ("paper", None)}
    cells = {
        (row, column): Cell(format_number(mean, std, column), (row, column) in bold)
        for row, column, mean, std in tidy[list(TIDY_COLUMNS[:4])].itertuples(index=False)
    }
    rows, columns = tidy["row"].unique(), tidy["column"].unique()
    header = [Cell(record.labels.get(name, name)) for name in ("", *columns)]
    return [header] + [
        [Cell(record.labels.get(row, row))] + [cells.get((row, c), Cell(NOT_RUN)) for c in columns]
        for row in rows
    ]


def write_table(stem: StrPath, tidy: pd.DataFrame, record: Record) -> None:
    """Write `tidy`, with the columns `row,column,mean,std,n`, as `<stem>.csv`, `.md` and `.tex`."""
    tidy = tidy.astype({"row": str, "column": str, "mean": float, "std": float})
    write_csv(Path(f"{stem}.csv"), tidy[list(TIDY_COLUMNS)])
    lines = _lay_out(tidy, record)
    write_text(Path(f"{stem}.md"), _markdown(lines, record))
    write_text(Path(f"{stem}.tex"), _latex(lines, record))


def shown_table(path: Path, record: Record, comparison: pd.DataFrame) -> Table:
    """Lay out one of a record's CSV files."""
    if not is_tidy(path):
        frame = read_csv(path)
        texts = (frame.columns, *frame.values)
        header, *lines = ([Cell(_shorten(text)) for text in line] for line in texts)
        columns = ([line[at].text for line in lines] for at in range(len(header)))
        return Table(header, lines, [_is_text(column) for column in columns])
    tidy, is_main = read_tidy(path), path.stem == record.name
    cells = comparison.assign(std=published_cells()["std"])
    beside = {
        (c["row"], c["column"]): c for c in cells[cells["table"] == path.stem].to_dict("records")
    }
    names, *rest = _lay_out(tidy, record)
    lines, full_size = [], full_size_rows(path.parent, record)
    for row, (label, *printed) in zip(tidy["row"].unique(), rest, strict=True):
        setting = record.setting_of(row)
        compared = [beside.get((row, column)) for column in tidy["column"].unique()]
        counted_as = {cell["counted_as"] for cell in compared if cell}
        remark = _remark(record.shortcuts.get(row), setting, counted_as) if is_main else ""
        is_large = setting in ("paper", None) or row in full_size
        shown = [_cell(*pair, is_large) for pair in zip(printed, compared, strict=True)]
        lines.append([Cell(label.text, greyed=all(c.greyed for c in shown), remark=remark), *shown])
    return Table(names, lines, [not at for at in range(len(names))])


def _markdown(lines: list[list[Cell]], record: Record) -> str:
    """Return a heading, the caption, the table and its notes."""

    def line(cells: list[Cell]) -> str:
        texts = (f"**{markdown(c.text)}**" if c.bold else markdown(c.text) for c in cells)
        return f"| {' | '.join(texts)} |"

    rule = "| :-- |" + " --: |" * (len(lines[0]) - 1)
    table = "\n".join([line(lines[0]), rule, *map(line, lines[1:])])
    notes = "\n".join(f"- {markdown(note)}" for note in describe_all(record.notes))
    parts = f"# {markdown(record.title)}", markdown(record.caption), table, notes
    return "\n\n".join(filter(None, parts)) + "\n"


def _latex(lines: list[list[Cell]], record: Record) -> str:
    """Return a `table` environment, which needs the package booktabs."""
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}[htbp]",
            r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{latex(record.caption or record.title)}}}",
            rf"\label{{tab:{record.name}}}",
            _tabular(lines),
            r"\par\smallskip\raggedright",
            *(latex(note) + r"\par" for note in describe_all(record.notes)),
            "\\end{table}\n",
        ]
    )


def _tabular(lines: list[list[Cell]]) -> str:
    """Return a `tabular` environment, with the first line as its header."""

    def line(cells: list[Cell]) -> str:
        texts = (rf"\textbf{{{latex(c.text)}}}" if c.bold else latex(c.text) for c in cells)
        return " & ".join(texts) + r" \\"

    return "\n".join(
        [
            rf"\begin{{tabular}}{{l{'r' * (len(lines[0]) - 1)}}}",
            r"\toprule",
            line(lines[0]),
            r"\midrule",
            *map(line, lines[1:]),
            r"\bottomrule",
            r"\end{tabular}",
        ]
    )


def _shorten(text: str) -> str:
    """Cut a fraction to three digits."""
    try:
        return f"{float(text):.3g}" if "." in text else text
    except ValueError:
        return text


def _is_text(column: list[str]) -> bool:
    filled = pd.Series([text for text in column if text], dtype=str)
    return bool(pd.to_numeric(filled, errors="coerce").isna().mean() > 0.5)


def _remark(shortcut: str | None, setting: str | None, counted_as: set[str]) -> str:
    if "full size" in counted_as:
        return "partly full size" if "reduced" in counted_as else "full size"
    if setting == "reduced" and shortcut:
        return "reduced by shortcuts"
    return "paper's settings" if setting == "paper" else setting or ""


def _cell(ours: Cell, paper: dict[Any, Any] | None, is_large: bool) -> Cell:
    counts = paper["counted_as"] in COUNTING if paper else is_large
    greyed = not counts or ours.text == NOT_RUN
    if not paper:
        return Cell(ours.text, ours.bold, greyed)
    error = paper["sampling_error"]
    return Cell(
        ours.text,
        ours.bold,
        greyed,
        published=" ± ".join(filter(None, (paper["published"], paper["std"]))),
        verdict="" if paper["verdict"] == "not run" else paper["verdict"],
        error="" if math.isnan(error) else _two_digits(error),
        calibration=paper["role"] == "calibration",
    )


def _two_digits(value: float) -> str:
    return f"{value:.{max(0, 1 - math.floor(math.log10(value))) if value else 0}f}"
