"""What the workflow asks of every kind of experiment.

An experiment is a set of units. A unit is a block of settings that holds all that its numbers
depend on, but for the seed; its field `data`, if it has one, names its points, and `model` its
network. Jobs compute units and store each by itself. One report then turns them into files.

Functions are named as `module:function`, so that reading a config loads no torch.
"""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ntkvar.config.architectures import ARCHITECTURES
from ntkvar.config.base import Settings
from ntkvar.config.training import ModelSettings

if TYPE_CHECKING:
    from ntkvar.runtime.config import Config


@dataclass(frozen=True)
class Step:
    """One way of computing units, which is one rule of the workflow."""

    rule: str
    function: str
    """It takes a job's `runtime.work.Work`, and returns a `Measurement` for each unit's name."""
    gpu: bool = True
    """Without it, a job takes one thread of a CPU."""
    cost: str | None = None
    """The function that takes a job's units and its `runtime.cost.Conditions`, and returns their
    `Cost`. Without it, `ntkvar estimate` marks the job as unknown, and it gets generous limits."""
    modules: tuple[str, ...] = ()
    """The modules that decide its numbers, beside its function's and the numerical packages."""
    files: tuple[Path, ...] = ()
    """Other files that decide its numbers."""
    asks_neural_tangents: bool = False


@dataclass(frozen=True)
class Job:
    """Units that are computed in one process."""

    experiment: str
    number: int
    """Its place among the experiment's jobs."""
    step: Step
    units: Mapping[str, Any]
    after: tuple[int, ...] = ()
    """The numbers of the jobs whose results it reads."""
    seed_offset: int = 0

    @property
    def name(self) -> str:
        """The start of the names of its files."""
        return f"{self.experiment}-{self.number}"


class Experiment(Settings):
    """One block under `experiments`: a table, a figure or a study."""

    steps: ClassVar[tuple[Step, ...]]
    """Every step that its jobs take; the first is that of `units`."""
    report: ClassVar[str]
    """The function that takes a `runtime.finished.ExperimentResults`, and writes the `outputs`."""
    merger: ClassVar[str | None] = None
    """For a kind that has `parts`, the function that takes a `report.outputs.Merged`, and
    writes what is made of several parts."""

    kind: str
    """Which settings the block takes, and which rules build it."""
    title: str = ""
    """Heading of the output."""
    caption: str = ""
    """Text under the heading."""
    on_request: bool = False
    """Build it only when it is named as a target, and leave it out of the appendix."""

    @abstractmethod
    def units(self) -> Mapping[str, Any]:
        """Return each piece of work by its name, in the order in which to do them."""

    @abstractmethod
    def outputs(self, name: str) -> list[str]:
        """Return the names of the files that it writes to the output folder, `<name>.json` too."""

    @property
    def units_per_job(self) -> int:
        """How many units one job computes in turn. No result depends on it."""
        return 1

    def batches(self) -> list[dict[str, Any]]:
        """Return the units in the groups that one job takes."""
        units, size = list(self.units().items()), self.units_per_job
        return [dict(units[at : at + size]) for at in range(0, len(units), size)]

    def jobs(self, name: str, config: "Config") -> list[Job]:
        """Return all that the report waits for."""
        return [Job(name, at, self.steps[0], units) for at, units in enumerate(self.batches())]

    def datasets(self) -> list[tuple[str, str]]:
        """Return each `(name, split)` that the experiment reads."""
        return datasets_of(self.units())

    def networks_drawn(self) -> int:
        """Return the members, initialisations or runs that count towards a config's limit."""
        return 0

    def models(self) -> Any:
        """Return settings that hold every network that it makes, without listing its units."""
        return self

    def row_names(self) -> list[str]:
        """Return the rows that can run by themselves; none unless it is a table."""
        return []

    def only(self, rows: Collection[str]) -> Self:
        """Return the experiment with just those of its rows that are among `rows`."""
        return self

    def parts(self, like: Self | None = None) -> dict[str, dict[str, Any]]:
        """Return the settings of each row or curve that `ntkvar merge` can take by itself.

        With `like`, they are those that this experiment would give to the parts of that one.
        """
        return {}


def users_model(unit: Any) -> ModelSettings | None:
    """Return a unit's model, unless it has none or a built-in one."""
    model = getattr(unit, "model", None)
    return model if model and model.architecture not in ARCHITECTURES else None


def datasets_of(units: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return each `(name, split)` that some units read."""
    settings = (unit.data for unit in units.values() if hasattr(unit, "data"))
    return sorted({key for data in settings for key in data.datasets()})
