"""Limits on what a config may ask for, far above any real run, so that a slip stops at once."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ntkvar.config.base import Settings
from ntkvar.config.ensembles import EnsembleTable
from ntkvar.config.experiment import Experiment
from ntkvar.config.files import check_extent
from ntkvar.config.pnc import PncStudy
from ntkvar.config.theory import Cell, Study
from ntkvar.config.training import ModelSettings
from ntkvar.errors import TooLargeError

_KEYS_BY_LIMIT = {
    1000: "depth repeats refits threads jobs_per_gpu width_per_point",
    10_000: "members networks training_sets",
    100_000: "kernels runs functions mean_networks queries dimension dimensions",
    2**20: "width widths size",
    10**12: "max_steps epochs warmup_steps batch_size memory_mb",
}
LIMITS = {key: limit for limit, keys in _KEYS_BY_LIMIT.items() for key in keys.split()}
MAX_NETWORKS = 200_000
"""Members, initialisations and runs of all the experiments together."""
MAX_WEIGHTS = 10**10
# The data's `size` is bounded by the data, and `arguments` are for the user's own code.
_UNLIMITED_BLOCKS = {"data", "arguments"}


def check_values(user: Mapping[str, Any]) -> None:
    """Refuse a config that is past a limit, before anything copies or validates it."""
    pending: list[tuple[tuple[str, ...], int, Any]] = [((), 0, user)]
    count = 0
    while pending:
        keys, nesting, value = pending.pop()
        where = ".".join(keys)
        if isinstance(value, Mapping):
            count += 2 * len(value)
            pending += [((*keys, str(key)), nesting + 1, inner) for key, inner in value.items()]
        elif isinstance(value, list | tuple):
            count += len(value)
            pending += [(keys, nesting + 1, inner) for inner in value]
        elif keys[-1] in LIMITS and not _UNLIMITED_BLOCKS & set(keys[2:]):
            _check_number(value, LIMITS[keys[-1]], where)
        check_extent(count, nesting, where)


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


def _check_number(value: Any, limit: int, where: str) -> None:
    if isinstance(value, str):  # as `--config` passes nested values
        with suppress(ValueError):
            value = float(value)
    if isinstance(value, int | float) and value > limit:
        raise TooLargeError(f"{where}: the limit is {limit:,}.")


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
