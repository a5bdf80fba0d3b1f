"""The study's tables. They hold every plotted value."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ntkvar.config.regressor import INTERVAL_METHODS
from ntkvar.experiments.pnc.settings import (
    SHAPE_INTERVALS,
    Draws,
    Grid,
    Growth,
    PncStudy,
    Routes,
    cell_name,
)
from ntkvar.pnc.uncertainty import split_uncertainty

Arrays = Mapping[str, np.ndarray]
Results = dict[str, Arrays]

RIDGES = ("tiny", "chosen")


def make_tables(study: PncStudy, results: Results) -> dict[str, pd.DataFrame]:
    """Return each table under its name in `settings.TABLES`."""
    return {
        "cost": _cost(results["cost"]),
        "split": _split(results["cost"]),
        "draws": _draws(study.draws, results["draws"]),
        "terms": _terms(study.terms, results["terms"]),
        "routes": _routes(study.routes, results["routes"]),
        "recovery": _recovery(results["recovery"]),
        "grid": _grid(study.grid, results),
        "shapes": _shapes(results["shapes"]),
        "diabetes": _diabetes(results["diabetes"]),
    }


def variance_over_runs(predictions: np.ndarray) -> np.ndarray:
    """Return the variance along the first axis, averaged over the queries of the last."""
    return predictions.var(axis=0, ddof=1).mean(axis=-1)


def _cost(arrays: Arrays) -> pd.DataFrame:
    def row(predictor: str, networks: int, predictions: np.ndarray) -> tuple[object, ...]:
        errors = np.mean((predictions - arrays["truth"]) ** 2, axis=(1, 2))
        return predictor, networks, errors.mean(), errors.std(ddof=1) / np.sqrt(len(errors))

    sets, members, queries = arrays["single"].shape
    rows = []
    for size in sorted({2**power for power in range(members.bit_length())} | {members}):
        groups = arrays["single"][:, : members - members % size].reshape(sets, -1, size, queries)
        rows.append(row("ensemble" if size > 1 else "one network", size, groups.mean(axis=2)))
    rows.append(row("PNC", 2, arrays["pnc"]))
    columns = ["predictor", "networks trained", "squared error", "standard error"]
    return pd.DataFrame(rows, columns=columns)


def _split(arrays: Arrays) -> pd.DataFrame:
    sources = ["aleatoric", "epistemic", "data", "procedural"]
    rows = []
    for predictor, key in (("one network", "single"), ("PNC", "pnc")):
        parts = split_uncertainty(arrays[key], float(arrays["noise_variance"]))
        rows.append((predictor, *(getattr(parts, source).mean() for source in sources)))
    return pd.DataFrame(rows, columns=["predictor", *sources])


def _draws(part: Draws, arrays: Arrays) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "m": [*map(str, part.mean_networks), "exact mean"],
            "observed": variance_over_runs(arrays["pnc"]),
            "formula": [*(arrays["bracket"].mean() / m for m in part.mean_networks), 0.0],
            "floor": variance_over_runs(arrays["linearised"]),
        }
    )
    table["observed / (formula + floor)"] = table["observed"] / (table["formula"] + table["floor"])
    return table


def _terms(part: Growth, arrays: Arrays) -> pd.DataFrame:
    first, second, third, total = arrays["terms"].mean(axis=2).T
    return pd.DataFrame(
        {
            "n": part.points,
            "term 1": first,
            "term 2": second,
            "term 3": third,
            "sum": total,
            "(2 + 3) / 1": (second + third) / first,
        }
    )


def _routes(part: Routes, arrays: Arrays) -> pd.DataFrame:
    n, m = part.points, part.functions
    routes = [
        ("dense", m, arrays["dense"], m * n * n, n * n + m * n),
        ("decomposition", m, arrays["decomposed"], m * n, m * n),
        ("diagonal", m, arrays["diagonal"], m * n, n + m),
    ]
    for rank, total in zip(arrays["sizes"], arrays["reduced"], strict=True):
        routes.append(("dimension reduction", rank, total, m * n * min(m, n), rank * (n + m)))
    for size, total in zip(arrays["sizes"], arrays["subsampled"], strict=True):
        routes.append(("subsample", size, total, size * n, size * n))
    rows = [
        (route, size, np.median(np.abs(total / arrays["dense"] - 1)), *operations)
        for route, size, total, *operations in routes
    ]
    columns = ["route", "size", "relative error", "operations once", "operations a query"]
    return pd.DataFrame(rows, columns=columns)


def _recovery(arrays: Arrays) -> pd.DataFrame:
    errors = np.linalg.norm(arrays["recovered"] - arrays["true"], axis=(1, 2))
    relative = errors / np.linalg.norm(arrays["true"])
    return pd.DataFrame({"residuals": arrays["counts"], "relative error": relative})


def _grid(grid: Grid, results: Results) -> pd.DataFrame:
    pieces = defaultdict(list)
    for cell in grid.cells():
        pieces[cell.dimension, cell.points].append(results[cell_name(cell)])
    rows = []
    for (d, n), cells in pieces.items():
        ends, ridges = (np.concatenate([cell[key] for cell in cells]) for key in ("ends", "ridges"))
        for which, method in np.ndindex(ends.shape[1:3]):
            labels = d, n, RIDGES[which], np.median(ridges[:, which]), INTERVAL_METHODS[method]
            rows.append((*labels, *_coverage_and_width(*ends[:, which, method].T)))
    columns = ["d", "n", "ridge", "median ridge", "interval", "coverage", "width"]
    return pd.DataFrame(rows, columns=columns)


def _shapes(arrays: Arrays) -> pd.DataFrame:
    intervals = [*SHAPE_INTERVALS, "default, new observation"]
    rows = []
    for problem, ends in zip(arrays["names"], arrays["ends"], strict=True):
        coverages, widths = zip(
            *(_coverage_and_width(*one) for one in ends.transpose(1, 2, 0, 3)), strict=True
        )
        rows.append((problem, *coverages, widths[0]))
    return pd.DataFrame(rows, columns=["problem", *intervals, "width of the default"])


def _diabetes(arrays: Arrays) -> pd.DataFrame:
    y = arrays["y"]
    predictors = {"PNC": "pnc", "linear regression": "linear", "the mean": "mean"}
    values = {
        f"root mean squared error of {name}": np.sqrt(np.mean((arrays[key] - y) ** 2))
        for name, key in predictors.items()
    }
    for key, covered in (("observation", "a new observation"), ("function", "the function")):
        share, width = _coverage_and_width(*(arrays[key].T - y))
        values[f"share of observations inside the interval for {covered}"] = share
        values[f"width of the interval for {covered}"] = width
    for source, variance in zip(("aleatoric", "epistemic"), arrays["variances"].T, strict=True):
        values[f"{source} standard deviation"] = np.sqrt(variance.mean())
    return pd.DataFrame(values.items(), columns=["quantity", "value"])


def _coverage_and_width(lower: np.ndarray, upper: np.ndarray) -> tuple[float, float]:
    """Summarise intervals from which the value to cover has been subtracted."""
    return float(np.mean((lower <= 0) & (upper >= 0))), float(np.mean(upper - lower))
