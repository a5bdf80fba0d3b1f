"""The target `shortcuts`: each table once with larger steps or bfloat16, and once without."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from ntkvar.config.base import suggest
from ntkvar.config.training import Training
from ntkvar.errors import InputError
from ntkvar.experiments.ensembles.settings import TRAIN, EnsembleSize, EnsembleTable
from ntkvar.experiments.theory.settings import KERNEL_CHANGE, KernelChange
from ntkvar.runtime.contract import Experiment, Job

if TYPE_CHECKING:
    from ntkvar.runtime.config import Config

Table = EnsembleTable | KernelChange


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


def twins_of(study: Shortcuts, name: str, config: "Config") -> dict[str, list[Table]]:
    """Return the true and then the fast twin of each table that has a row with a shortcut."""
    fast = config.changed(larger_steps=True).experiments
    tables = {name: e for name, e in fast.items() if isinstance(e, Table) and e.row_names()}
    # What the table would take without precision=bfloat16, so that the two share their members.
    on_paper_gpu = (config.run.scale, config.compute["device"]) == ("paper", "cuda")
    exact = "tf32" if on_paper_gpu else "float32"

    def without_shortcuts(training: Training) -> Training:
        precision = exact if training.precision == "bfloat16" else training.precision
        return training.model_copy(
            update={"step_factor": 1.0, "warmup_steps": 0, "precision": precision}
        )

    twins = {}
    for key in (key for key in study.tables if key not in config.skipped):
        if key not in tables:
            raise InputError(
                f"experiments.{name}.tables: unknown table {suggest(key, list(tables))}"
            )
        pair = [_twin(tables[key], study.members, f) for f in (without_shortcuts, lambda t: t)]
        true_rows, fast_rows = map(row_settings, pair)
        if rows := [row for row in fast_rows if fast_rows[row] != true_rows[row]]:
            twins[key] = [twin.only(rows) for twin in pair]
    if not twins:
        raise InputError(
            f"{name} has nothing to measure: no chosen row takes larger steps or bfloat16."
        )
    return twins


def row_settings(table: Table) -> dict[str, dict[str, Any]]:
    """Return the settings of each row as JSON values, its size as `members`."""
    if isinstance(table, EnsembleTable):
        groups = {row: table.regimes[key] for row, (key, _) in table.rows().items()}
        return {row: group.model_dump(mode="json") for row, group in groups.items()}
    return {
        curve.row: panel.model_dump(mode="json", exclude={"title", "curves"})
        | {"members": curve.size}
        for _, panel, curve in table.curves()
    }


def _twin(table: Table, members: int | None, change: Callable[[Training], Training]) -> Table:
    def fewer(part: Any, key: str) -> dict[str, int]:
        return {key: min(getattr(part, key), members)} if members else {}

    update: dict[str, Any]
    if isinstance(table, EnsembleTable):
        groups = {
            key: group.model_copy(
                update={"training": change(group.training), "repeats": 1} | fewer(group, "members")
            )
            for key, group in table.regimes.items()
        }
        update = {"regimes": groups, "claims": []}
    else:
        panels = {
            key: panel.model_copy(
                update={
                    "training": change(panel.training),
                    "curves": [c.model_copy(update=fewer(c, "size")) for c in panel.curves],
                }
            )
            for key, panel in table.panels.items()
        }
        update = {"panels": panels}
    return table.model_copy(update=update)
