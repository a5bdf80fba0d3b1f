"""Figure 4 and claim 1: the terms of the decomposition against the width."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ntkvar.experiments.theory.curves import (
    Arrays,
    Run,
    Sampled,
    Series,
    make_room_for_legend,
    plot_curve,
    plotted,
    save_panels,
    width_axes,
)
from ntkvar.experiments.theory.settings import VarianceScaling, cell_name
from ntkvar.notes import Note, curve_name
from ntkvar.plot.style import GUIDE_COLOUR, literal, new_figure
from ntkvar.report.bootstrap import signed
from ntkvar.report.criteria import write_findings
from ntkvar.report.outputs import Outputs
from ntkvar.results.frames import write_csv

JUDGED = ("c", "i", "cor", "res")
_FIGURE_CAPTION = (
    "Magnitudes of the terms' means over the test points; a hollow marker is a negative term. "
    "Legends give the slopes over the three widest widths, and bands are 95% bootstrap intervals."
)

Key = tuple[str, int]
"""A panel's key, and a depth."""


def write_scaling(run: Run[VarianceScaling]) -> None:
    """Write the figure, its values, its slopes and its record."""
    curves = {
        (key, curve.depth): {
            term: Series.of(run, key, curve, partial(_term, term)) for term in (*JUDGED, "a")
        }
        for key, _, curve in run.study.curves()
    }
    names = {key: cell_name(*key, "infinite") for key in curves}
    limits = {k: float(run.cells[n].arrays["a"].mean()) for k, n in names.items() if n in run.cells}
    lines = [
        line for terms in curves.values() for t, s in terms.items() for line in s.lines(term=t)
    ]
    lines += [
        {"panel": curves[key]["a"].panel, "depth": key[1], "term": "a_infinite", "value": value}
        for key, value in limits.items()
    ]
    values, slopes = pd.DataFrame(lines).astype({"width": "Int64"}), _slopes(curves)
    write_csv(f"{run.stem}.csv", values)
    write_csv(f"{run.stem}_slopes.csv", slopes)
    findings = [
        terms[term].finding(1, f"V^{term}", run.study.title)
        for terms in curves.values()
        for term in JUDGED
    ]
    unlimited = (curve_name(curves[key]["a"].panel, key[1]) for key in curves if key not in limits)
    record = run.record(
        claims=write_findings(run.stem, findings),
        notes=[Note("no_limit", curve) for curve in unlimited],
        figures={run.stem.name: _FIGURE_CAPTION},
    )
    draw_scaling(Outputs(run.stem, record))
    record.save(f"{run.stem}.json")


def draw_scaling(outputs: Outputs) -> None:
    """Draw the figure from `<name>.csv` and `<name>_slopes.csv`."""
    save_panels(outputs, partial(_figure, slopes=plotted(outputs, "_slopes")))


def _term(term: str, arrays: Arrays) -> Sampled:
    return np.mean, np.atleast_2d(arrays[term]).mean(axis=1)


def _slopes(curves: dict[Key, dict[str, Series]]) -> pd.DataFrame:
    lines = [
        (s.panel, s.depth, term, *s.summary(s.slope.estimate), s.slope.drift)
        for terms in curves.values()
        for term, s in terms.items()
    ]
    return pd.DataFrame(lines, columns=["panel", "depth", "term", "slope", "low", "high", "drift"])


def _figure(values: pd.DataFrame, slopes: pd.DataFrame) -> Figure:
    panels, depths = list(values["panel"].unique()), sorted(values["depth"].unique())
    figure, grid = new_figure(len(panels), len(depths), row_inches=2.25, sharey="row")
    for row, panel in zip(grid, panels, strict=True):
        for axes, depth in zip(row, depths, strict=True):
            own = [f[(f["panel"] == panel) & (f["depth"] == depth)] for f in (values, slopes)]
            if len(own[0]):
                _plot(axes, *own)
                axes.set_title(f"{literal(str(panel))}, $L = {depth}$")
            else:
                axes.set_axis_off()
        row[0].set_ylabel("variance")
        make_room_for_legend(row[0])
    return figure


def _plot(axes: Axes, values: pd.DataFrame, slopes: pd.DataFrame) -> None:
    for index, (term, slope) in enumerate(slopes[["term", "slope"]].itertuples(index=False)):
        label = rf"$V^\mathrm{{{term}}}$" + (f" {signed(slope)}" if term in JUDGED else "")
        plot_curve(axes, values[values["term"] == term], index, label)
    for limit in values.loc[values["term"] == "a_infinite", "value"]:
        label = r"$V^\mathrm{a}$, $h = \infty$"
        axes.axhline(limit, color=GUIDE_COLOUR, linewidth=0.6, label=label, zorder=1.9)
    width_axes(axes, values["width"].dropna())
    axes.legend(loc="lower left", ncols=2, fontsize=6, columnspacing=0.8, labelspacing=0.15)
