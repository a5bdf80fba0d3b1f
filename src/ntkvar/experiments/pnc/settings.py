"""Settings of the PNC study. Each part holds all that it depends on, and can run as its own job."""

from itertools import product
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ntkvar.config.base import Count, LargeCount, MediumCount, Positive, Settings, SmallCount, Width
from ntkvar.config.regressor import MAX_ROWS, Form, IntervalMethod, Ridge
from ntkvar.runtime.contract import Experiment, Step

Points = Annotated[Count, Field(ge=4, le=MAX_ROWS)]

_NUMERICAL_MODULES = (
    "ntkvar.config.regressor",
    "ntkvar.experiments.pnc.coverage",
    "ntkvar.experiments.pnc.formulas",
    "ntkvar.experiments.pnc.problems",
    "ntkvar.experiments.pnc.settings",
)

LEVEL = 0.95
TINY_RIDGE = 1e-10
TABLES = ("cost", "split", "draws", "terms", "routes", "recovery", "grid", "shapes", "diabetes")
FIGURES = ("networks", "variance", "coverage")
# The intervals that are compared on each problem.
SHAPE_INTERVALS: dict[str, tuple[Ridge, IntervalMethod]] = {
    "default": ("auto", "wild"),
    "bootstrap": ("auto", "bootstrap"),
    "batching": ("auto", "batching"),
    "bootstrap, tiny ridge": (TINY_RIDGE, "bootstrap"),
}


class SinesPart(Settings):
    """A part of the study on `y = Σ sin x_i + N(0, 0.001²)`, with `x` uniform in `[0, 0.2]^d`."""

    dimension: LargeCount = 4
    """Inputs, `d`."""
    queries: LargeCount = 64
    """Random points over which results are averaged."""
    ridge: Positive = 1e-3
    """`λ`."""


class TrainedPart(SinesPart):
    """A part that really trains networks."""

    points: Points
    """Training points, `n`."""
    width: Width
    """Hidden units."""
    max_steps: Count = 10_000
    """The most steps for one network."""


class Predictors(TrainedPart):
    """The error of one network, of ensembles and of PNC."""

    training_sets: Annotated[MediumCount, Field(ge=2)]
    """Independent training sets."""
    networks: Annotated[MediumCount, Field(ge=2)]
    """Initialisations on each training set, and the size of the largest ensemble."""


class Draws(TrainedPart):
    """The variance of `h*` over draws of the initial weights and of `ŝ`."""

    runs: Annotated[LargeCount, Field(ge=2)]
    """Draws."""
    mean_networks: Annotated[list[LargeCount], Field(min_length=1)]
    """The values of `m`."""


class Growth(SinesPart):
    """The three terms of `var(h*)` at infinite width, as the training set grows."""

    points: Annotated[list[Points], Field(min_length=2)]
    """The values of `n`."""


class Routes(SinesPart):
    """The cheap routes to `var(h*)` beside the dense formula."""

    points: Points
    """Training points, `n`."""
    functions: Annotated[LargeCount, Field(ge=4)]
    """Initial functions, `m`."""


class Recovery(SinesPart):
    """Recovery of `k` from predictions."""

    points: Points
    """Training points, `n`."""


class Intervals(Settings):
    """Repeated runs that compare the three intervals at the centre of the cube."""

    refits: Annotated[SmallCount, Field(ge=2)] = 4
    """Batches, or resamples."""
    tiny_ridge: Positive = TINY_RIDGE
    """The ridge to show beside the chosen one."""
    form: Form = "trained"
    """`trained` networks, or the `kernel` of infinite width."""
    width_per_point: SmallCount = 32
    """Hidden units of a trained network for each training point."""
    max_steps: Count = 10_000
    """The most steps for one network."""


class DefaultInterval(Settings):
    """Base of the units that use the default interval."""

    interval_version: int = 2
    """Part of their keys in the store, so that results of another method are never reused."""


class GridCell(DefaultInterval):
    """Some of the runs of one cell of the grid."""

    intervals: Intervals
    dimension: int
    points: int
    runs: tuple[int, int]


class Grid(Settings):
    """Coverage and width on every combination of `dimensions` and `points`."""

    dimensions: Annotated[list[LargeCount], Field(min_length=1)]
    """The values of `d`."""
    points: Annotated[list[Points], Field(min_length=1)]
    """The values of `n`."""
    runs: LargeCount
    """Training sets in each cell."""
    runs_per_part: Count = 100
    """Runs that are scheduled together."""
    intervals: Intervals = Intervals()
    """How the intervals are made."""

    @model_validator(mode="after")
    def _check_batches(self) -> Self:
        if self.intervals.refits > min(self.points):
            raise ValueError("intervals.refits must not exceed the smallest of points")
        return self

    def cells(self) -> list[GridCell]:
        """Return the pieces of work, in the order of their runs."""
        return [
            GridCell(
                intervals=self.intervals,
                dimension=dimension,
                points=points,
                runs=(first, min(first + self.runs_per_part, self.runs)),
            )
            for dimension, points in product(self.dimensions, self.points)
            for first in range(0, self.runs, self.runs_per_part)
        ]


class Shapes(Settings):
    """Coverage of `PNCRegressor` on easy and on hard problems."""

    points: Points = 200
    """Training points."""
    runs: LargeCount
    """Training sets for each problem."""


class Diabetes(Settings):
    """Cross-validation on scikit-learn's diabetes data."""

    folds: Annotated[Count, Field(ge=2, le=100)]
    """Folds."""


class ShapesUnit(Shapes, DefaultInterval):
    """`Shapes`, as it is stored."""


class DiabetesUnit(Diabetes, DefaultInterval):
    """`Diabetes`, as it is stored."""


Part = Predictors | Draws | Growth | Routes | Recovery | GridCell | Shapes | Diabetes


class PncStudy(Experiment):
    """The study of the procedural-noise-correcting predictor."""

    steps = (
        Step(
            "compute_pnc",
            "ntkvar.experiments.pnc.compute:compute_parts",
            cost="ntkvar.experiments.costs:parts_cost",
            modules=_NUMERICAL_MODULES,
        ),
    )
    report = "ntkvar.experiments.pnc.report:write"

    kind: Literal["pnc"]
    parts_per_job: Count = 1
    """Parts that one job computes in turn."""
    cost: Predictors
    draws: Draws
    terms: Growth
    routes: Routes
    recovery: Recovery
    grid: Grid
    shapes: Shapes
    diabetes: Diabetes

    @property
    def units_per_job(self) -> int:
        return self.parts_per_job

    def units(self) -> dict[str, Part]:
        single = ("cost", "draws", "terms", "routes", "recovery")
        return {
            **{name: getattr(self, name) for name in single},
            "shapes": ShapesUnit(**dict(self.shapes)),
            "diabetes": DiabetesUnit(**dict(self.diabetes)),
            **{cell_name(cell): cell for cell in self.grid.cells()},
        }

    def datasets(self) -> list[tuple[str, str]]:
        return []

    def networks_drawn(self) -> int:
        return len(self.grid.dimensions) * len(self.grid.points) * self.grid.runs

    def outputs(self, name: str) -> list[str]:
        tables = [f"{name}_{table}.csv" for table in (*TABLES, "evidence")]
        figures = [f"{name}_{figure}.{suffix}" for figure in FIGURES for suffix in ("pdf", "png")]
        return [f"{name}.json", *tables, *figures]


def cell_name(cell: GridCell) -> str:
    """Return the name under which a cell's results are stored."""
    return f"grid-d{cell.dimension}-n{cell.points}-run{cell.runs[0]}"
