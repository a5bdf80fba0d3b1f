"""ROC curves and reliability diagrams, from an evaluation or from a table's CSV files."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from ntkvar.errors import InputError
from ntkvar.plot.style import GUIDE_COLOUR, literal, series_style

_RELIABILITY_AXES = {
    "accuracy": ("confidence", "share correct"),
    "rmse": ("members' standard deviation", "RMSE"),
}


def roc(
    results: pd.DataFrame, ax: Axes | None = None, *, order: Sequence[str] = (), legend: bool = True
) -> Axes:
    """Draw a ROC curve for each score and out-of-distribution set, and return the axes.

    Args:
        results: what `evaluate_ensemble` or `evaluate_predictions` returned, or a table's
            `<name>_detection.csv`. To draw fewer curves, select lines: `results.query(...)`.
        ax: where to draw; by default, in a new figure of pyplot.
        order: labels that take the first styles, so that several panels agree.
        legend: whether to name the curves.
    """
    curves = _curves(results, "roc", ["set", "x", "y"])
    if "curve" in curves:
        curves = curves[curves["curve"] == "roc"]
    elif "x" not in results:
        curves = curves.merge(results[["score", "set"]].drop_duplicates())
    if curves.empty:
        raise InputError("results has no out-of-distribution set. Pass ood to the evaluation.")
    ax = ax or _new_axes()
    keys = [key for key in ("row", "score", "set") if key in curves]
    keys = [key for key in keys if curves[key].nunique() > 1] or keys[-1:]
    labels = list(order)
    for names, line in curves.groupby(keys, sort=False):
        if (label := ", ".join(map(str, names))) not in labels:
            labels.append(label)
        style: dict[str, Any] = series_style(labels.index(label)) | {"marker": ""}
        ax.plot(line["x"], line["y"], label=literal(label), **style)
    _draw_diagonal(ax, 0, 1)
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    if legend:
        ax.legend(loc="lower right")
    return ax


def reliability(results: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw how often, or by how much, an ensemble is wrong against what it expects.

    Args:
        results: what `evaluate_ensemble` or `evaluate_predictions` returned, or a table's
            `<name>_reliability.csv`, which gives a line for each row.
        ax: where to draw; by default, in a new figure of pyplot. It is returned.
    """
    bins = _curves(results, "reliability", ["metric", "expected", "observed"])
    if bins.empty:
        raise InputError("results has no probabilities or spread to draw a reliability diagram of.")
    if bins["metric"].nunique() > 1:
        raise InputError("results mixes classification and regression. Select the rows of one.")
    ax = ax or _new_axes()
    lines = bins.groupby("row", sort=False) if "row" in bins else [("", bins)]
    for index, (row, line) in enumerate(lines):
        ax.plot(line["expected"], line["observed"], label=literal(str(row)), **series_style(index))
    metric, shown = bins["metric"].iloc[0], bins[["expected", "observed"]].to_numpy()
    # An accurate classifier lies in the corner, so its axes start where it does.
    _draw_diagonal(ax, *((min(shown.min(), 0.9), 1) if metric == "accuracy" else (0, shown.max())))
    ax.set(xlabel=_RELIABILITY_AXES[metric][0], ylabel=_RELIABILITY_AXES[metric][1], aspect="equal")
    if "row" in bins:
        ax.legend(loc="lower right")
    return ax


def _curves(results: Any, kind: str, columns: list[str]) -> pd.DataFrame:
    if isinstance(results, pd.DataFrame) and set(columns) <= set(results.columns):
        return results
    if isinstance(results, pd.DataFrame) and kind in results.attrs:
        return pd.DataFrame(results.attrs[kind])
    raise InputError(
        "results should be what evaluate_ensemble or evaluate_predictions returned, or a "
        f"DataFrame with the columns {', '.join(columns)}."
    )


def _new_axes() -> Axes:
    from matplotlib import pyplot  # which picks a backend; the reports need none

    return pyplot.subplots(layout="constrained")[1]


def _draw_diagonal(ax: Axes, low: float, high: float) -> None:
    ax.plot((low, high), (low, high), color=GUIDE_COLOUR, linewidth=0.6, zorder=1)
