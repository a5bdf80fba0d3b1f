"""Tick labels can be read, over the ranges that the paper's sizes span."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ntkvar.experiments.ensembles.figures import detection_figure
from ntkvar.experiments.pnc.figures import make_figures
from ntkvar.experiments.theory.sweeps import KERNEL_CHANGE, sweep_figure
from ntkvar.layout import WORKFLOW

GAP_POINTS = 4


def shown_labels(axis):
    low, high = sorted(axis.get_view_interval())
    ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=True)
    return [label for at, label in ticks if low <= at <= high]


def narrowest_gap(figure):
    figure.draw_without_rendering()
    rows = ([label.get_window_extent() for label in shown_labels(a.xaxis)] for a in figure.axes)
    return min(b.x0 - a.x1 for boxes in rows for a, b in pairwise(boxes)) * 72 / figure.dpi


def test_figure_5_has_a_few_ticks_over_many_decades():
    widths = 2 ** np.arange(6, 15)
    values = {"value": 10 / widths, "low": 5 / widths, "high": 20 / widths, "slope": -1}
    figure = sweep_figure(
        pd.DataFrame({"panel": "MLP", "depth": 2, "width": widths, **values}), KERNEL_CHANGE
    )
    assert 3 <= len(shown_labels(figure.axes[0].yaxis)) <= 6


def test_no_two_tick_labels_touch_in_pncs_variance():
    names = "cost", "draws", "terms", "routes", "recovery", "grid"
    tables = {n: pd.read_csv(WORKFLOW / f"paper_outputs/reference/pnc_{n}.csv") for n in names}
    assert narrowest_gap(make_figures(tables)["variance"]) > GAP_POINTS


def test_no_two_tick_labels_touch_under_the_histograms():
    spans = {"sgd": (-8.5, -1.5), "sgd-c": (-1.56, -1.39), "sgd-a": (-30, -30)}
    lines = [
        (row, curve, "far", x, 0.5)
        for row, span in spans.items()
        for curve, ends in (("histogram", span), ("roc", (0, 1)))
        for x in ends
    ]
    curves = pd.DataFrame(lines, columns=["row", "curve", "set", "x", "y"])
    assert narrowest_gap(detection_figure(curves, {"far": "far"})) > GAP_POINTS
