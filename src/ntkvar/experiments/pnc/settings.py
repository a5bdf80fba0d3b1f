"""Settings of the PNC study. Each part holds all that it depends on, and can run as its own job."""

from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ntkvar.config.base import Count, Positive, Settings
from ntkvar.config.regressor import MAX_ROWS, Form
from ntkvar.runtime.contract import Experiment, Step
from ntkvar.runtime.cost import Demand, uncounted

Several = Annotated[Count, Field(ge=2)]
Points = Annotated[Count, Field(ge=4, le=MAX_ROWS)]

SECONDS_PER_NETWORK = 30

LEVEL = 0.95
TINY_RIDGE = 1e-10
TABLES = ("cost", "split", "draws", "terms", "routes", "recovery", "grid", "shapes", "diabetes")
FIGURES = ("networks", "variance", "coverage")
# The intervals that are compared on each problem, as options of `PNCRegressor`.
SHAPE_INTERVALS: dict[str, dict[str, Any]] = {
    "default": {},
    "bootstrap": {"interval": "bootstrap"},
    "batching": {"interval": "batching"},
    "bootstrap, tiny ridge": {"interval": "bootstrap", "ridge": TINY_RIDGE},
}


class SinesPart(Settings):
    """A part of the study on `y = Σ sin x_i + N(0, 0.001²)`, with `x` uniform in `[0, 0.2]^d`."""

    dimension: Count = 4
    """Inputs, `d`."""
    queries: Count = 64
    """Random points over which results are averaged."""
    ridge: Positive = 1e-3
    """`λ`."""


class TrainedPart(SinesPart):
    """A part that really trains networks."""

    points: Points
    """Training points, `n`."""
    width: Count
    """Hidden units."""
    max_steps: Count = 10_000
    """The most steps for one network."""


class Predictors(TrainedPart):
    """The error of one network, of ensembles and of PNC."""

    training_sets: Several
    """Independent training sets."""
    networks: Several
    """Initialisations on each training set, and the size of the largest ensemble."""


class Draws(TrainedPart):
    """The variance of `h*` over draws of the initial weights and of `ŝ`."""

    runs: Several
    """Draws."""
    mean_networks: Annotated[list[Count], Field(min_length=1)]
    """The values of `m`."""


class Growth(SinesPart):
    """The three terms of `var(h*)` at infinite width, as the training set grows."""

    points: Annotated[list[Points], Field(min_length=2)]
    """The values of `n`."""


class Routes(SinesPart):
    """The cheap routes to `var(h*)` beside the dense formula."""

    points: Points
    """Training points, `n`."""
    functions: Annotated[Count, Field(ge=4)]
    """Initial functions, `m`."""


class Recovery(SinesPart):
    """Recovery of `k` from predictions."""

    points: Points
    """Training points, `n`."""


class Intervals(Settings):
    """Repeated runs that compare the three intervals at the centre of the cube."""

    refits: Several = 4
    """Batches, or resamples."""
    tiny_ridge: Positive = TINY_RIDGE
    """The ridge to show beside the chosen one."""
    form: Form = "trained"
    """`trained` networks, or the `kernel` of infinite width."""
    width_per_point: Count = 32
    """Hidden units of a trained network for each training point."""
    max_steps: Count = 10_000
    """The most steps for one network."""


class GridCell(Settings):
    """Some of the runs of one cell of the grid."""

    intervals: Intervals
    dimension: int
    points: int
    runs: tuple[int, int]


class Grid(Settings):
    """Coverage and width on every combination of `dimensions` and `points`."""

    dimensions: Annotated[list[Count], Field(min_length=1)]
    """The values of `d`."""
    points: Annotated[list[Points], Field(min_length=1)]
    """The values of `n`."""
    runs: Count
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
    runs: Count
    """Training sets for each problem."""


class Diabetes(Settings):
    """Cross-validation on scikit-learn's diabetes data."""

    folds: Annotated[Several, Field(le=100)]
    """Folds."""


Part = Predictors | Draws | Growth | Routes | Recovery | GridCell | Shapes | Diabetes


def _demand(part: Part, sources: object) -> Demand:
    seconds = uncounted().seconds + SECONDS_PER_NETWORK * trained_networks(part)
    return Demand(part_operations(part), seconds)


class PncStudy(Experiment):
    """The study of the procedural-noise-correcting predictor."""

    steps = (Step("compute_pnc", "ntkvar.experiments.pnc.compute:compute_parts", _demand),)
    report = "ntkvar.experiments.pnc.report:write"
    report_rule = "report_pnc"
    timer = "ntkvar.experiments.pnc.timing:pnc_jobs"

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
        single = ("cost", "draws", "terms", "routes", "recovery", "shapes", "diabetes")
        cells = {cell_name(cell): cell for cell in self.grid.cells()}
        return {**{name: getattr(self, name) for name in single}, **cells}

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


def part_operations(part: Part) -> float:
    """Count the trained networks, at their cap on steps. The other parts run on the host."""
    if isinstance(part, TrainedPart):
        width, steps = part.width, part.max_steps
    elif isinstance(part, GridCell):
        width, steps = part.intervals.width_per_point * part.points, part.intervals.max_steps
    else:
        return 0
    # Two products for the first layer, and three for the last.
    return trained_networks(part) * steps * 2 * part.points * width * (2 * part.dimension + 3)


def trained_networks(part: Part) -> int:
    """Return how many networks a part trains, at most."""
    match part:
        case Predictors():
            return 2 * part.training_sets * part.networks
        case Draws():
            return part.runs * (len(part.mean_networks) + 2)
        case GridCell() if part.intervals.form == "trained":
            # For two ridges: a pair for each method's fit, and for each refit but the wild ones.
            return 2 * (7 + 5 * part.intervals.refits) * len(range(*part.runs))
    return 0
