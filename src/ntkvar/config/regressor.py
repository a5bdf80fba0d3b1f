"""The options of `PNCRegressor`, and the size that it accepts."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ntkvar.config.base import Count, Integer, NonNegative, Positive, Settings, SmallCount, Width

# The fit holds about four n × n matrices of float64, and its time grows as n³.
MAX_ROWS = 10_000
DEFAULT_WIDTH = 1024
# Further draws of a finite network, over which the noise of its kernel is estimated.
REPLICAS = 8

Ridge = float | Literal["auto"]
Form = Literal["kernel", "trained"]
IntervalMethod = Literal["wild", "bootstrap", "batching"]

DEFAULT_REFITS: dict[IntervalMethod, int] = {"wild": 32, "bootstrap": 4, "batching": 4}
INTERVAL_METHODS = tuple(DEFAULT_REFITS)  # the default first


class RegressorSettings(Settings):
    """The checked parameters of `PNCRegressor`, whose docstring describes them."""

    ridge: Positive | Literal["auto"] = "auto"
    interval: IntervalMethod = "wild"
    refits: Count | None = None
    form: Form = "kernel"
    width: Width | None = None
    depth: Annotated[SmallCount, Field(ge=2)] = 2
    bias_std: NonNegative = 1.0
    make_model: Callable[[], Any] | None = None
    mean_networks: Annotated[Integer, Field(ge=0)] = 0
    max_steps: Count = 10_000

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.mean_networks == 1:
            raise ValueError("mean_networks is 0, for the exact mean, or at least 2")
        if self.make_model and self.width:
            raise ValueError("width is for the built-in MLP; leave it out with make_model")
        return self

    @property
    def is_infinite(self) -> bool:
        """Whether the kernel is that of infinite width."""
        return self.form == "kernel" and not self.width and not self.make_model
