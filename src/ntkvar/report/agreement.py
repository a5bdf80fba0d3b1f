"""The picture of our numbers against the published ones."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ntkvar.plot.style import COLOURS, GUIDE_COLOUR, new_figure
from ntkvar.report.comparison import COUNTING, kind_of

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
