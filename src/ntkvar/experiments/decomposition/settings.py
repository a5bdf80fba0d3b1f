"""Settings of a user's decomposition, and the units that it needs.

The closed form is one unit. A crossed design's units are members, trained and stored as a table's
are, so its plain ensemble is that of any table with the same settings.
"""

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from ntkvar.config.architectures import ARCHITECTURES
from ntkvar.config.base import Count, suggest
from ntkvar.config.data import DataSettings
from ntkvar.config.training import READ_BY_CLOSED_FORM, Design, ModelSettings, Training
from ntkvar.experiments.ensembles.settings import TRAIN, MemberSpec
from ntkvar.experiments.theory.settings import TABLE_SUFFIXES, Cell
from ntkvar.runtime.contract import Experiment, Job, Step

if TYPE_CHECKING:
    from ntkvar.runtime.config import Config

CLOSED_FORM = Step(
    "measure_shares",
    "ntkvar.experiments.decomposition.compute:closed_forms",
    cost="ntkvar.experiments.costs:decompositions_cost",
)
# The name of the only model where there is no sweep.
UNSWEPT = "all"
MAX_VALUES = 100
_WITHOUT_DROPOUT = ("mlp", "cnn")


class Decomposition(Design, Experiment):
    """The variance of one model's ensemble on one data set, split by its source."""

    steps = (CLOSED_FORM, TRAIN)
    report = "ntkvar.experiments.decomposition.report:write"

    kind: Literal["decomposition"]
    model: ModelSettings
    """The network."""
    data: DataSettings
    """The training, test and out-of-distribution points."""
    sweep: Annotated[
        dict[str, Annotated[list[JsonValue], Field(min_length=2, max_length=MAX_VALUES)]],
        Field(max_length=1),
    ] = Field(default_factory=dict)
    """One argument of the model, with the values to decompose at: `{width: [16, 64, 256]}`."""
    cells_per_job: Count = 1
    """Without a regime, the values of the sweep that one job takes."""
    members_per_job: Count | None = None
    """With a regime, the members that one job trains; by default all that share a kernel."""

    @model_validator(mode="before")
    @classmethod
    def _move_into_training(cls, values: Any) -> Any:
        """Accept `ridge` and `target_scale` beside `training`, as well as under it."""
        if not isinstance(values, dict) or not isinstance(values.get("training", {}), dict):
            return values
        rest, training = dict(values), dict(values.get("training", {}))
        for key in {"ridge", "target_scale"} & rest.keys():
            if training.setdefault(key, value := rest.pop(key)) != value:
                raise ValueError(f"{key} and training.{key} differ; give just one")
        return rest | {"training": training}

    @model_validator(mode="after")
    def _check_sweep(self) -> Self:
        built_in = ARCHITECTURES.get(self.model.architecture)
        for argument, values in self.sweep.items():
            if built_in and argument not in (known := list(built_in.arguments.values())):
                raise ValueError(f"sweep has the unknown argument {suggest(argument, known)}")
            if len(self.models()) < len(values) or any(values.count(v) > 1 for v in values):
                raise ValueError(f"the values of sweep.{argument} repeat")
        return self

    @property
    def orders(self) -> int:
        """How often each cell of a crossed design is trained: twice if training may be random."""
        may_drop_out = self.regime == "gd" and self.model.architecture not in _WITHOUT_DROPOUT
        return 2 if "sgd" in str(self.regime) or self.training.augment or may_drop_out else 1

    def swept_values(self) -> dict[str, Any]:
        """Return each value of the sweep, by the name of its model."""
        return {f"{key} = {value}": value for key, values in self.sweep.items() for value in values}

    def models(self) -> dict[str, ModelSettings]:
        """Return the model at each value of the sweep."""
        if not self.sweep:
            return {UNSWEPT: self.model}
        (argument,), settings = self.sweep, self.model.model_dump()

        def at(value: Any) -> ModelSettings:
            if self.model.architecture in ARCHITECTURES:
                return ModelSettings.parse(settings | {argument: value}, "sweep")
            arguments = self.model.arguments | {argument: value}
            return self.model.model_copy(update={"arguments": arguments})

        return {name: at(value) for name, value in self.swept_values().items()}

    def members(self, name: str, model: ModelSettings) -> Iterator[MemberSpec]:
        """Yield one model's crossed design, kernel by kernel: the plain member, then the cells."""
        size, prefix = self.kernels, f"{name}, " if self.sweep else ""
        cells = [(function, order) for order, function in product(range(self.orders), range(size))]
        for kernel, cell in product(range(size), [None, *cells]):
            yield MemberSpec(
                row=f"{prefix}{self.regime}{'-d' if cell else ''}",
                regime=self.regime,
                variant="d" if cell else "plain",
                repeat=0,
                index=kernel,
                cell=cell,
                model=model,
                data=self.data,
                training=self.training,
            )

    def units(self) -> dict[str, Cell] | dict[str, MemberSpec]:
        models = self.models().items()
        if self.regime:
            return {spec.name: spec for named in models for spec in self.members(*named)}
        training = Training(**self.training.model_dump(include=READ_BY_CLOSED_FORM))
        shared: dict[str, Any] = {"data": self.data, "training": training}
        return {name: Cell(model=model, size=self.kernels, **shared) for name, model in models}

    @property
    def units_per_job(self) -> int:
        if self.regime:
            return self.members_per_job or self.kernels * self.orders + 1
        return self.cells_per_job

    def jobs(self, name: str, config: "Config") -> list[Job]:
        step = TRAIN if self.regime else CLOSED_FORM
        return [Job(name, number, step, units) for number, units in enumerate(self.batches())]

    def datasets(self) -> list[tuple[str, str]]:
        return list(self.data.datasets())

    def networks_drawn(self) -> int:
        per_kernel = self.kernels * self.orders + 1 if self.regime else 1
        return len(self.models()) * self.kernels * per_kernel

    def outputs(self, name: str) -> list[str]:
        figures = product(("_shares", "_points"), (".csv", ".pdf", ".png"))
        suffixes = [*TABLE_SUFFIXES, *map("".join, figures), *["_slopes.csv"] * self.has_slopes]
        return [name + suffix for suffix in suffixes]

    @property
    def has_slopes(self) -> bool:
        """Whether there is a sweep over positive numbers."""
        values = self.swept_values().values()
        return bool(values) and all(type(v) in (int, float) and v > 0 for v in values)
