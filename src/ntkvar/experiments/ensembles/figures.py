"""A table's diagnostic figures: histograms of its score, ROC curves and reliability diagrams."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ntkvar.evaluation.metrics import FALSE_POSITIVE_RATES, reliability_bins, true_positive_rates
from ntkvar.evaluation.points import SCORES, Points
from ntkvar.experiments.ensembles.claims import group_rows
from ntkvar.experiments.ensembles.rows import Row
from ntkvar.plot.evaluation import reliability, roc
from ntkvar.plot.style import GUIDE_COLOUR, literal, new_figure, series_style

MAX_BINS = 40
ROWS_ACROSS = 3
ROW_INCHES, LEGEND_INCHES = 1.5, 0.3
TEST_SET = ""

PANELS_ACROSS = 4
RELIABILITY_CAPTION = (
    "Reliability on the test set, in each row's first ensemble. Points are sorted by what the "
    "ensemble expects into bins of equal size; a calibrated ensemble lies on the grey diagonal."
)


def detection_curves(rows: Mapping[str, Row]) -> pd.DataFrame:
    """Return `row,curve,set,x,y` for each row's first ensemble; the test set's name is empty.

    A `histogram` has the share of points in the bin around `x`: the score, or for one of
    disagreement its log10. A `roc` has the true against the false positive rate.
    """
    curves = []
    for row, first in rows.items():
        score = first.score
        inside, outside = first.test[score], {name: p[score] for name, p in first.ood.items()}
        shown = {TEST_SET: inside} | outside
        if SCORES[score].is_logarithm:
            shown = {name: np.exp(values) for name, values in shown.items()}
        if SCORES[score].of_disagreement:
            shown = {name: np.log10(np.maximum(v, 1e-30)) for name, v in shown.items()}
        low, high = np.quantile(np.concatenate(list(shown.values())), [0.001, 0.999])
        bins = min(MAX_BINS, math.isqrt(len(inside)) + 1)
        for name, values in shown.items():
            counts, edges = np.histogram(values.clip(low, high), bins, (low, high))
            centres = (edges[:-1] + edges[1:]) / 2
            curves.append((row, "histogram", name, centres, counts / len(values)))
        for name, values in outside.items():
            rates = true_positive_rates(inside, values)
            curves.append((row, "roc", name, FALSE_POSITIVE_RATES, rates))
    frame = pd.DataFrame(curves, columns=["row", "curve", "set", "x", "y"])
    return frame.explode(["x", "y"], ignore_index=True).astype({"x": float, "y": float})


def detection_figure(
    curves: pd.DataFrame, titles: Mapping[str, str], scores: Mapping[str, str] | None = None
) -> Figure:
    """Draw a histogram beside a ROC curve for each row.

    `titles` names the data sets, and `scores` each row's score unless that is the variance.
    """
    rows, sets = list(curves["row"].unique()), list(curves["set"].unique())
    across = min(ROWS_ACROSS, len(rows))
    down, kinds = math.ceil(len(rows) / across), list(curves["curve"].unique())
    inches = down * ROW_INCHES + LEGEND_INCHES
    figure, grid = new_figure(down, across * len(kinds), row_inches=inches / down)
    # Fixed margins: fitting them to two dozen panels takes longer than all the rest of the job.
    figure.set_layout_engine(None)
    bottom, top = (LEGEND_INCHES + 0.4) / inches, 1 - 0.25 / inches
    figure.subplots_adjust(left=0.03, right=0.98, bottom=bottom, top=top, wspace=0.3, hspace=0.85)
    panels = dict(zip(((r, k) for r in rows for k in kinds), grid.flat, strict=False))
    for unused in grid.flat[len(panels) :]:
        unused.remove()
    lines = {}
    for (row, kind), axes in panels.items():
        panel = curves[(curves["row"] == row) & (curves["curve"] == kind)]
        if kind == "roc":
            if len(panel):
                roc(panel, axes, order=sets[1:], legend=False)
            axes.set(xlabel="FPR", xticks=[0, 1], yticks=[0, 1], ylim=(-0.05, 1.05))
            axes.set_ylabel("TPR", labelpad=-6)
            continue
        for name, points in panel.groupby("set", sort=False):
            style = series_style(sets.index(str(name)) - 1) | {"marker": ""}
            if name == TEST_SET:
                style = {"color": GUIDE_COLOUR, "linewidth": 2.0}
            (lines[str(name)],) = axes.plot(
                points["x"], points["y"], drawstyle="steps-mid", **style
            )
        score = (scores or {}).get(row, "variance")
        axes.set(title=literal(row), xlabel=_axis_label(score), yticks=[])
        axes.set_xticks(_outer_ticks(*axes.get_xlim()))
    labels = [literal(titles[name]) if name != TEST_SET else "test set" for name in lines]
    figure.legend(list(lines.values()), labels, loc="lower center", ncols=min(len(sets), 6))
    return figure


def _outer_ticks(low: float, high: float) -> list[float]:
    """Return two round values near the ends. A panel is too narrow for a third label."""
    ticks = [tick for tick in MaxNLocator(4).tick_values(low, high) if low <= tick <= high]
    return [ticks[0], ticks[-1]]


def _axis_label(score: str) -> str:
    label = SCORES[score].label.replace("probability", "prob.").replace("information", "info.")
    return f"log₁₀ {label}" if SCORES[score].of_disagreement else label


def reliability_curves(rows: Mapping[str, Points]) -> pd.DataFrame:
    """Return `row,metric,expected,observed,points`, a line for each bin of each row's test set."""
    bins = {row: reliability_bins(points) for row, points in rows.items()}
    filled = {row: frame for row, frame in bins.items() if len(frame)}
    return pd.concat(filled or bins, names=["row"]).reset_index("row").reset_index(drop=True)


def reliability_figure(curves: pd.DataFrame) -> Figure:
    """Draw `reliability_curves`: a panel for each regime, with a line for each variant."""
    if curves.empty:
        figure, grid = new_figure(row_inches=0.4)
        grid[0, 0].set_axis_off()
        figure.text(0.5, 0.5, "No row has probabilities.", ha="center", va="center")
        return figure
    groups = list(group_rows(curves["row"].unique()).values())
    across = min(len(groups), PANELS_ACROSS)
    down = math.ceil(len(groups) / across)
    figure, grid = new_figure(down, across, row_inches=1.9 if across > 2 else 2.4)
    for axes, group in zip(grid.flat, groups, strict=False):
        reliability(curves[curves["row"].isin(group.values())], axes).legend(
            loc="lower right", fontsize=6, handlelength=1.8, labelspacing=0.2, borderaxespad=0
        )
    for unused in grid.flat[len(groups) :]:
        unused.remove()
    return figure
