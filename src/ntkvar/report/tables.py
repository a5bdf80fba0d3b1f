"""Tables, laid out like the paper's in Markdown and LaTeX."""

import math
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ntkvar.report.escaping import latex, markdown
from ntkvar.results.frames import TIDY_COLUMNS, read_csv, write_csv
from ntkvar.results.record import Record
from ntkvar.storage import StrPath, write_text

NOT_RUN = "not run"


@dataclass(frozen=True)
class PrintedCell:
    """One printed cell."""

    text: str
    bold: bool = False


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


def lay_out(tidy: pd.DataFrame, record: Record) -> list[list[PrintedCell]]:
    """Return the header, then a line for each row, in the order of `tidy`."""
    # A reduced result says little about the paper, so nothing may draw the eye to it.
    bold = {cell for cell in record.bold if record.setting_of(cell[0]) in ("paper", None)}
    cells = {
        (row, column): PrintedCell(format_number(mean, std, column), (row, column) in bold)
        for row, column, mean, std in tidy[list(TIDY_COLUMNS[:4])].itertuples(index=False)
    }
    rows, columns = tidy["row"].unique(), tidy["column"].unique()
    header = [PrintedCell(record.labels.get(name, name)) for name in ("", *columns)]
    return [header] + [
        [PrintedCell(record.labels.get(row, row))]
        + [cells.get((row, c), PrintedCell(NOT_RUN)) for c in columns]
        for row in rows
    ]


def lay_out_plain(path: StrPath) -> list[list[PrintedCell]]:
    """Return the lines of a CSV file that is not tidy, its fractions cut to three digits."""
    frame = read_csv(path)
    return [
        [PrintedCell(_shorten(text)) for text in line] for line in (frame.columns, *frame.values)
    ]


def _shorten(text: str) -> str:
    try:
        return f"{float(text):.3g}" if "." in text else text
    except ValueError:
        return text


def write_table(stem: StrPath, tidy: pd.DataFrame, record: Record) -> None:
    """Write `tidy`, with the columns `row,column,mean,std,n`, as `<stem>.csv`, `.md` and `.tex`."""
    tidy = tidy.astype({"row": str, "column": str, "mean": float, "std": float})
    write_csv(Path(f"{stem}.csv"), tidy[list(TIDY_COLUMNS)])
    lines = lay_out(tidy, record)
    write_text(Path(f"{stem}.md"), to_markdown(lines, record))
    write_text(Path(f"{stem}.tex"), to_latex(lines, record))


def to_markdown(lines: list[list[PrintedCell]], record: Record) -> str:
    """Return a heading, the caption, the table and its notes."""

    def line(cells: list[PrintedCell]) -> str:
        texts = (f"**{markdown(c.text)}**" if c.bold else markdown(c.text) for c in cells)
        return f"| {' | '.join(texts)} |"

    rule = "| :-- |" + " --: |" * (len(lines[0]) - 1)
    table = "\n".join([line(lines[0]), rule, *map(line, lines[1:])])
    notes = "\n".join(f"- {markdown(note)}" for note in record.notes)
    parts = f"# {markdown(record.title)}", markdown(record.caption), table, notes
    return "\n\n".join(filter(None, parts)) + "\n"


def to_latex(lines: list[list[PrintedCell]], record: Record) -> str:
    """Return a `table` environment, which needs the package booktabs."""
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}[htbp]",
            r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{latex(record.caption or record.title)}}}",
            rf"\label{{tab:{record.name}}}",
            to_tabular(lines),
            r"\par\smallskip\raggedright",
            *(latex(note) + r"\par" for note in record.notes),
            "\\end{table}\n",
        ]
    )


def to_tabular(lines: list[list[PrintedCell]]) -> str:
    """Return a `tabular` environment, with the first line as its header."""

    def line(cells: list[PrintedCell]) -> str:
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
