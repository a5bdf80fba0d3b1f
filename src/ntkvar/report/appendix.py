"""The files that gather a whole output folder: the comparison, the claims, the page and the PDF."""

import base64
import filecmp
import io
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from ntkvar.plot.style import COLOURS, GUIDE_COLOUR, new_figure, save_figure
from ntkvar.progress import logger
from ntkvar.report import glossary, overview
from ntkvar.report.claims import PNC_CLAIMS, gather_claims, outcomes
from ntkvar.report.comparison import COUNTING, SHORTCUTS, compare, count_table, kind_of
from ntkvar.report.escaping import html, latex
from ntkvar.report.pdf import TypesetError, missing_tex, pdf_sections, typeset, why_left_out
from ntkvar.report.tables import shown_table
from ntkvar.results.folder import (
    FAILURES,
    figure_file,
    load_records,
    paper_label,
    read_failures,
    write_failures,
)
from ntkvar.results.frames import write_csv
from ntkvar.results.notes import describe_all
from ntkvar.results.provenance import Origin, Provenance
from ntkvar.results.record import Record
from ntkvar.runtime.cost import NOMINAL_CPU_RATE, NOMINAL_GPU_RATE
from ntkvar.storage import damaged_file, staged, write_text

REPORT_FILES = (
    *("appendix.html", "appendix.tex", "appendix.pdf", FAILURES, "claims.csv"),
    *("comparison.csv", "comparison.pdf", "comparison.png"),
)
STUDIES = ("pnc", "calibration", SHORTCUTS, "neural_tangents", "assumptions")
"""Ours, and no part of the appendix. They are on the page, and not in the PDF."""
LINES_UNFOLDED = 15

_HTML = Environment(
    loader=PackageLoader("ntkvar.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
# Jinja's own delimiters are everyday LaTeX.
_LATEX = _HTML.overlay("<%", "%>", "<<", ">>", "<#", "#>", autoescape=False)
_HTML.filters["html"], _LATEX.filters["latex"] = html, latex

_PANELS = {
    "auroc": ("AUROC", (0.5, 1.0)),
    "accuracy": ("test accuracy (%)", (30.0, 100.0)),
    "magnitude": ("variance, or kernel change", (0.01, 1.0)),
}
_WITHIN, _OUTSIDE = {"color": COLOURS[0], "marker": "o"}, {"color": COLOURS[1], "marker": "^"}
_HOLLOW = {"markerfacecolor": "none", "markeredgewidth": 0.7}
_STYLES: dict[str, dict[str, Any]] = {
    "test, within": _WITHIN | {"markeredgewidth": 0, "zorder": 3},
    "test, outside": _OUTSIDE | {"markeredgewidth": 0, "zorder": 3},
    "calibration, within": _WITHIN | _HOLLOW,
    "calibration, outside": _OUTSIDE | _HOLLOW,
}
_ASIDE = {"color": "#AAAAAA", "marker": "."}


@dataclass
class Commit:
    """What was made at one commit."""

    titles: dict[str, None] = field(default_factory=dict)
    runs: list[tuple[str, Origin]] = field(default_factory=list)
    """Each run, after the words for what comes from it."""


def write_appendix(
    folder: Path, failures: Mapping[str, str] | None = None, hours: overview.Hours | None = None
) -> list[Path]:
    """Write `REPORT_FILES` from the outputs in `folder`, all or none. Return those to open.

    `failures` has the error of each experiment that failed; None keeps those of the last run.
    If only TeX fails, the rest is written and TypesetError is raised. Without a new PDF, the old
    one stays only if it shows the same.
    """
    records = load_records(folder)
    failures = read_failures(folder) if failures is None else failures
    comparison = compare(folder, records)
    picture, caption = agreement_figure(comparison)
    shared = _context(folder, records, comparison, failures, hours) | {"picture_caption": caption}
    sections = [_page_section(folder, record, comparison) for record in records.values()]
    printed = [record for record in records.values() if record.name not in STUDIES]
    source = _LATEX.get_template("appendix.tex").render(
        shared,
        sections=pdf_sections(folder, printed, comparison),
        commits=_origins(folder, printed),
    )
    tex_error = None
    with staged(folder, REPORT_FILES) as scratch:
        save_figure(picture, scratch / "comparison")
        image = _embed(scratch / "comparison.png")
        page = _HTML.get_template("appendix.html").render(
            shared, sections=sections, picture=image, commits=_origins(folder, records.values())
        )
        write_csv(scratch / "comparison.csv", comparison)
        write_csv(scratch / "claims.csv", gather_claims(records.values()))
        write_text(scratch / "appendix.html", page)
        write_text(scratch / "appendix.tex", source)
        if failures:
            write_failures(scratch, failures)
        if missing_tex():
            logger.warning("%s", why_left_out())
        else:
            figures = [folder / f"{stem}.pdf" for record in printed for stem in record.figures]
            try:
                typeset(scratch / "appendix.tex", [*figures, scratch / "comparison.pdf"])
            except TypesetError as error:
                tex_error = error
        _keep_matching_pdf(folder, scratch)
    if tex_error:
        raise tex_error
    return [path for name in ("appendix.html", "appendix.pdf") if (path := folder / name).exists()]


def _keep_matching_pdf(old: Path, new: Path) -> None:
    """Carry over the old PDF if no new one was made, and the text and the figures are unchanged."""
    sources, pdf = ["appendix.html", "appendix.tex"], "appendix.pdf"
    is_unchanged = filecmp.cmpfiles(old, new, sources, shallow=False)[0] == sources
    if is_unchanged and (old / pdf).is_file() and not (new / pdf).exists():
        shutil.copyfile(old / pdf, new / pdf)


def _context(
    folder: Path,
    records: Mapping[str, Record],
    comparison: pd.DataFrame,
    failures: Mapping[str, str],
    hours: overview.Hours | None,
) -> dict[str, Any]:
    """Return what the page and the PDF both show."""
    claims = outcomes(folder, records.values())
    counted = comparison[comparison["counted_as"].isin(COUNTING)]
    return {
        # A folder of users' own experiments has nothing to say of the paper.
        "of_paper": any(map(paper_label, records.values()))
        or any(name in overview.APPENDIX for name in failures),
        "paper": overview.PAPER,
        "pnc_paper": overview.PNC_PAPER,
        "headline": overview.headline(comparison, claims),
        # Without a test cell, what a run has to show is its claims.
        "claims_first": not (counted["role"] == "test").any(),
        "statuses": overview.statuses(folder, records, comparison, hours),
        "machines": f"a CPU core of {NOMINAL_CPU_RATE / 1e9:g} GFLOP/s, and for a GPU of "
        f"{NOMINAL_GPU_RATE / 1e12:g} TFLOP/s such as an A100",
        "failures": failures,
        "records": records,
        "claim_groups": {
            "The paper's claims": [c for c in claims if c.number not in PNC_CLAIMS],
            "Claims of the PNC notes": [c for c in claims if c.number in PNC_CLAIMS],
        },
        "has_cells": (comparison["counted_as"] != "not run").any(),
        "counts": count_table(comparison),
        "seed_agreement": overview.seed_agreement(folder),
        "glossary": glossary,
        "has_stand_ins": any(record.has_stand_ins for record in records.values()),
    }


def _page_section(folder: Path, record: Record, comparison: pd.DataFrame) -> dict[str, Any]:
    """Return a record with its captioned tables and figures, as the template takes them.

    What the paper does not have beside one of its tables is `more`, which starts folded.
    """
    exhibits: list[dict[str, Any]] = []
    for stem in record.tables:
        table = shown_table(folder / f"{stem}.csv", record, comparison)
        is_long = len(table.lines) > LINES_UNFOLDED
        exhibits.append(
            {"stem": stem, "caption": record.caption_of(stem), "table": table, "fold": is_long}
        )
    exhibits += [
        {"stem": stem, "caption": caption, "image": _embed(figure_file(folder, stem, "png"))}
        for stem, caption in record.figures.items()
    ]
    more = [e for e in exhibits if paper_label(record) and e["stem"] != record.name]
    return {
        "record": record,
        "main": [exhibit for exhibit in exhibits if exhibit not in more],
        "more": more,
        "notes": describe_all(record.notes),
        "is_stand_in": bool(paper_label(record)) and record.is_all_stand_in,
    }


def _embed(path: Path) -> str:
    """Return a PNG file as the address of an image. WebP takes half the bytes."""
    packed = io.BytesIO()
    try:
        with Image.open(path) as image:
            palette = image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    except OSError as error:
        raise damaged_file(path, error) from error
    palette.save(packed, "webp", lossless=True)
    return "data:image/webp;base64," + base64.b64encode(packed.getvalue()).decode()


def _origins(folder: Path, records: Iterable[Record]) -> dict[str, Commit]:
    """Return the runs by commit, or nothing if the folder is plainly the work of one run.

    Such a run's page then has the same bytes at any commit that gives the same numbers.
    """
    commits: dict[str, Commit] = {}
    gathered, kinds, devices = False, set(), set()
    for record in records:
        provenance = Provenance.load(folder, record.name)
        gathered |= provenance.gathered
        for run in provenance.runs:
            kinds.add((run.commit, run.scale, run.seed))
            devices.add(run.device)
            commit = commits.setdefault(run.commit or "unknown", Commit())
            commit.titles[record.title] = None
            parts = "; ".join(record.labels.get(part, part) for part in run.parts)
            is_whole = len(provenance.runs) == 1
            commit.runs.append((record.title if is_whole else f"{record.title}: {parts}", run))
    return commits if gathered or len(kinds) > 1 or len(devices - {""}) > 1 else {}


def agreement_figure(comparison: pd.DataFrame) -> tuple[Figure, str]:
    """Return the figure and its caption. It has the cells that count, or else the reduced ones."""
    cells = comparison[comparison["counted_as"].isin(COUNTING)]
    caption = "Each number that ran at the paper's settings or at full size, against the paper's."
    if len(cells):
        cells = cells.assign(group=cells["role"] + ", " + cells["verdict"])
    else:
        cells = comparison[comparison["counted_as"] == "reduced"].assign(group="reduced")
        caption = "No cell ran at full size, so these reduced ones say little about the paper."
    cells = cells.assign(published=cells["published"].astype(float))
    styles: dict[str, dict[str, Any]] = {
        name: _STYLES.get(name, _ASIDE) | {"linestyle": "", "markersize": 4}
        for name in dict.fromkeys([*_STYLES, *cells["group"]])
        if name in set(cells["group"])
    }
    figure, (row,) = new_figure(1, len(_PANELS), row_inches=2.15)
    for axes, (kind, (title, ends)) in zip(row, _PANELS.items(), strict=True):
        panel = cells[cells["column"].map(kind_of) == kind]
        for name, points in panel.groupby("group"):
            axes.plot(points["published"], points["ours"], **styles[str(name)])
        axes.set(title=title, xlabel="published")
        if panel.empty:
            axes.text(0.05, 0.88, "none to show", color=GUIDE_COLOUR, transform=axes.transAxes)
        _equal_axes(axes, ends, kind == "magnitude", is_empty=panel.empty)
    row[0].set_ylabel("ours")
    if styles:
        handles = [Line2D([], [], label=name, **style) for name, style in styles.items()]
        figure.legend(handles=handles, loc="outside right center", handlelength=0.8)
    return figure, caption


def _equal_axes(axes: Axes, ends: tuple[float, float], is_log: bool, is_empty: bool) -> None:
    if is_log and not is_empty:
        axes.set(xscale="log", yscale="log")
    if not is_empty:
        limits = (*axes.get_xlim(), *axes.get_ylim())
        ends = min(limits), max(limits)
    axes.plot(ends, ends, color=GUIDE_COLOUR, linewidth=0.6, zorder=1)
    axes.set(xlim=ends, ylim=ends)
    for axis in (axes.xaxis, axes.yaxis) if is_log else ():
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
