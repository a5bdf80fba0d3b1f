"""The parts of `appendix.tex`: the paper's outputs under its numbers, then all others as X1, X2."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ntkvar.report.beside import Shown, Table, shown_table
from ntkvar.report.escaping import latex
from ntkvar.results.folder import figure_file, paper_label
from ntkvar.results.record import Record

ROWS_A_PAGE = 50


@dataclass
class Exhibit:
    """One table or figure."""

    kind: str
    """`Table` or `Figure`."""
    stem: str
    caption: str
    setting: str | None
    pages: list[str]
    """The LaTeX that draws it, in pieces that each fit a page."""
    label: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Part:
    """A heading, and what stands under it."""

    title: str
    exhibits: list[Exhibit]
    text: str = ""
    notes: list[str] = field(default_factory=list)


def document_parts(folder: Path, records: Iterable[Record], comparison: pd.DataFrame) -> list[Part]:
    """Return the parts that have anything to show. Every exhibit has its record's notes near."""
    papers, companions, others = [], [], []
    for record in records:
        exhibits = list(_exhibits(folder, record, comparison))
        if not (label := paper_label(record)):
            others.append(Part(record.title, exhibits, record.caption, record.notes))
            continue
        for exhibit in exhibits:
            if exhibit.stem == record.name:
                exhibit.label, exhibit.notes = label, record.notes
                exhibit.caption = f"{record.caption} {exhibit.caption}"
                papers.append(exhibit)
            else:
                exhibit.caption = f"With {label}, whose notes apply. {exhibit.caption}"
                companions.append(exhibit)
    extras = [Part("More on the tables of ensembles", companions), *others]
    counts: Counter[str] = Counter()
    for exhibit in (exhibit for part in extras for exhibit in part.exhibits):
        counts[exhibit.kind] += 1
        exhibit.label = f"{exhibit.kind} X{counts[exhibit.kind]}"
    parts = [Part("The paper's tables and figures", papers), *extras]
    return [part for part in parts if part.exhibits]


def _exhibits(folder: Path, record: Record, comparison: pd.DataFrame) -> Iterator[Exhibit]:
    setting = record.overall_setting
    for stem, caption in record.tables.items():
        table = shown_table(folder / f"{stem}.csv", record, comparison)
        count = len(table.lines) or 1
        size = math.ceil(count / math.ceil(count / ROWS_A_PAGE))  # so that no stub is left over
        pages = [_tabular(table, table.lines[at : at + size]) for at in range(0, count, size)]
        yield Exhibit("Table", stem, caption, setting, pages)
    for stem, caption in record.figures.items():
        pages = [rf"\includegraphics{{{figure_file(folder, stem, 'pdf').name}}}"]
        yield Exhibit("Figure", stem, caption, setting, pages)


def _tabular(table: Table, lines: list[list[Shown]]) -> str:
    """Return a `tabular`. Our errors and the paper's numbers take lines of their own."""
    alignment, body = "".join("l" if is_text else "r" for is_text in table.is_text), []
    for line in lines:
        parts = [table.split(cell) for cell in line]
        below = [
            [latex(sign + spread) for _, sign, spread in parts],
            [cell.error and f"s.e. {cell.error}" for cell in line],
            [_published(cell) for cell in line],
        ]
        below = [texts for texts in below if any(texts)]
        if table.has_published and below:
            below[0][0] = latex(line[0].remark)
        printed = [
            [_ours(cell, mean) for cell, (mean, _, _) in zip(line, parts, strict=True)],
            *([rf"\under{{{text}}}" for text in texts] for texts in below),
        ]
        joined = (" & ".join(map(_set_back, line, texts)) for texts in printed)
        body.append(" \\\\[-1.5pt]\n".join(joined) + (r" \\[3pt]" if below else r" \\"))
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            " & ".join(latex(cell.text) for cell in table.header) + r" \\",
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]
    )


def _ours(cell: Shown, text: str) -> str:
    return rf"\textbf{{{latex(text)}}}" if cell.bold else latex(text)


def _published(cell: Shown) -> str:
    mark = rf"\{cell.verdict}mark\," if cell.verdict else ""
    text = mark + latex(cell.published) + r"$^\dagger$" * cell.calibration
    return rf"\textcolor{{{cell.verdict}}}{{{text}}}" if mark and not cell.set_back else text


def _set_back(cell: Shown, text: str) -> str:
    return rf"\textcolor{{setback}}{{{text}}}" if cell.set_back else text
