"""Claims 8 and 9, each judged by a bootstrap interval of a ratio."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ntkvar.experiments.pnc.settings import Draws, PncStudy
from ntkvar.experiments.pnc.tables import Arrays, Results, variance_over_runs
from ntkvar.report.criteria import Finding
from ntkvar.report.estimates import bootstrap

# With fewer independent units, a bootstrap interval is too narrow to decide anything.
MIN_UNITS = 5
# The formula is tested where it is this many times the floor. There, one that is wrong by a factor
# of 2 puts the ratio out of its range; at a large `m`, even a formula of zero would pass.
FORMULA_OVER_FLOOR = 3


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
    telling = [m for m in sizes if draws["bracket"].mean() / m >= FORMULA_OVER_FLOOR * floor]
    for m in sorted({min(sizes), max(telling, default=min(sizes))}):
        subject = f"observed var(h*) over the formula plus the floor, m = {m}"
        ratio = partial(_formula_ratio, draws, sizes.index(m), m)
        finding = _measure(8, subject, "ratio", ratio, part.runs)
        hidden = finding.caveat or "the floor hides the formula"
        yield finding if telling else replace(finding, caveat=hidden)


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
