"""The appendix as a PDF: its tables and figures in LaTeX, and running pdflatex where installed."""

import math
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pandas as pd

from ntkvar.errors import NtkvarError
from ntkvar.report.escaping import latex
from ntkvar.report.tables import Cell, Table, shown_table
from ntkvar.results.folder import figure_file, paper_label
from ntkvar.results.notes import describe_all
from ntkvar.results.record import Record
from ntkvar.storage import atomic_path

ROWS_A_PAGE = 50
ENGINE = "pdflatex"
TIME_LIMIT_S = 300
_OPTIONS = ("-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", "-file-line-error")
# TeX may touch no file outside its folder and its own trees, and must not wrap its messages.
_VARIABLES = {"openin_any": "p", "openout_any": "p", "max_print_line": "10000"}
_STYLES = (
    "array.sty",
    "booktabs.sty",
    "color.sty",
    "geometry.sty",
    "graphicx.sty",
    "longtable.sty",
)
_ERROR = re.compile(r"^(?:! ?|\./(?=\S+:\d+: ))(.+)", re.MULTILINE)


class TypesetError(NtkvarError):
    """pdflatex failed. Everything else of the report is written."""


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
class Section:
    """A heading, and what stands under it."""

    title: str
    exhibits: list[Exhibit]
    text: str = ""
    notes: list[str] = field(default_factory=list)


def pdf_sections(
    folder: Path, records: Iterable[Record], comparison: pd.DataFrame
) -> list[Section]:
    """Return the paper's tables and figures under its numbers, and a user's own as X1, X2.

    What ran on stand-in data comes last.
    """
    papers, own, stand_ins = list[Exhibit](), [], list[Exhibit]()
    for record in records:
        label, notes = paper_label(record), describe_all(record.notes)
        exhibits = list(_exhibits(folder, record, comparison))
        if not label:
            own.append(Section(record.title, exhibits, record.caption, notes))
            continue
        for exhibit in exhibits:
            exhibit.label = label
            if exhibit.stem == record.name:
                exhibit.caption, exhibit.notes = f"{record.caption} {exhibit.caption}", notes
                (stand_ins if record.is_all_stand_in else papers).append(exhibit)
            elif exhibit.stem == record.stand_in_figure:
                stand_ins.append(exhibit)
    counts: Counter[str] = Counter()
    for exhibit in (exhibit for section in own for exhibit in section.exhibits):
        counts[exhibit.kind] += 1
        exhibit.label = f"{exhibit.kind} X{counts[exhibit.kind]}"
    sections = [
        Section("The paper's tables and figures", papers),
        *own,
        Section("On stand-in data", stand_ins, "These say nothing about the paper."),
    ]
    return [section for section in sections if section.exhibits]


@cache
def missing_tex() -> str | None:
    """Return the program or LaTeX package that `typeset` lacks here, if any."""
    for program in (ENGINE, "kpsewhich"):
        if not shutil.which(program):
            return program
    found = subprocess.run(["kpsewhich", *_STYLES], capture_output=True).stdout
    return next((style for style in _STYLES if style.encode() not in found), None)


def why_left_out() -> str:
    """Return the line that a run without TeX prints."""
    return (
        f"appendix.pdf was left out, since {missing_tex()} is not installed. Install TeX "
        "(on Debian, texlive-latex-recommended), then run `ntkvar page` on the output folder."
    )


def typeset(source: Path, figures: Iterable[Path]) -> None:
    """Write the PDF of a LaTeX file beside it. Of two figures of one name, the later is used."""
    try:
        # In a folder of its own, TeX meets no awkward path, and leaves no litter.
        with tempfile.TemporaryDirectory() as scratch:
            for file in (source, *figures):
                shutil.copyfile(file, Path(scratch, file.name))
            _run_engine(scratch, source.name)
            with atomic_path(pdf := source.with_suffix(".pdf")) as target:
                shutil.copyfile(Path(scratch, pdf.name), target)
    except (OSError, subprocess.SubprocessError) as error:
        raise TypesetError(f"Cannot make {source.stem}.pdf: {error}") from error


def _exhibits(folder: Path, record: Record, comparison: pd.DataFrame) -> Iterator[Exhibit]:
    setting = record.overall_setting
    for stem in record.tables:
        table = shown_table(folder / f"{stem}.csv", record, comparison)
        count = len(table.lines) or 1
        size = math.ceil(count / math.ceil(count / ROWS_A_PAGE))  # so that no stub is left over
        pages = [_tabular(table, table.lines[at : at + size]) for at in range(0, count, size)]
        yield Exhibit("Table", stem, record.caption_of(stem), setting, pages)
    for stem, caption in record.figures.items():
        pages = [rf"\includegraphics{{{figure_file(folder, stem, 'pdf').name}}}"]
        yield Exhibit("Figure", stem, caption, setting, pages)


def _tabular(table: Table, lines: list[list[Cell]]) -> str:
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
        joined = (" & ".join(map(_greyed, line, texts)) for texts in printed)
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


def _ours(cell: Cell, text: str) -> str:
    return rf"\textbf{{{latex(text)}}}" if cell.bold else latex(text)


def _published(cell: Cell) -> str:
    mark = rf"\{cell.verdict}mark\," if cell.verdict else ""
    text = mark + latex(cell.published) + r"$^\dagger$" * cell.calibration
    return rf"\textcolor{{{cell.verdict}}}{{{text}}}" if mark and not cell.greyed else text


def _greyed(cell: Cell, text: str) -> str:
    return rf"\textcolor{{setback}}{{{text}}}" if cell.greyed else text


def _run_engine(folder: str, source: str) -> None:
    result = subprocess.run(
        [ENGINE, *_OPTIONS, source],
        cwd=folder,
        env=os.environ | _VARIABLES,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=TIME_LIMIT_S,
    )
    if result.returncode:
        raise subprocess.SubprocessError(f"{ENGINE} stopped: {_cause(result)}")


def _cause(result: subprocess.CompletedProcess[str]) -> str:
    if error := _ERROR.search(result.stdout):
        return error[1]
    return " ".join(result.stdout.splitlines()[-3:]) or f"exit status {result.returncode}"
