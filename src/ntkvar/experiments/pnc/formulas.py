"""The parts on `var(h*)` and `k`, at infinite width."""

import numpy as np

from ntkvar.experiments.pnc.problems import Standardised, standardised_sines
from ntkvar.experiments.pnc.settings import Growth, Recovery, Routes, SinesPart
from ntkvar.kernels.infinite import infinite_kernels
from ntkvar.pnc import variance
from ntkvar.pnc.recovery import recover_smoother
from ntkvar.pnc.ridge import smoother, solve_ridge
from ntkvar.seeds import named_rng


def exact_terms(data: Standardised, ridge: float) -> variance.Terms:
    """Return the bracket of `var(h*)` for the infinitely wide network."""
    among, across = infinite_kernels(data.x), infinite_kernels(data.queries, data.x)
    k = smoother(among.ntk, across.ntk, ridge)
    at_queries = infinite_kernels(data.queries).nngp.diagonal()
    return variance.terms_of_covariance(k, among.nngp, across.nngp, at_queries)


def growth(part: Growth, seed: int) -> dict[str, np.ndarray]:
    """Return `terms`, `(sizes, 4, queries)`."""
    terms = [exact_terms(_data(part, points, seed), part.ridge) for points in part.points]
    return {"terms": np.array(terms)}


def routes(part: Routes, seed: int) -> dict[str, np.ndarray]:
    """Return each route's totals, `(sizes, queries)` for those that take a size."""
    data = _data(part, part.points, seed)
    k = smoother(
        infinite_kernels(data.x).ntk, infinite_kernels(data.queries, data.x).ntk, part.ridge
    )
    on_training, on_queries = _initial_functions(data, part.functions, seed)
    arguments = k, on_training, on_queries
    sizes = _doubling(2, min(part.functions, part.points))
    return {
        "sizes": sizes,
        "dense": variance.dense(*arguments).total,
        "decomposed": variance.decomposed(*arguments).total,
        "diagonal": variance.diagonal(*arguments).total,
        "reduced": np.array([variance.reduced(*arguments, size).total for size in sizes]),
        "subsampled": np.array([variance.subsampled(*arguments, size).total for size in sizes]),
    }


def recovery(part: Recovery, seed: int) -> dict[str, np.ndarray]:
    """Return the true `k`, and the one recovered from each number of residuals `y − s(X)`."""
    data = _data(part, part.points, seed)
    kernel, cross = infinite_kernels(data.x).ntk, infinite_kernels(data.queries, data.x).ntk
    n = part.points
    counts = np.unique([*_doubling(1, n), 3 * n // 4, n - 1, 3 * n // 2])
    residuals = (data.y - _initial_functions(data, counts[-1], seed)[0]).T
    corrections = cross @ solve_ridge(kernel, part.ridge, residuals)
    recovered = [recover_smoother(residuals[:, :count], corrections[:, :count]) for count in counts]
    return {
        "counts": counts,
        "true": smoother(kernel, cross, part.ridge),
        "recovered": np.array(recovered),
    }


def _data(part: SinesPart, points: int, seed: int) -> Standardised:
    return standardised_sines(points, part.dimension, part.queries, seed)


def _initial_functions(data: Standardised, count: int, seed: int) -> list[np.ndarray]:
    """Draw infinitely wide networks: their outputs on the training inputs, and on the queries."""
    covariance = infinite_kernels(np.vstack([data.x, data.queries])).nngp
    values, vectors = np.linalg.eigh(covariance)
    # The symmetric root, since the signs of eigenvectors differ between machines.
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    draws = named_rng(seed, "initial functions").standard_normal((count, len(root))) @ root
    return np.hsplit(draws, [len(data.x)])


def _doubling(first: int, last: int) -> np.ndarray:
    return np.unique([*(first * 2 ** np.arange(int(np.log2(last / first)) + 1)), last])
