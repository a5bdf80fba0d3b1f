"""Settings of the target that measures what larger steps and bfloat16 do to the tables."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from ntkvar.experiments.ensembles.settings import TRAIN, EnsembleSize
from ntkvar.experiments.shortcuts.twins import twins_of
from ntkvar.experiments.theory.settings import KERNEL_CHANGE
from ntkvar.runtime.contract import Experiment, Job

if TYPE_CHECKING:
    from ntkvar.runtime.config import Config


class Shortcuts(Experiment):
    """Each row that takes a shortcut, beside the same members trained without it."""

    steps = (TRAIN, KERNEL_CHANGE)
    report = "ntkvar.experiments.shortcuts.report:write"

    kind: Literal["shortcuts"]
    on_request: bool = True
    """Build it only when it is named as a target."""
    tables: list[str] = Field(min_length=1)
    """The tables to measure. The top-level keys `rows` and `skip` narrow them down."""
    members: EnsembleSize | None = None
    """The most members of each row's first ensemble to compare; by default all."""

    def units(self) -> dict[str, Any]:
        return {}  # its twins have them

    def jobs(self, name: str, config: "Config") -> list[Job]:
        """Return the jobs of each twin in turn. One that its table has too is the table's own."""
        jobs: list[Job] = []
        for table, pair in twins_of(self, name, config).items():
            known = config.experiments[table].jobs(table, config)
            for job in (job for twin in pair for job in twin.jobs(name, config)):
                same = (other for other in known if other.units == job.units)
                jobs.append(next(same, replace(job, number=len(jobs))))
        return jobs

    def outputs(self, name: str) -> list[str]:
        return [f"{name}.json", f"{name}.csv"]
