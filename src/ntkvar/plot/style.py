"""The one look of all figures: legible at a page's width, in grey too, and the same bytes twice."""

import io
import math
from pathlib import Path
from typing import Any

import matplotlib.style
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from PIL import Image

from ntkvar.storage import StrPath, atomic_path

PAGE_INCHES = 7.0
# From Okabe and Ito's palette for colour-blind readers. In grey, markers and dashes tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
DASHES = ("-", "--", "-.", ":")
GUIDE_COLOUR = "#666666"
BAND_OPACITY = 0.18

_STYLE = {
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "font.size": 8,
    "grid.color": "#E5E5E5",
    "grid.linewidth": 0.5,
    "image.cmap": "viridis",
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "savefig.dpi": 200,
}
_UNDATED = {"CreationDate": None, "Creator": None, "Producer": None}


def new_figure(
    rows: int = 1, columns: int = 1, *, row_inches: float = 2.6, **subplots: Any
) -> tuple[Figure, Any]:
    """Return a page-wide figure and its `(rows, columns)` array of axes.

    This sets the style for the whole process, in place of any `matplotlibrc` of the user's.
    """
    matplotlib.style.use(["default", _STYLE])
    figure = Figure(figsize=(PAGE_INCHES, rows * row_inches), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **subplots)


def series_style(index: int) -> dict[str, Any]:
    """Return the colour, marker and dashes of a panel's `index`-th line, as `plot` takes them."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)],
    }


def readable_log_ticks(axes: Axes) -> None:
    """Mark 1, 2 and 5 on a logarithmic y axis of a few decades, and only powers on a longer one."""
    low, high = axes.get_ylim()
    is_short = math.log10(high / low) <= 2.5
    locator = LogLocator(subs=(1, 2, 5) if is_short else (1,))
    axes.yaxis.set(major_locator=locator, minor_locator=NullLocator())
    if is_short:
        axes.yaxis.set_major_formatter("{x:g}")


def literal(text: str) -> str:
    """Return a label that shows a user's `text` as typed."""
    escaped = " ".join(text.split()).replace("$", r"\$")
    # Legends drop a label that starts with an underscore.
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def save_figure(figure: Figure, stem_path: StrPath, *, stand_in: bool = False) -> None:
    """Write `<stem_path>.pdf` and `<stem_path>.png`, which say so if they show stand-in data."""
    if stand_in:
        figure.suptitle("on stand-in data", x=0.995, ha="right", fontsize=7, color=GUIDE_COLOUR)
    with atomic_path(Path(f"{stem_path}.pdf")) as scratch:
        figure.savefig(scratch, format="pdf", metadata=_UNDATED)
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", pil_kwargs={"compress_level": 0})
    # A palette takes a third of the bytes, and the page embeds every figure.
    image = Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    with atomic_path(Path(f"{stem_path}.png")) as scratch:
        image.save(scratch, format="png")
