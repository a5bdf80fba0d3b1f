"""How time and memory grow when one size of a job is ten times as large."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.cases import ADAM_DESIGN, LIN_DESIGN, MLP, OURS, Problem
from benchmarks.inputs import inputs_of, stored
from benchmarks.problems import SEED, conditions, factory_of, tensors_of, training_of
from benchmarks.sides import Machine, Side, Workers
from benchmarks.worker import Inputs, Work
from ntkvar.adapters.draws import draw_model
from ntkvar.config.data import DataSettings
from ntkvar.config.training import DEFAULT_MEMORY_MB, Training
from ntkvar.data.prepared import Dataset
from ntkvar.experiments.ensembles.compute import train_members
from ntkvar.experiments.ensembles.settings import MemberSpec
from ntkvar.kernels.products import Linearisation
from ntkvar.results.store import Store
from ntkvar.runtime.device import Compute
from ntkvar.runtime.work import Work as Job
from ntkvar.training.lanczos import lanczos

__all__ = ["conditions"]

ITERATIONS = 17
# Both sizes of the fit then take one route; docs/speed.md has the routes on either side.
FIT_MEMORY_MB = 6144
_FIT = Problem(MLP, 10, "mnist", points=3000)
_JOB = Problem(MLP, 10, "mnist", 200, 2000, "lin", Training(learning_rate=0.1, epochs=100))
_ONE_EPOCH = ADAM_DESIGN.training.model_copy(update={"epochs": 1})
_GROWN = (
    ("growth:iterations", _FIT, "points"),
    ("growth:job", replace(_JOB, members=3), "members"),
    ("growth:job", _JOB, "test_points"),
    ("shares:design", replace(ADAM_DESIGN, training=_ONE_EPOCH), "points"),
    ("shares:design_iterations", LIN_DESIGN, "points"),
)


def measure_growth(machine: Machine) -> Iterator[dict[str, Any]]:
    """Yield a line for each size. Its memory is what the work adds to the loaded process."""
    for function, problem, key in _GROWN:
        side, work = Side(OURS, f"benchmarks.{function}"), function.partition(":")[2]
        for size in (getattr(problem, key), 10 * getattr(problem, key)):
            inputs = inputs_of(replace(problem, **{key: size}))
            with stored(inputs) as file, Workers(machine) as workers:
                run = workers.run(side, load=[side.function, str(file), side.precision])
            added = run.get("gpu_peak_mb", run["peak_mb"] - run["before_mb"])
            yield {"work": work, "of": key, "size": size, "seconds": run["seconds"], "mb": added}


def iterations(inputs: Inputs, device: str) -> Work:
    """Return the work of a fixed number of a linearised fit's Lanczos iterations."""
    x, y = tensors_of(inputs, device, "x", "y")
    model = draw_model(factory_of(inputs), SEED, "member", 0).to(device)
    Linearisation(model, x[:2], FIT_MEMORY_MB).product(y[:2].flatten())  # torch's lazy imports

    def work() -> np.ndarray:
        kernel = Linearisation(model, x, FIT_MEMORY_MB)
        spaces = lanczos(kernel.product, y.flatten().double(), rounding=0)
        return next(space for space in spaces if len(space.basis) >= ITERATIONS).eigenvalues

    return work


def job(inputs: Inputs, device: str) -> Work:
    """Return the work of one of the pipeline's training jobs."""
    classes = [str(label) for label in range(inputs["outputs"])]
    test_labels = np.zeros(len(inputs["x_test"]), np.int64)
    datasets = {
        ("digits", "train"): Dataset("digits", inputs["x"], inputs["y"].argmax(axis=1), classes),
        ("digits", "test"): Dataset("digits", inputs["x_test"], test_labels, classes),
    }
    shared = {"model": MLP, "data": DataSettings(train="digits"), "training": training_of(inputs)}
    specs = [
        MemberSpec(row="lin", regime="lin", variant="plain", repeat=0, index=index, **shared)
        for index in range(inputs["members"])
    ]
    compute = Compute(SEED, torch.device(device), torch.get_num_threads(), DEFAULT_MEMORY_MB)

    def work() -> np.ndarray:
        with tempfile.TemporaryDirectory() as store:
            units = {spec.name: spec for spec in specs}
            results = train_members(Job(units, compute, Store(Path(store)), datasets))
            return results[specs[-1].name].arrays["0"]

    return work
