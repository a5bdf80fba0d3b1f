"""Measuring the shares in closed form. A crossed design's members are trained as a table's are."""

import numpy as np
import pandas as pd

from ntkvar.adapters.factory import model_factory
from ntkvar.data.task import Task
from ntkvar.experiments.theory.settings import Cell
from ntkvar.notes import Note
from ntkvar.results.store import Measurement
from ntkvar.runtime.device import Compute
from ntkvar.runtime.work import Work
from ntkvar.variance.sampling import Sampler


def closed_forms(work: Work) -> dict[str, Measurement]:
    """Return the shares of each of a job's models."""
    return work.each(measure_decomposition, stops=False)


def measure_decomposition(cell: Cell, task: Task, compute: Compute) -> Measurement:
    """Return each column of `decompose_variance`, with each set's `attrs` as the details.

    The test points come first and then each OOD set's; the array `sets` names each point's set.
    """
    sets = {cell.data.train: task.x_test, **task.ood}
    counts = [len(x) for x in sets.values()]
    sampler = Sampler(
        model_factory(cell.model, task.x_train.shape[1:], task.count_outputs()),
        task.x_train,
        np.concatenate(list(sets.values())),
        seed=compute.seed,
        device=compute.device,
        memory_mb=compute.memory_mb,
    )
    tables = sampler.shares(task.y_train, cell.size, cell.training, counts)
    arrays = {str(name): column.to_numpy() for name, column in pd.concat(tables).items()}
    jitter = tables[0].attrs["jitter"]
    return Measurement(
        arrays | {"sets": np.repeat(list(sets), counts)},
        [Note.of("jitter", jitter=jitter)] if jitter else [],
        details={name: table.attrs for name, table in zip(sets, tables, strict=True)},
    )
