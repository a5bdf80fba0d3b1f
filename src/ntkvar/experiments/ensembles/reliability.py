"""Reliability diagrams: whether an ensemble is wrong as often, or by as much, as it says."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ntkvar.evaluation.points import Points
from ntkvar.experiments.ensembles.claims import group_rows
from ntkvar.plot.style import GUIDE_COLOUR, literal, new_figure, series_style

MAX_BINS = 10
PANELS_ACROSS = 4
RELIABILITY_CAPTION = (
    "Reliability on the test set, in each row's first ensemble. Points are sorted by what the "
    "ensemble expects into bins of equal size; a calibrated ensemble lies on the grey diagonal."
)
SQUARED_ERROR_CAVEAT = (
    " Trained with squared error, the outputs of {} are not logits. Their softmax still ranks "
    "points, but it is not a probability: NLL, Brier, ECE and the reliability diagram mostly "
    "reflect the scale of the targets."
)
_AXES = {
    "accuracy": ("confidence", "share correct"),
    "rmse": ("members' standard deviation", "RMSE"),
}


def reliability_curves(rows: Mapping[str, Points]) -> pd.DataFrame:
    """Return `row,metric,expected,observed,points`, a line for each bin of each row's test set.

    For `accuracy`, the likeliest class's probability stands against how often it is right. For
    `rmse`, the members' spread stands against their mean's error.
    """
    lines = []
    for row, points in rows.items():
        if "confidence" in points:
            metric, power = "accuracy", 1.0
            pairs = np.column_stack([points["confidence"], points["likeliest_correct"]])
        else:
            metric, power = "rmse", 0.5
            pairs = np.column_stack([points["spread"], points["squared_error"]])
        ordered = pairs[np.argsort(pairs[:, 0], kind="stable")]
        for part in np.array_split(ordered, min(MAX_BINS, math.isqrt(len(pairs)))):
            lines.append((row, metric, *part.mean(axis=0) ** power, len(part)))
    return pd.DataFrame(lines, columns=["row", "metric", "expected", "observed", "points"])


def reliability_figure(curves: pd.DataFrame) -> Figure:
    """Draw `reliability_curves`: a panel for each regime, with a line for each variant."""
    groups = list(group_rows(curves["row"].unique()).values())
    across = min(len(groups), PANELS_ACROSS)
    down = math.ceil(len(groups) / across)
    figure, grid = new_figure(down, across, row_inches=1.9 if across > 2 else 2.4)
    for axes, group in zip(grid.flat, groups, strict=False):
        panel = curves[curves["row"].isin(group.values())]
        for index, (row, line) in enumerate(panel.groupby("row", sort=False)):
            axes.plot(
                line["expected"], line["observed"], label=literal(str(row)), **series_style(index)
            )
        metric = panel["metric"].iloc[0]
        shown = panel[["expected", "observed"]].to_numpy()
        # An accurate classifier lies in the corner, so its axes start where it does.
        ends = (min(shown.min(), 0.9), 1) if metric == "accuracy" else (0, shown.max())
        axes.plot(ends, ends, color=GUIDE_COLOUR, linewidth=0.6, zorder=1)
        axes.set(xlabel=_AXES[metric][0], ylabel=_AXES[metric][1], aspect="equal")
        axes.legend(
            loc="lower right", fontsize=6, handlelength=1.8, labelspacing=0.2, borderaxespad=0
        )
    for unused in grid.flat[len(groups) :]:
        unused.remove()
    return figure
