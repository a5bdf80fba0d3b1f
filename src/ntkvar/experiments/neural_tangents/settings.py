"""Settings of the check against neural-tangents, and the steps that run in its environment."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ntkvar.config.base import Settings
from ntkvar.config.data import DataSettings
from ntkvar.config.training import ModelSettings
from ntkvar.layout import NEURAL_TANGENTS_PINS
from ntkvar.runtime.contract import Experiment, Step

TWINNED_ACTIVATIONS = ("relu", "softplus")
_HERE, _COSTS = "ntkvar.experiments.neural_tangents", "ntkvar.experiments.costs"
_FILES = NEURAL_TANGENTS_PINS, Path(__file__).with_name("adapter.py")
_step = partial(Step, gpu=False, files=_FILES, asks_neural_tangents=True)
CHECK = _step("check_neural_tangents", f"{_HERE}.compute:check", cost=f"{_COSTS}:checks_cost")
LIMITS = _step("measure_limits", f"{_HERE}.compute:limits", cost=f"{_COSTS}:limits_cost")


class ComparedNetwork(Settings):
    """A network to compare with its twin in neural-tangents."""

    model: ModelSettings
    """An `mlp` or a `cnn`, with `relu` or `softplus`."""
    data: DataSettings
    """The points; keep them few."""

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        model = self.model
        if model.architecture not in ("mlp", "cnn") or model.activation not in TWINNED_ACTIVATIONS:
            raise ValueError(
                "only mlp and cnn with relu or softplus have a twin in neural-tangents"
            )
        return self


class NeuralTangentsCheck(Experiment):
    """Our kernels and converged predictions beside those of neural-tangents."""

    steps = (CHECK,)
    report = f"{_HERE}.report:write"

    kind: Literal["peer_check"]
    cases: Annotated[dict[str, ComparedNetwork], Field(min_length=1)]
    """The networks by name."""

    @property
    def units_per_job(self) -> int:
        return len(self.cases)

    def units(self) -> dict[str, ComparedNetwork]:
        return self.cases

    def outputs(self, name: str) -> list[str]:
        return [f"{name}.json", f"{name}.csv"]
