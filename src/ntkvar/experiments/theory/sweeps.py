"""Figures 5 and 6, Table 3, and claims 2 and 3: how far training departs from its linearisation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ntkvar.experiments.theory.curves import (
    Arrays,
    Run,
    Sampled,
    Series,
    make_room_for_legend,
    plot_curve,
    plot_inverse_width,
    save_panels,
    width_axes,
)
from ntkvar.experiments.theory.settings import KernelChange, TrainedGap, cell_name
from ntkvar.plot.style import literal, new_figure, readable_log_ticks
from ntkvar.report.bootstrap import signed
from ntkvar.report.criteria import write_findings
from ntkvar.report.outputs import Outputs
from ntkvar.report.tables import write_table
from ntkvar.results.frames import TIDY_COLUMNS, write_csv

_FIGURE_CAPTION = (
    "Legends give the slopes over the three widest widths, and bands are 95% bootstrap intervals "
    "over initialisations."
)


@dataclass(frozen=True)
class Quantity:
    """What a figure plots against the width, and which claim is about its slope."""

    label: str
    sampled: Callable[[Arrays], Sampled]
    claim: int


def relative_gap(arrays: Arrays) -> Sampled:
    """Return `R(f)`, the geometric mean of `|V[gd] − V[lin]| / (V^c + V^i)`."""
    tiny = np.finfo(float).tiny

    def statistic(members: np.ndarray) -> float:
        trained, linearised = members.var(axis=0, ddof=1).sum(axis=-1)
        gap = np.abs(trained - linearised)
        return np.exp(np.mean(np.log(gap + tiny) - np.log(arrays["kernel_noise"] + tiny)))

    return statistic, np.stack([arrays["gd"], arrays["lin"]], axis=1)


KERNEL_CHANGE = Quantity(
    r"$\|\Theta_0 - \Theta_t\| \,/\, \|\Theta_0\|$",
    lambda arrays: (np.mean, arrays["change"]),
    claim=2,
)
TRAINED_GAP = Quantity(
    r"$\mathcal{R}(f)$",
    relative_gap,
    claim=3,
)


def write_kernel_change(run: Run[KernelChange]) -> None:
    """Write the table or the figure, and its record."""
    if not run.study.table:
        _write_figure(run, KERNEL_CHANGE)
        return
    cells, findings, labels = [], [], {}
    errors: dict[str, dict[str, float]] = {}
    for key, _, curve in run.study.curves():
        series = Series.of(run, key, curve, KERNEL_CHANGE.sampled)
        findings.append(series.finding(KERNEL_CHANGE.claim, "slope", run.study.title))
        labels[row := f"L{curve.depth}"] = f"L = {curve.depth}"
        for width in curve.widths:
            change = pd.Series(run.cells[cell_name(key, curve.depth, width)].arrays["change"])
            cells.append((row, width, change.mean(), change.std(), len(change)))
            if len(change) > 1:
                errors.setdefault(row, {})[str(width)] = float(change.std() / np.sqrt(len(change)))
    record = run.record(
        write_findings(run.stem, findings, is_table=True),
        tables={run.stem.name: ""},
        labels=labels | {"": "width"},
        errors=errors,
    )
    write_table(run.stem, pd.DataFrame(cells, columns=list(TIDY_COLUMNS)), record)
    record.save(f"{run.stem}.json")


def write_trained_gap(run: Run[TrainedGap]) -> None:
    """Write the figure and its record."""
    _write_figure(run, TRAINED_GAP)


def draw_sweep(outputs: Outputs, quantity: Quantity) -> None:
    """Draw Figure 5 or 6 from `<name>.csv`."""
    save_panels(outputs, lambda values: sweep_figure(values, quantity))


def sweep_figure(values: pd.DataFrame, quantity: Quantity) -> Figure:
    """Draw a panel for each model, with a line for each depth."""
    panels = values.groupby("panel", sort=False)
    figure, (row,) = new_figure(1, len(panels))
    for axes, (title, panel) in zip(row, panels, strict=True):
        curves = list(panel.groupby("depth", sort=False))
        for index, (depth, curve) in enumerate(curves):
            plot_curve(axes, curve, index, f"$L = {depth}$, slope {signed(curve['slope'].iloc[0])}")
        if quantity is KERNEL_CHANGE:
            plot_inverse_width(axes, curves[0][1])
        width_axes(axes, panel["width"])
        axes.set(title=literal(str(title)), ylabel=quantity.label)
        make_room_for_legend(axes)
        readable_log_ticks(axes)
        axes.legend(loc="lower left")
    return figure


def _write_figure(run: Run[KernelChange] | Run[TrainedGap], quantity: Quantity) -> None:
    curves = [Series.of(run, key, curve, quantity.sampled) for key, _, curve in run.study.curves()]
    values = pd.DataFrame(
        line | {"slope": s.slope.estimate.value} for s in curves for line in s.lines()
    )
    write_csv(f"{run.stem}.csv", values)
    findings = [series.finding(quantity.claim, "slope", run.study.title) for series in curves]
    record = run.record(
        write_findings(run.stem, findings), figures={run.stem.name: _FIGURE_CAPTION}
    )
    draw_sweep(Outputs(run.stem, record), quantity)
    record.save(f"{run.stem}.json")
