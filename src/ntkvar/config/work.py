"""Limits on the work that a config's settings add up to."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ntkvar.config.base import Settings
from ntkvar.config.ensembles import EnsembleTable
from ntkvar.config.experiment import Experiment
from ntkvar.config.pnc import PncStudy
from ntkvar.config.theory import Cell, Study
from ntkvar.config.training import ModelSettings
from ntkvar.errors import TooLargeError

MAX_NETWORKS = 200_000
"""Members, initialisations and runs of all the experiments together."""
MAX_WEIGHTS = 10**10


def check_work(experiments: Mapping[str, Experiment]) -> None:
    """Refuse settings that are each within their limit, and together too much."""
    networks = {name: _networks(experiment) for name, experiment in experiments.items()}
    if (total := sum(networks.values())) > MAX_NETWORKS:
        raise TooLargeError(
            f"experiments.{max(networks, key=networks.__getitem__)}: the run would take {total:,} "
            f"networks, and the limit is {MAX_NETWORKS:,}."
        )
    for name, experiment in experiments.items():
        for model in _models(experiment.cells() if isinstance(experiment, Study) else experiment):
            if (weights := _hidden_weights(model)) > MAX_WEIGHTS:
                raise TooLargeError(
                    f"experiments.{name}: at width {model.width:,} and depth {model.depth} the "
                    f"model has about {weights:.0e} weights, and the limit is {MAX_WEIGHTS:.0e}."
                )


def _networks(experiment: Experiment) -> int:
    match experiment:
        case EnsembleTable(regimes=groups):
            return sum(len(g.variants) * g.members * g.repeats for g in groups.values())
        case Study():
            return sum(cell.size for cell in experiment.cells().values() if isinstance(cell, Cell))
        case PncStudy(grid=grid):
            return math.prod([len(grid.dimensions), len(grid.points), grid.runs])
    return 0


def _models(value: Any) -> Iterator[ModelSettings]:
    if isinstance(value, ModelSettings):
        yield value
    elif isinstance(value, Settings | Mapping):
        for inner in dict(value).values():
            yield from _models(inner)


def _hidden_weights(model: ModelSettings) -> int:
    """Return roughly how many weights join the hidden layers, which is nearly all of many."""
    layers = model.depth - 2
    factors = {"mlp": layers, "cnn": 9 * layers, "wrn": 15_000 * layers, "alexnet": 6000}
    return factors.get(model.architecture, 0) * model.width**2
