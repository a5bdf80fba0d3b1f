"""The experiments behind `shortcuts`: each table once with its shortcuts, and once without."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ntkvar.config.base import suggest
from ntkvar.config.ensembles import EnsembleTable
from ntkvar.config.load import Config, load_config
from ntkvar.config.shortcuts import Shortcuts
from ntkvar.config.theory import KernelChange
from ntkvar.config.training import Training
from ntkvar.errors import InputError
from ntkvar.layout import WORKFLOW

Table = EnsembleTable | KernelChange
SIDES = ("true", "fast")


def with_twins(config: Config, root: Path = WORKFLOW) -> Config:
    """Add the twins of each table that a `shortcuts` experiment names. They run only for it."""
    studies = {name: e for name, e in config.experiments.items() if isinstance(e, Shortcuts)}
    if not studies:
        return config
    fast = load_config(config.run.model_dump() | {"larger_steps": True}, root).experiments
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
    for name, study in studies.items():
        for key in (key for key in study.tables if key not in config.skipped):
            if key not in tables:
                problem = f"unknown table {suggest(key, list(tables))}"
                raise InputError(f"experiments.{name}.tables: {problem}")
            pair = [_twin(tables[key], study.members, f) for f in (without_shortcuts, lambda t: t)]
            true_rows, fast_rows = map(row_settings, pair)
            if rows := [row for row in fast_rows if fast_rows[row] != true_rows[row]]:
                for side, twin in zip(SIDES, pair, strict=True):
                    twins[twin_name(name, key, side)] = twin.only(rows)
    return replace(config, experiments=config.experiments | twins)


def twin_name(study: str, table: str, side: str) -> str:
    """Return the name of the experiment that runs one of the `SIDES` of a table."""
    return f"{study}-{table}-{side}"


def twins_of(config: Config, name: str) -> dict[str, list[str]]:
    """Return, for each table that `name` measures, its twins in the order of `SIDES`."""
    study = config.experiments[name]
    assert isinstance(study, Shortcuts)
    named = {table: [twin_name(name, table, side) for side in SIDES] for table in study.tables}
    if found := {table: pair for table, pair in named.items() if pair[0] in config.experiments}:
        return found
    raise InputError(
        f"{name} has nothing to measure: no chosen row takes larger steps or bfloat16."
    )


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
    return table.model_copy(update=update | {"on_request": True})
