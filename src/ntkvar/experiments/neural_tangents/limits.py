"""`V^a` at infinite width, from the kernels of neural-tangents."""

from collections.abc import Iterator

import numpy as np

from ntkvar.data.task import Task
from ntkvar.experiments.neural_tangents.questions import Question, ask, interpreter
from ntkvar.experiments.theory.settings import Setup
from ntkvar.results.measurements import Measurement
from ntkvar.runtime.work import Work
from ntkvar.storage import StrPath


def limits(work: Work) -> dict[str, Measurement]:
    """Return the limit of each of a job's curves."""
    return work.together(measure_limits, interpreter(work.cache))


def measure_limits(
    pairs: list[tuple[Setup, Task]], seed: int, python: StrPath
) -> Iterator[Measurement]:
    """Yield `a` at each test point, summed over outputs."""
    questions = [
        Question("infinite", setup.model, 1, {"x": np.concatenate([task.x_train, task.x_test])})
        for setup, task in pairs
    ]
    for (setup, task), kernels in zip(pairs, ask(python, questions), strict=True):
        n, outputs = len(task.x_train), task.count_outputs()
        ntk, ridge = kernels["ntk"], setup.training.ridge * n * outputs
        # Least squares, since a repeated training point makes the kernel singular.
        weights = np.linalg.lstsq(ntk[:n, :n] + ridge * np.eye(n), ntk[:n, n:])[0].T
        left_over = np.hstack([-weights, np.eye(len(weights))])
        variance = ((left_over @ kernels["nngp"]) * left_over).sum(axis=1)
        yield Measurement({"a": outputs * variance})
