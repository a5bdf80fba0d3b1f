"""The parts on intervals: repeated runs on synthetic data, and cross-validation on real data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

from ntkvar.config.regressor import INTERVAL_METHODS, RegressorSettings, Ridge
from ntkvar.experiments.pnc.problems import SHAPES, SINES_SIDE, draw_sines, sines
from ntkvar.experiments.pnc.settings import LEVEL, SHAPE_INTERVALS, Diabetes, GridCell, Shapes
from ntkvar.pnc.problem import Problem
from ntkvar.pnc.regressor import PNCRegressor
from ntkvar.progress import track
from ntkvar.seeds import derive_seed, named_rng

QUERIES_PER_RUN = 10


def grid_cell(
    cell: GridCell, seed: int, make_model: Callable[[], Any] | None = None
) -> dict[str, np.ndarray]:
    """Return each interval's ends less the truth: `(runs, tiny and chosen ridge, methods, 2)`."""
    options = cell.intervals
    settings = RegressorSettings(
        form=options.form, make_model=make_model, max_steps=options.max_steps
    )
    centre = np.full((1, cell.dimension), SINES_SIDE / 2)
    choices: tuple[Ridge, Ridge] = options.tiny_ridge, "auto"
    runs = range(*cell.runs)
    ends = np.empty((len(runs), 2, len(INTERVAL_METHODS), 2))
    converged = np.empty(ends.shape[:3], dtype=bool)
    ridges = np.empty(ends.shape[:2])
    for at, run in enumerate(track(runs, f"Intervals, d = {cell.dimension}, n = {cell.points}")):
        run_seed = derive_seed(seed, "grid", cell.dimension, cell.points, run)
        x, y = draw_sines(cell.points, cell.dimension, named_rng(run_seed, "data"))
        problem = Problem(x, y, settings, run_seed)
        for which, method in np.ndindex(converged.shape[1:]):
            predictor = problem.fit(choices[which], INTERVAL_METHODS[method], options.refits)
            ridges[at, which] = predictor.ridge
            ends[at, which, method] = np.ravel(predictor.interval(centre, LEVEL)) - sines(centre)
            converged[at, which, method] = predictor.converged
    return {"ends": ends, "ridges": ridges, "converged": converged}


def shapes(part: Shapes, seed: int) -> dict[str, np.ndarray]:
    """Return each interval's ends less what it should cover, over the signal's deviation.

    Their shape is `(problems, runs, intervals, 2, queries)`. The intervals are `SHAPE_INTERVALS`
    for the function, and last the default's for a new observation.
    """
    ends = np.empty((len(SHAPES), part.runs, len(SHAPE_INTERVALS) + 1, 2, QUERIES_PER_RUN))
    for row, (name, shape) in enumerate(track(SHAPES.items(), "Coverage of the defaults")):
        signal = shape.signal_std()
        for run in range(part.runs):
            run_seed = derive_seed(seed, "shapes", name, run)
            rng = named_rng(run_seed, "data")
            x = rng.random((round(part.points * shape.points_factor), shape.dimension))
            queries = shape.draw_queries(QUERIES_PER_RUN, rng)
            y, observed = shape.observe(x, signal, rng), shape.observe(queries, signal, rng)
            # As `PNCRegressor` fits them, but with one eigendecomposition for all intervals.
            problem = Problem(x, y, RegressorSettings(), run_seed)
            fits = [problem.fit(ridge, method) for ridge, method in SHAPE_INTERVALS.values()]
            for column, fit in enumerate(fits):
                interval = fit.interval(queries, LEVEL)
                ends[row, run, column] = np.array(interval) - shape.function(queries)
            interval = fits[0].interval(queries, LEVEL, observation=True)
            ends[row, run, -1] = np.array(interval) - observed
        ends[row] /= signal
    return {"ends": ends, "names": np.array(list(SHAPES))}


def diabetes(part: Diabetes, seed: int) -> dict[str, np.ndarray]:
    """Return, for each patient, what was predicted without their fold."""
    x, y = load_diabetes(return_X_y=True)
    fold_of_row = named_rng(seed, "folds").permutation(len(y)) % part.folds
    results = {name: np.empty(len(y)) for name in ("pnc", "linear", "mean")}
    results |= {name: np.empty((len(y), 2)) for name in ("function", "observation", "variances")}
    for fold in range(part.folds):
        held = fold_of_row == fold
        fit = PNCRegressor(random_state=derive_seed(seed, "diabetes", fold)).fit(x[~held], y[~held])
        results["pnc"][held] = fit.predict(x[held])
        results["linear"][held] = LinearRegression().fit(x[~held], y[~held]).predict(x[held])
        results["mean"][held] = y[~held].mean()
        results["variances"][held] = fit.predict_uncertainty(x[held])[["aleatoric", "epistemic"]]
        for name in ("function", "observation"):
            interval = fit.predict_interval(x[held], LEVEL, observation=name == "observation")
            results[name][held] = np.column_stack(interval)
    return {"y": y, **results}
