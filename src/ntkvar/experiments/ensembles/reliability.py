"""Reliability diagrams: whether an ensemble is wrong as often, or by as much, as it says."""

import math
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from ntkvar.evaluation.curves import reliability_bins
from ntkvar.evaluation.points import Points
from ntkvar.experiments.ensembles.claims import group_rows
from ntkvar.plot.evaluation import reliability
from ntkvar.plot.style import new_figure

PANELS_ACROSS = 4
RELIABILITY_CAPTION = (
    "Reliability on the test set, in each row's first ensemble. Points are sorted by what the "
    "ensemble expects into bins of equal size; a calibrated ensemble lies on the grey diagonal."
)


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
