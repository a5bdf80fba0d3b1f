"""Measuring how far training moves the kernel."""

import numpy as np

from ntkvar.config.theory import Cell
from ntkvar.config.training import Variant
from ntkvar.data.measurements import Measurement
from ntkvar.data.task import Task
from ntkvar.errors import InputError
from ntkvar.jobs.compute import Compute
from ntkvar.jobs.theory.trainers import on_convergence, trainer_of
from ntkvar.progress import Progress
from ntkvar.variance.kernel_change import kernel_change


def measure_kernel_change(cell: Cell, task: Task, compute: Compute) -> Measurement:
    """Return each network's relative `change` in full-batch training, and its `steps`."""
    if cell.training.learning_rate is None:
        raise InputError("The kernel change depends on the step size, so set learning_rate.")
    trainer = trainer_of(cell, task, compute)
    changes, fits = [], []
    wanted: list[tuple[Variant, int]] = [("plain", index) for index in range(cell.size)]
    progress = Progress("networks", cell.size)
    for (_, index), member in trainer.train_many(wanted, "gd", cell.training):
        start, trained = trainer.initial(index).model, member.terms[-1].model
        changes.append(kernel_change(start, trained, trainer.x, compute.memory_mb))
        fits.append(member.fit)
        progress.report(len(fits))
    arrays = {"change": np.array(changes), "steps": np.array([fit.steps for fit in fits])}
    return Measurement(arrays, on_convergence(fits))
