"""Settings of the experiments on the theory: Figures 4 to 7, Table 3, and users' decompositions.

Each experiment is a set of named cells. A cell holds all that its numbers depend on, so that a job
reruns only if one of its own cells changes.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ntkvar.config.base import Count, NonNegative, Number, Positive, Settings
from ntkvar.config.data import DataSettings
from ntkvar.config.experiment import Experiment
from ntkvar.config.training import Activation, ModelSettings, Training
from ntkvar.storage import file_stem

Several = Annotated[Count, Field(ge=2)]
PEER_ACTIVATIONS = ("relu", "softplus")
FIGURE_SUFFIXES = (".json", ".csv", ".pdf", ".png", "_evidence.csv")
TABLE_SUFFIXES = (".json", ".csv", ".md", ".tex")


class Problem(Settings):
    """One model on one data set."""

    model: ModelSettings
    """The network."""
    data: DataSettings
    """The training and test points."""
    training: Training = Training()
    """How to train. The decomposition is that of the converged fit, and reads only `ridge` and
    `target_scale`."""
    kernels: Several = 100
    """For `R(f)`, the kernels that `V^c + V^i` is taken from."""

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        if not self.training.is_least_squares:
            raise ValueError("the theory needs the loss mse, without augment or weight_decay")
        return self


class Cell(Problem):
    """A problem, with the number of its initialisations."""

    size: Count


class Curve(Settings):
    """One depth at several widths."""

    depth: Several
    """Weight layers."""
    widths: Annotated[list[Count], Field(min_length=2), AfterValidator(lambda w: sorted(set(w)))]
    """Units or channels a layer."""
    size: Count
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


class Panel(Problem):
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
        shared = {name: getattr(self, name) for name in Problem.model_fields}
        return Cell(**shared | {"model": model, "size": curve.size})


class Study(Experiment):
    """An experiment that measures its cells in jobs, and then reports on them."""

    measure: ClassVar[str]
    """Which script measures the cells."""
    suffixes: ClassVar[tuple[str, ...]] = FIGURE_SUFFIXES

    cells_per_job: Count = 1
    """Cells that one job measures in turn."""

    @abstractmethod
    def cells(self) -> Mapping[str, Settings]:
        """Return each piece of work by its name."""

    def jobs(self) -> dict[str, dict[str, Any]]:
        """Return each job's cells as JSON values. A job is named after its first cell."""
        cells = [(name, cell.model_dump(mode="json")) for name, cell in self.cells().items()]
        step = self.cells_per_job
        return {cells[at][0]: dict(cells[at : at + step]) for at in range(0, len(cells), step)}

    def datasets(self) -> list[tuple[str, str]]:
        cells = (cell for cell in self.cells().values() if isinstance(cell, Cell))
        return sorted({key for cell in cells for key in cell.data.datasets()})

    def outputs(self, name: str) -> list[str]:
        return [name + suffix for suffix in self.suffixes]


class Sweep(Study):
    """A quantity against the width."""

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
            if self.measure != "decomposition" and not panel.training.learning_rate:
                raise ValueError(f"the panel '{key}' needs training.learning_rate")
            if panel.data.ood or panel.training.converged or panel.training.epochs:
                raise ValueError(f"ood, converged and epochs do not apply to the panel '{key}'")
        return self

    def curves(self) -> Iterator[tuple[str, Panel, Curve]]:
        """Yield each curve after its panel's key and its panel."""
        for key, panel in self.panels.items():
            for curve in panel.curves:
                yield key, panel, curve

    def cells(self) -> dict[str, Cell]:
        return {
            cell_name(key, curve.depth, width): panel.cell(curve, width)
            for key, panel, curve in self.curves()
            for width in curve.widths
        }


class VarianceScaling(Sweep):
    """The terms of the decomposition against the width, as in Figure 4."""

    measure = "decomposition"
    suffixes = (*FIGURE_SUFFIXES, "_slopes.csv")

    kind: Literal["variance_scaling"]

    def limits(self) -> dict[str, dict[str, Any]]:
        """Return, as JSON values, a problem for each curve whose infinite-width `V^a` is known."""
        return {
            cell_name(key, curve.depth, "infinite"): panel.cell(curve, 1).model_dump(
                mode="json", exclude={"size"}
            )
            for key, panel, curve in self.curves()
            if panel.model.activation in PEER_ACTIVATIONS
        }


class KernelChange(Sweep):
    """The kernel's relative change in training against the width, as in Figure 5 and Table 3."""

    measure = "kernel_change"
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

    measure = "trained_gap"

    kind: Literal["trained_gap"]


class Decomposition(Study):
    """The variance of one model on one data set, split by its source."""

    measure = "decomposition"
    suffixes = (*TABLE_SUFFIXES, "_points.csv", "_points.pdf", "_points.png")

    kind: Literal["decomposition"]
    model: ModelSettings
    """The network."""
    data: DataSettings
    """The training, test and out-of-distribution points."""
    size: Several = 100
    """Kernels to draw."""
    ridge: NonNegative = 0.0
    """Add `ridge · ‖θ − θ_start‖²` to the loss."""
    target_scale: Positive = 1.0
    """Factor on the centred one-hot targets made of class labels."""

    def cells(self) -> dict[str, Cell]:
        training = Training(ridge=self.ridge, target_scale=self.target_scale)
        return {"all": Cell(model=self.model, data=self.data, size=self.size, training=training)}


class Plane(Settings):
    """An MLP with one hidden layer, trained on one point of the plane."""

    width: Count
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

    measure = "single_point"

    kind: Literal["single_point"]
    plane: Plane
    """The network, its training point and the maps."""

    def cells(self) -> dict[str, Plane]:
        return {"all": self.plane}


class PeerCase(Settings):
    """A network to compare with its twin in neural-tangents."""

    model: ModelSettings
    """An `mlp` or a `cnn`, with `relu` or `softplus`."""
    data: DataSettings
    """The points; keep them few."""

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        model = self.model
        if model.architecture not in ("mlp", "cnn") or model.activation not in PEER_ACTIVATIONS:
            raise ValueError(
                "only mlp and cnn with relu or softplus have a twin in neural-tangents"
            )
        return self


class PeerCheck(Experiment):
    """Our kernels and converged predictions beside those of neural-tangents."""

    kind: Literal["peer_check"]
    cases: Annotated[dict[str, PeerCase], Field(min_length=1)]
    """The networks by name."""

    def datasets(self) -> list[tuple[str, str]]:
        return sorted({key for case in self.cases.values() for key in case.data.datasets()})

    def outputs(self, name: str) -> list[str]:
        return [f"{name}.json", f"{name}.csv"]


def cell_name(panel: str, depth: int, width: int | str) -> str:
    """Return the name under which one point of a curve is stored."""
    return f"{file_stem(panel)}-L{depth}-{width}"
