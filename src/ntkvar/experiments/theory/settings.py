"""Settings of the experiments on the theory: Figures 4 to 7, and Table 3.

Each experiment is a set of named cells. A cell holds all that its numbers depend on, so that a job
reruns only if one of its own cells changes.
"""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ntkvar.config.base import (
    Count,
    LargeCount,
    NonNegative,
    Number,
    Positive,
    Settings,
    SmallCount,
    Width,
)
from ntkvar.config.data import DataSettings
from ntkvar.config.training import Activation, ModelSettings, Training
from ntkvar.experiments.neural_tangents.settings import LIMITS, TWINNED_ACTIVATIONS
from ntkvar.notes import curve_name
from ntkvar.runtime.contract import Experiment, Job, Step
from ntkvar.storage import file_stem

if TYPE_CHECKING:
    from ntkvar.runtime.config import Config

Several = Annotated[LargeCount, Field(ge=2)]
# More groups would take longer, and a bootstrap of fewer would give too narrow an interval.
JACKKNIFE_GROUPS = 20
FIGURE_SUFFIXES = (".json", ".csv", ".pdf", ".png", "_evidence.csv")
TABLE_SUFFIXES = (".json", ".csv", ".md", ".tex")


def _step(rule: str, function: str) -> Step:
    cost = f"ntkvar.experiments.costs:{function}_cost"
    return Step(rule, f"ntkvar.experiments.theory.compute:{function}", cost=cost)


DECOMPOSITION = _step("measure_decomposition", "jackknives")
KERNEL_CHANGE = _step("measure_kernel_change", "kernel_changes")
TRAINED_GAP = _step("measure_trained_gap", "trained_gaps")
SINGLE_POINT = _step("measure_single_point", "single_points")


class Setup(Settings):
    """One model on one data set."""

    model: ModelSettings
    """The network."""
    data: DataSettings
    """The training and test points."""
    training: Training = Training()
    """How to train. The decomposition is that of the converged fit, and reads only `ridge`,
    `target_scale` and `standardise_targets`."""
    kernels: Several = 100
    """For `R(f)`, the kernels that `V^c + V^i` is taken from."""

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        if not self.training.is_least_squares:
            raise ValueError("the theory needs the loss mse, without augment or weight_decay")
        return self

    def setup(self) -> "Setup":
        """Return these settings without those that a subclass adds."""
        return Setup(**{name: getattr(self, name) for name in Setup.model_fields})


class Cell(Setup):
    """A setup, with the number of its initialisations."""

    size: LargeCount


class Curve(Settings):
    """One depth at several widths."""

    depth: Annotated[SmallCount, Field(ge=2)]
    """Weight layers."""
    widths: Annotated[list[Width], Field(min_length=2), AfterValidator(lambda w: sorted(set(w)))]
    """Units or channels a layer."""
    size: LargeCount
    """Initialisations at each width."""

    @model_validator(mode="after")
    def _check_widths(self) -> Self:
        if len(self.widths) < 2:
            raise ValueError("a slope needs two different widths")
        return self

    @property
    def row(self) -> str:
        """Its name in a table."""
        return f"L{self.depth}"


class Panel(Setup):
    """One architecture on one data set. Its curves set the depth, the width and the size."""

    title: str = ""
    """Heading; by default the panel's key."""
    curves: list[Curve]
    """The curves; `[]` leaves the panel out."""

    @model_validator(mode="after")
    def _check_curves(self) -> Self:
        if self.model.architecture not in ("mlp", "cnn"):
            raise ValueError("only the architectures mlp and cnn can be swept over widths")
        if len({curve.depth for curve in self.curves}) < len(self.curves):
            raise ValueError("curves lists a depth more than once")
        return self

    def cell(self, curve: Curve, width: int) -> Cell:
        """Return one point of a curve."""
        model = self.model.model_copy(update={"depth": curve.depth, "width": width})
        return Cell(**dict(self.setup()) | {"model": model, "size": curve.size})


class Study(Experiment):
    """An experiment that measures its cells in jobs, and then reports on them."""

    report = "ntkvar.experiments.theory.report:write"
    suffixes: ClassVar[tuple[str, ...]] = FIGURE_SUFFIXES

    cells_per_job: Count = 1
    """Cells that one job measures in turn."""

    @property
    def units_per_job(self) -> int:
        return self.cells_per_job

    def networks_drawn(self) -> int:
        return sum(cell.size for cell in self.units().values() if isinstance(cell, Cell))

    def models(self) -> Any:
        return self.units()

    def outputs(self, name: str) -> list[str]:
        return [name + suffix for suffix in self.suffixes]


class Sweep(Study):
    """A quantity against the width."""

    merger = "ntkvar.experiments.theory.report:merge_curves"
    least_size: ClassVar[int] = 2

    panels: dict[str, Panel]
    """The panels by name."""

    @model_validator(mode="after")
    def _check_panels(self) -> Self:
        if not list(self.curves()):
            raise ValueError("no panel has any curves")
        for key, panel, curve in self.curves():
            if curve.size < self.least_size:
                raise ValueError(f"a variance needs a size of at least 2, in the panel '{key}'")
            if DECOMPOSITION not in self.steps and not panel.training.learning_rate:
                raise ValueError(f"the panel '{key}' needs training.learning_rate")
            if panel.data.ood or panel.training.converged or panel.training.epochs:
                raise ValueError(f"ood, converged and epochs do not apply to the panel '{key}'")
        return self

    def curves(self) -> Iterator[tuple[str, Panel, Curve]]:
        """Yield each curve after its panel's key and its panel."""
        for key, panel in self.panels.items():
            for curve in panel.curves:
                yield key, panel, curve

    def units(self) -> dict[str, Cell]:
        return {
            cell_name(key, curve.depth, width): panel.cell(curve, width)
            for key, panel, curve in self.curves()
            for width in curve.widths
        }

    def parts(self, like: Self | None = None) -> dict[str, dict[str, Any]]:
        parts, is_table = {}, bool(self.row_names())
        for key, panel, curve in self.curves():
            settings = panel.setup().model_dump()
            if is_table:
                parts[curve.row] = settings
            else:
                sizes = {"draws": curve.size, "widths": curve.widths}
                parts[curve_name(panel.title or key, curve.depth)] = settings | sizes
        return parts


class VarianceScaling(Sweep):
    """The terms of the decomposition against the width, as in Figure 4."""

    steps = (DECOMPOSITION, LIMITS)
    suffixes = (*FIGURE_SUFFIXES, "_slopes.csv")

    kind: Literal["variance_scaling"]

    def jobs(self, name: str, config: "Config") -> list[Job]:
        """Add a job for each curve's `V^a` at infinite width, where that is known."""
        jobs = super().jobs(name, config)
        limits = {
            cell_name(key, curve.depth, "infinite"): panel.cell(curve, 1).setup()
            for key, panel, curve in self.curves()
            if panel.model.activation in TWINNED_ACTIVATIONS
        }
        is_wanted = limits and "neural_tangents" not in config.run.skip
        return [*jobs, Job(name, len(jobs), LIMITS, limits)] if is_wanted else jobs


class KernelChange(Sweep):
    """The kernel's relative change in training against the width, as in Figure 5 and Table 3."""

    steps = (KERNEL_CHANGE,)
    least_size = 1

    kind: Literal["kernel_change"]
    table: bool = False
    """Write a table with a row for each depth, in place of a figure."""

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        depths = [curve.depth for _, _, curve in self.curves()]
        if self.table and len(set(depths)) < len(depths):
            raise ValueError("a table has a row for each depth, so no two panels may share one")
        return self

    def outputs(self, name: str) -> list[str]:
        suffixes = (*TABLE_SUFFIXES, "_evidence.csv") if self.table else FIGURE_SUFFIXES
        return [name + suffix for suffix in suffixes]

    def row_names(self) -> list[str]:
        return [curve.row for _, _, curve in self.curves() if self.table]

    def only(self, rows: Collection[str]) -> Self:
        panels = {
            key: panel.model_copy(update={"curves": [c for c in panel.curves if c.row in rows]})
            for key, panel in self.panels.items()
        }
        return self.model_copy(update={"panels": panels})


class TrainedGap(Sweep):
    """`R(f)`, the gap between trained and linearised ensembles' variances, as in Figure 6."""

    steps = (TRAINED_GAP,)

    kind: Literal["trained_gap"]


class Plane(Settings):
    """An MLP with one hidden layer, trained on one point of the plane."""

    width: Width
    """Hidden units."""
    activation: Activation = "relu"
    """For `relu` the moments are in closed form; for any other they come from quadrature."""
    bias_std: NonNegative = 0.0
    """Standard deviation of the initial biases."""
    size: Several
    """Members of each ensemble."""
    point: tuple[Number, Number]
    """The training point."""
    target: Number = 1.0
    """Its target."""
    extent: Positive
    """The maps reach this far from the origin along each axis."""
    resolution: Annotated[Count, Field(ge=2, le=201)]
    """Queries along each axis."""

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if not self.target:
            raise ValueError("with a target of 0, V^c is 0 everywhere")
        return self


class SinglePoint(Study):
    """Maps of `V^a` and `V^c`, sampled beside predicted, as in Figure 7."""

    steps = (SINGLE_POINT,)

    kind: Literal["single_point"]
    plane: Plane
    """The network, its training point and the maps."""

    def units(self) -> dict[str, Plane]:
        return {"all": self.plane}


def cell_name(panel: str, depth: int, width: int | str) -> str:
    """Return the name under which one point of a curve is stored."""
    return f"{file_stem(panel)}-L{depth}-{width}"
