"""The study's figures, drawn from its tables."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from ntkvar.config.regressor import INTERVAL_METHODS
from ntkvar.experiments.pnc.settings import LEVEL
from ntkvar.experiments.pnc.tables import RIDGES
from ntkvar.plot.style import COLOURS, GUIDE_COLOUR, new_figure, series_style

Tables = Mapping[str, pd.DataFrame]


def make_figures(tables: Tables) -> dict[str, Figure]:
    """Return each figure under its name in `settings.FIGURES`."""
    networks, ((cost, draws),) = new_figure(1, 2, row_inches=3.0)
    _cost(cost, tables["cost"])
    _draws(draws, tables["draws"])
    variance, ((terms, routes, recovery),) = new_figure(1, 3, row_inches=3.0)
    _terms(terms, tables["terms"])
    _routes(routes, tables["routes"])
    _recovery(recovery, tables["recovery"])
    return {"networks": networks, "variance": variance, "coverage": _coverage(tables["grid"])}


def _cost(axes: Axes, table: pd.DataFrame) -> None:
    is_pnc = table["predictor"] == "PNC"
    for index, (label, rows) in enumerate(
        {"one network, and ensembles": table[~is_pnc], "PNC": table[is_pnc]}.items()
    ):
        x, y, error = rows[["networks trained", "squared error", "standard error"]].to_numpy().T
        axes.errorbar(x, y, error, label=label, capsize=2, **_style(index, joined=len(rows) > 1))
    axes.set(title="Error against cost", xlabel="networks trained", ylabel="mean squared error")
    _doubling_axis(axes, list(table["networks trained"]))
    axes.set_ylim(bottom=0)
    _legend_below(axes)


def _draws(axes: Axes, table: pd.DataFrame) -> None:
    sampled, exact = table.iloc[:-1], table.iloc[-1]
    sampled = sampled.assign(m=sampled["m"].astype(int)).sort_values("m")
    m, formula = sampled["m"], sampled["formula"]
    axes.plot(m, sampled["observed"], label="observed", **_style(0, joined=False))
    axes.plot(m, formula, label="formula", color=COLOURS[1], linestyle="--")
    axes.plot(m, formula + sampled["floor"], label="formula + floor", color="black", zorder=1)
    axes.axhline(
        exact["observed"], label="observed with $\\hat s = 0$", color=GUIDE_COLOUR, linestyle=":"
    )
    axes.set(title="Variance of $h^*$", xlabel="networks in $\\hat s$, $m$", yscale="log")
    axes.set_ylabel("variance")
    _doubling_axis(axes, list(m))
    _legend_below(axes)


def _terms(axes: Axes, table: pd.DataFrame) -> None:
    table = table.sort_values("n")
    for index, column in enumerate(["term 1", "term 2", "term 3", "sum"]):
        axes.plot(table["n"], table[column], label=column, **series_style(index))
    axes.set(title="The terms of $m$ var($h^*$)", xlabel="training points, $n$", ylabel="variance")
    _doubling_axis(axes, list(table["n"])[:: -math.ceil(len(table) / 4)])
    _legend_below(axes)


def _routes(axes: Axes, table: pd.DataFrame) -> None:
    for index, (route, rows) in enumerate(table.groupby("route", sort=False)):
        label, style = str(route).replace("dimension ", ""), _style(index, joined=len(rows) > 1)
        axes.plot(rows["operations a query"], rows["relative error"], label=label, **style)
    axes.set(title="Routes to var($h^*$)", xlabel="operations a query", xscale="log")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_ylabel("median relative error")
    axes.set_yscale("symlog", linthresh=1e-3)
    axes.set_ylim(-3e-4, 2 * table["relative error"].max())
    _legend_below(axes)


def _recovery(axes: Axes, table: pd.DataFrame) -> None:
    axes.plot(table["residuals"], table["relative error"], **series_style(0))
    axes.set(title="Recovery of $k$", xlabel="residual vectors", ylabel="relative error")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def _coverage(table: pd.DataFrame) -> Figure:
    figure, axes = new_figure(2, table["d"].nunique(), row_inches=2.1, sharex=True, sharey="row")
    for (top, bottom), (d, cells) in zip(axes.T, table.sort_values("n").groupby("d"), strict=True):
        top.axhline(LEVEL, color=GUIDE_COLOUR, linewidth=0.8)
        for (index, method), ridge in product(enumerate(INTERVAL_METHODS), RIDGES):
            rows = cells[(cells["interval"] == method) & (cells["ridge"] == ridge)]
            style = series_style(index) | {"linestyle": "-"}
            if ridge == "tiny":
                style |= {"linestyle": ":", "markerfacecolor": "none", "markersize": 6}
            top.plot(rows["n"], rows["coverage"], label=f"{method}, {ridge} ridge", **style)
            bottom.plot(rows["n"], rows["width"], **style)
        top.set_title(f"$d = {d}$")
        bottom.set(xlabel="training points, $n$", yscale="log")
        _doubling_axis(bottom, list(cells["n"]))
    axes[0, 0].set(ylabel="coverage", ylim=(min(0.7, table["coverage"].min()) - 0.02, 1.02))
    axes[1, 0].set_ylabel("mean width")
    axes[1, 0].yaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter="{x:g}",
        minor_formatter=NullFormatter(),
    )
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _style(index: int, joined: bool) -> dict[str, Any]:
    """Return a solid line, or else larger markers by themselves."""
    return series_style(index) | (
        {"linestyle": "-"} if joined else {"linestyle": "", "markersize": 6}
    )


def _doubling_axis(axes: Axes, values: Sequence[int]) -> None:
    ticks = sorted(set(values))
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [str(tick) for tick in ticks])


def _legend_below(axes: Axes) -> None:
    axes.legend(
        loc="upper center", bbox_to_anchor=(0.45, -0.22), ncols=2, columnspacing=0.8, handlelength=2
    )
