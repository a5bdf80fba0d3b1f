"""The parts of an output that can come from different runs: a table's rows, a figure's curves."""

from dataclasses import dataclass, field

from ntkvar.report.reductions import differences, distance, reductions, shortcut_of
from ntkvar.runtime.contract import Experiment


@dataclass(frozen=True)
class Departure:
    """How one part differs from the paper's."""

    reductions: list[str] = field(default_factory=list)
    shortcut: str | None = None
    distance: tuple[float, float] = (0.0, 0.0)


def has_rows(experiment: Experiment) -> bool:
    """Whether an experiment's parts are the rows of a table."""
    return bool(experiment.row_names())


def compare_parts(name: str, experiment: Experiment, paper: Experiment) -> dict[str, Departure]:
    """Return how each part of the experiment `name` differs from the paper's."""
    originals = paper.parts(like=experiment)
    return {
        part: Departure(
            reductions(ours, originals[part], name),
            shortcut_of(ours, originals[part], name),
            distance(differences(ours, originals[part], name)),
        )
        if part in originals
        else Departure(["not in the paper"])
        for part, ours in experiment.parts().items()
    }
