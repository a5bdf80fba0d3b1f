"""The study's files and its record, with the ratios behind claims 8 and 9."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ntkvar.experiments.pnc.figures import make_figures
from ntkvar.experiments.pnc.settings import LEVEL, Draws, PncStudy, TrainedPart
from ntkvar.experiments.pnc.tables import Arrays, Results, make_tables, variance_over_runs
from ntkvar.notes import Note
from ntkvar.plot.style import save_figure
from ntkvar.report.bootstrap import bootstrap
from ntkvar.report.criteria import Finding, write_findings
from ntkvar.results.frames import write_csv
from ntkvar.results.record import Record
from ntkvar.runtime.finished import ExperimentResults
from ntkvar.storage import StrPath

_FIGURE_CAPTIONS = {
    "networks": "Really trained networks. Left: error against the true function, with its standard "
    "error over training sets. Right: the variance of h* as ŝ averages more networks.",
    "variance": "At infinite width. Left: the three terms of the variance, and their sum. Middle: "
    "each route's error against the dense formula. Right: k from predictions alone.",
    "coverage": f"Coverage and width of {LEVEL:.0%} intervals at the centre of the cube. The grey "
    "line is the nominal level.",
}

# With fewer independent units, a bootstrap interval is too narrow to decide anything.
MIN_UNITS = 5
# The formula is tested where it is this many times the floor. There, one that is wrong by a factor
# of 2 puts the ratio out of its range; at a large `m`, even a formula of zero would pass.
FORMULA_OVER_FLOOR = 3


def write(run: ExperimentResults[PncStudy]) -> None:
    """Write the files of `outputs`."""
    results = {name: result.arrays for name, result in run.results.items()}
    is_small = run.paper and run.config.embedded
    write_study(
        run.name, run.experiment, results, run.stem.parent, run.config.run.scale if is_small else ""
    )


def write_study(
    name: str, study: PncStudy, results: Results, folder: StrPath, small_scale: str = ""
) -> None:
    """Write all that `study.outputs(name)` lists. `small_scale` names a scale that reduced it."""
    tables = make_tables(study, results)
    for stem, table in tables.items():
        write_csv(Path(folder, f"{name}_{stem}.csv"), table)
    for stem, figure in make_figures(tables).items():
        save_figure(figure, Path(folder, f"{name}_{stem}"))
    notes = [Note.of("small_study", scale=small_scale)] if small_scale else []
    notes += [Note("kernel_form")] if study.grid.intervals.form == "kernel" else []
    Record(
        name=name,
        title=study.title or name,
        caption=study.caption,
        setting="reduced" if small_scale else None,  # no size of the study is the paper's
        notes=[*notes, *_unconverged(results)],
        tables={f"{name}_{stem}": caption for stem, caption in _table_captions(study).items()},
        figures={f"{name}_{stem}": caption for stem, caption in _FIGURE_CAPTIONS.items()},
        claims=write_findings(Path(folder, name), measure_claims(study, results)),
    ).save(Path(folder, f"{name}.json"))


def _unconverged(results: Results) -> list[Note]:
    counts: dict[str, list[bool]] = {}
    for name, arrays in results.items():
        if "converged" in arrays:
            counts.setdefault(name.split("-")[0], []).extend(arrays["converged"].ravel())
    return [
        Note.of("not_converged", count=flags.count(False), total=len(flags)).from_source(part)
        for part, flags in counts.items()
        if not all(flags)
    ]


def _table_captions(study: PncStudy) -> dict[str, str]:
    def trained(part: TrainedPart) -> str:
        return f"d = {part.dimension}, n = {part.points}, width {part.width}, λ = {part.ridge:g}"

    cost, draws, routes, grid = study.cost, study.draws, study.routes, study.grid
    return {
        "cost": f"Squared error over the target's variance, for trained networks ({trained(cost)}; "
        f"{cost.training_sets} training sets, {cost.networks} initialisations of each).",
        "split": "The same predictors' variance by source. Epistemic is data plus procedural. The "
        "data part is a difference of estimates, and noisy where the procedural part is large.",
        "draws": f"var(h*) over {draws.runs} draws of trained pairs ({trained(draws)}). The floor "
        "is the kernel form's variance over the same initial weights, with ŝ = 0.",
        "terms": f"The terms of m var(h*) at infinite width (d = {study.terms.dimension}, "
        f"λ = {study.terms.ridge:g}), averaged over {study.terms.queries} queries.",
        "routes": f"Routes to var(h*) with n = {routes.points} and m = {routes.functions}. Size is "
        "the rank, or the functions used. Operations are multiply-adds to leading order, given k.",
        "recovery": f"Error of k recovered from residuals y − s(X), n = {study.recovery.points}.",
        "grid": f"{LEVEL:.0%} intervals from {grid.intervals.refits} refits, in {grid.runs} runs.",
        "shapes": f"Coverage of PNCRegressor's {LEVEL:.0%} intervals, in {study.shapes.runs} runs "
        f"of {study.shapes.points} points (half as many again under relative noise). The width is "
        "in standard deviations of the signal, and noise is a fifth of one, except in the last "
        "four rows.",
        "diabetes": f"PNCRegressor's defaults in {study.diabetes.folds}-fold cross-validation on "
        "the diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004), from scikit-learn.",
    }


def measure_claims(study: PncStudy, results: Results) -> list[Finding]:
    """Return the ratio behind each statement."""
    subject = "PNC's procedural variance over one network's"
    ratio = partial(_procedural_ratio, results["cost"])
    procedural = _measure(8, subject, "share", ratio, study.cost.training_sets)
    largest = max(study.terms.points)
    ratio = partial(_terms_ratio, results["terms"]["terms"][study.terms.points.index(largest)])
    terms = _measure(9, f"|② + ③| over ①, n = {largest}", "share", ratio, study.terms.queries)
    return [procedural, *_formula_findings(study.draws, results["draws"]), terms]


def _formula_findings(part: Draws, draws: Arrays) -> Iterator[Finding]:
    """Yield the smallest `m`, and the largest at which the formula still matters."""
    sizes, floor = part.mean_networks, variance_over_runs(draws["linearised"])
    above_floor = [m for m in sizes if draws["bracket"].mean() / m >= FORMULA_OVER_FLOOR * floor]
    for m in sorted({min(sizes), max(above_floor, default=min(sizes))}):
        subject = f"observed var(h*) over the formula plus the floor, m = {m}"
        ratio = partial(_formula_ratio, draws, sizes.index(m), m)
        finding = _measure(8, subject, "ratio", ratio, part.runs)
        hidden = finding.caveat or "the floor hides the formula"
        yield finding if above_floor else replace(finding, caveat=hidden)


def _procedural_ratio(cost: Arrays, sets: np.ndarray) -> float:
    corrected, single = (cost[key][sets].var(axis=1).mean() for key in ("pnc", "single"))
    return corrected / single


def _formula_ratio(draws: Arrays, column: int, m: int, runs: np.ndarray) -> float:
    predicted = draws["bracket"].mean() / m + variance_over_runs(draws["linearised"][runs])
    return float(variance_over_runs(draws["pnc"][runs, column]) / predicted)


def _terms_ratio(terms: np.ndarray, queries: np.ndarray) -> float:
    first, second, third, _ = terms[:, queries].mean(axis=1)
    return abs(second + third) / first


def _measure(
    number: int, subject: str, part: str, ratio: Callable[[np.ndarray], float], units: int
) -> Finding:
    """Estimate `ratio`, a function of which of the independent `units` are taken."""
    if units < MIN_UNITS:
        value = ratio(np.arange(units))
        return Finding(number, subject, part, value, caveat=f"only {units} repeats")
    return Finding(number, subject, part, *bootstrap(ratio, np.arange(units), seed=0).summary)
