"""The shares of the variance as a table with errors, and their estimate from a crossed design."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

SHARES = ("function", "kernel", "interaction", "batches")
PAPER_TERMS = ("a", "c", "i", "cor", "res")
TOTALS = ("d", "plain", "gap")
LEVEL = 0.95


def shares_table(
    columns: Mapping[str, np.ndarray],
    errors: Mapping[str, float],
    size: int,
    mean_squares: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Return a row for each test point, with the errors and intervals of the means in `attrs`.

    A sample variance is skewed, so its interval is Student's on a logarithmic scale. A share that
    is a difference takes that scale from the larger part, its entry in `mean_squares`.
    """
    table = pd.DataFrame(columns)
    quantile = stats.t.ppf((1 + LEVEL) / 2, size - 1)
    intervals = {}
    for name, error in errors.items():
        mean, reach = columns[name].mean(), quantile * error * np.array([-1, 1])
        if error and name != "gap":
            scale = max((mean_squares or {}).get(name, mean), error)
            reach = scale * np.expm1(reach / scale)
        intervals[name] = (mean + reach).tolist()
    # Plain values, since pandas compares and serialises attrs.
    table.attrs = {"errors": {k: float(v) for k, v in errors.items()}, "intervals": intervals}
    return table


def crossed_shares(crossed: np.ndarray, plain: np.ndarray) -> pd.DataFrame:
    """Estimate the shares without bias, by a two-way analysis of variance with random effects.

    Args:
        crossed: predictions `(functions, kernels, orders, points, outputs)`, with as many functions
            as kernels, and at least three. Each cell has batch orders of its own.
        plain: `(kernels, points, outputs)`, of ordinary members that start from the same kernels.
    """
    crossed, plain = np.asarray(crossed, np.float64), np.asarray(plain, np.float64)
    size, _, orders = crossed.shape[:3]
    cells = crossed.mean(axis=2)
    within = crossed.var(axis=2, ddof=1 if orders > 1 else 0).sum(axis=-1)

    def estimate(kept: np.ndarray) -> dict[str, np.ndarray]:
        rows = np.ix_(kept, kept)
        return _components(cells[rows], within[rows].mean(axis=(0, 1)), orders, plain[kept])

    # A jackknife, which leaves out a function together with a kernel. It assumes no distribution,
    # but counts the noise of single cells twice, so it errs on the large side.
    indices = np.arange(size)
    columns = estimate(indices)
    left_out = [np.mean(list(estimate(np.delete(indices, i)).values()), axis=1) for i in indices]
    errors = dict(zip(columns, np.sqrt((size - 1) * np.var(left_out, axis=0)), strict=True))
    means = {name: values.mean() for name, values in columns.items()}
    of_cells = means["interaction"] + means["batches"] / orders
    mean_squares = {name: means[name] + of_cells / size for name in ("function", "kernel")}
    return shares_table(columns, errors, size, mean_squares | {"interaction": of_cells})


def slopes(tables: Mapping[float, pd.DataFrame]) -> pd.DataFrame:
    """Fit each mean share as a power of the keys, such as widths. Return its `slope` and `error`.

    A share that is not positive in every table has neither.
    """
    means = pd.DataFrame([table[[*SHARES, "d"]].mean() for table in tables.values()])
    errors = pd.DataFrame([table.attrs.get("errors", {}) for table in tables.values()])
    means = means.loc[:, (means > 0).all()]
    logs = np.log(np.array(list(tables), float))
    weights = (logs - logs.mean()) / np.square(logs - logs.mean()).sum()
    relative = errors.reindex(columns=means.columns) / means
    return pd.DataFrame(
        {"slope": np.log(means).T @ weights, "error": (relative.T**2 @ weights**2) ** 0.5}
    )


def _components(
    cells: np.ndarray, batches: np.ndarray, orders: int, plain: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each point's shares, from the cells' means and the variance within a cell."""
    size = len(cells)
    by_function, by_kernel = cells.mean(axis=1), cells.mean(axis=0)
    residuals = cells - by_function[:, None] - by_kernel + by_kernel.mean(axis=0)
    of_cells = np.square(residuals).sum(axis=(0, 1, 3)) / (size - 1) ** 2
    shares = {
        "function": _variance(by_function) - of_cells / size,
        "kernel": _variance(by_kernel) - of_cells / size,
        "interaction": of_cells - batches / orders,
        "batches": batches,
    }
    total = np.sum(list(shares.values()), axis=0)
    return shares | {"d": total, "plain": _variance(plain), "gap": _variance(plain) - total}


def _variance(predictions: np.ndarray) -> np.ndarray:
    return predictions.var(axis=0, ddof=1).sum(axis=-1)
