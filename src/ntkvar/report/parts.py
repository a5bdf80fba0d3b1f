"""The parts of an output that can come from different runs: a table's rows, a figure's curves."""

from dataclasses import dataclass, field
from typing import Any

from ntkvar.config.ensembles import EnsembleTable
from ntkvar.config.experiment import Experiment
from ntkvar.config.theory import KernelChange, Sweep
from ntkvar.report.record import curve_name
from ntkvar.report.reductions import differences, distance, reductions, shortcut_of


@dataclass(frozen=True)
class Departure:
    """How one part differs from the paper's."""

    reductions: list[str] = field(default_factory=list)
    shortcut: str | None = None
    distance: tuple[float, float] = (0.0, 0.0)


def has_rows(experiment: Experiment) -> bool:
    """Whether an experiment's parts are the rows of a table."""
    is_table = isinstance(experiment, KernelChange) and experiment.table
    return is_table or isinstance(experiment, EnsembleTable)


def parts_of(experiment: Experiment) -> dict[str, dict[str, Any]]:
    """Return the settings that decide each part's numbers. A study that is one piece has none."""
    if isinstance(experiment, EnsembleTable):
        return {
            row: experiment.regimes[key].model_dump() for row, (key, _) in experiment.rows().items()
        }
    parts = {}
    for key, panel, curve in experiment.curves() if isinstance(experiment, Sweep) else ():
        settings = panel.model_dump(exclude={"title", "curves"})
        if has_rows(experiment):
            parts[f"L{curve.depth}"] = settings
        else:
            sizes = {"draws": curve.size, "widths": curve.widths}
            parts[curve_name(panel.title or key, curve.depth)] = settings | sizes
    return parts


def compare_parts(name: str, experiment: Experiment, paper: Experiment) -> dict[str, Departure]:
    """Return how each part of the experiment `name` differs from the paper's."""
    originals = parts_of(paper)
    # A variant that the paper leaves out of one regime would have had that regime's settings.
    if isinstance(experiment, EnsembleTable) and isinstance(paper, EnsembleTable):
        originals = {
            row: paper.regimes[key].model_dump()
            for row, (key, _) in experiment.rows().items()
            if key in paper.regimes
        }
    return {
        part: Departure(
            reductions(ours, originals[part], name),
            shortcut_of(ours, originals[part], name),
            distance(differences(ours, originals[part], name)),
        )
        if part in originals
        else Departure(["not in the paper"])
        for part, ours in parts_of(experiment).items()
    }
