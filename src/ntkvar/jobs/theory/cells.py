"""What the measurements on a data set have in common."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ntkvar.config.theory import Cell
from ntkvar.data.measurements import Measurement, save_measurements
from ntkvar.data.task import Task, make_task
from ntkvar.jobs.compute import Compute
from ntkvar.jobs.context import result_warnings
from ntkvar.jobs.inputs import load_datasets
from ntkvar.models.factory import ModelFactory, model_factory
from ntkvar.progress import logger
from ntkvar.storage import StrPath

Measure = Callable[[Cell, Task, Compute], Measurement]


def measure_cells(
    measure: Measure,
    cells: Mapping[str, Any],
    data_files: Iterable[StrPath],
    compute: Compute,
    output: StrPath,
) -> None:
    """Apply `measure` to each of a job's cells, and write the results."""
    datasets, results = load_datasets(data_files), {}
    for number, (name, values) in enumerate(cells.items(), start=1):
        logger.info("%s (%d of %d)", name, number, len(cells))
        cell = Cell.parse(values)
        task = make_task(cell.data, datasets, compute.seed)
        with result_warnings() as warned:
            result = measure(cell, task, compute)
        for text in warned:
            logger.warning("Warning: %s: %s", name, text)
        remarks = [*result.remarks, *(text.removesuffix(".") for text in warned)]
        results[name] = replace(
            result, remarks=remarks, data_notes=task.notes, stand_in=task.stand_in
        )
    save_measurements(output, results)


def factory_of(cell: Cell, task: Task) -> ModelFactory:
    """Return the factory of the cell's model, with as many outputs as the task needs."""
    return model_factory(cell.model, task.x_train.shape[1:], task.count_outputs())


def on_jitter(jitter: float) -> list[str]:
    """Return the remark on a jitter, if there was one."""
    return [f"a singular kernel took a jitter of {jitter:.1e}"] if jitter else []
