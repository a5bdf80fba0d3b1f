"""Limits on the work that a config's settings add up to."""

from collections.abc import Iterator, Mapping
from typing import Any

from ntkvar.config.architectures import ARCHITECTURES
from ntkvar.config.base import Settings
from ntkvar.config.training import ModelSettings
from ntkvar.errors import TooLargeError
from ntkvar.runtime.contract import Experiment

MAX_NETWORKS = 200_000
"""Members, initialisations and runs of all the experiments together."""
MAX_WEIGHTS = 10**10


def check_work(experiments: Mapping[str, Experiment]) -> None:
    """Refuse settings that are each within their limit, and together too much."""
    networks = {name: experiment.networks_drawn() for name, experiment in experiments.items()}
    if (total := sum(networks.values())) > MAX_NETWORKS:
        raise TooLargeError(
            f"experiments.{max(networks, key=networks.__getitem__)}: the run would take {total:,} "
            f"networks, and the limit is {MAX_NETWORKS:,}."
        )
    for name, experiment in experiments.items():
        for model in _models(experiment.models()):
            entry = ARCHITECTURES.get(model.architecture)
            if entry and (weights := entry.hidden_weights(model.width, model.depth)) > MAX_WEIGHTS:
                raise TooLargeError(
                    f"experiments.{name}: at width {model.width:,} and depth {model.depth} the "
                    f"model has about {weights:.0e} weights, and the limit is {MAX_WEIGHTS:.0e}."
                )


def _models(value: Any) -> Iterator[ModelSettings]:
    if isinstance(value, ModelSettings):
        yield value
    elif isinstance(value, Settings | Mapping):
        for inner in dict(value).values():
            yield from _models(inner)
