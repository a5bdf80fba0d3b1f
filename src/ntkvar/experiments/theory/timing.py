"""The jobs of the theory's figures and table, and of a user's decomposition."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ntkvar.adapters.calling import as_inputs
from ntkvar.adapters.draws import draw_model
from ntkvar.data.task import Task
from ntkvar.experiments.theory.compute import factory_of, measure_single_point
from ntkvar.experiments.theory.demand import cell_operations
from ntkvar.experiments.theory.settings import (
    DECOMPOSITION,
    TRAINED_GAP,
    Cell,
    SinglePoint,
    Study,
    Sweep,
    cell_name,
)
from ntkvar.progress import logger
from ntkvar.runtime.contract import Step
from ntkvar.runtime.cost import Cost, in_turn
from ntkvar.runtime.timing.counting import count_operations, sizes_of
from ntkvar.runtime.timing.data import LocalData
from ntkvar.runtime.timing.members import Trial
from ntkvar.runtime.timing.meter import Meter, Readings
from ntkvar.runtime.timing.steps import Epochs, Forecast
from ntkvar.variance.kernel_change import kernel_change
from ntkvar.variance.sampling import Sampler

# A sweep has many curves, so each gets less time than a table's regime.
CURVE_PATIENCE = 0.5
KERNELS_TIMED = 3
# Networks narrower than the widest by more than this leave a GPU idle.
GPU_SPAN = 32


def study_jobs(study: Study, data: LocalData, meter: Meter) -> list[Cost]:
    """Return the cost of each job."""
    if isinstance(study, SinglePoint):
        return [_single_point(study, meter)]
    if isinstance(study, Sweep):
        costs = dict(_sweep(study, data, meter))
    else:
        cells = study.units().items()
        costs = {name: _by_points(c, data, meter) for name, c in cells if isinstance(c, Cell)}
    return [in_turn(costs[name] for name in job) for job in study.batches()]


def _single_point(study: SinglePoint, meter: Meter) -> Cost:
    def work(size: int) -> None:
        measure_single_point(study.plane.model_copy(update={"size": size}), None, meter.compute)

    plane = study.plane
    # A gradient of a network with two inputs takes about 16 operations for each unit.
    operations = 16 * plane.width * plane.size * plane.resolution**2
    return replace(meter.cost(lambda: meter.repeated(work, plane.size)), operations=operations)


def _sweep(study: Sweep, data: LocalData, meter: Meter) -> Iterator[tuple[str, Cost]]:
    for key, panel, curve in study.curves():
        logger.info("  %s, depth %d", key, curve.depth)
        task, reading = data.task(panel.data, meter)
        cells = {width: panel.cell(curve, width) for width in curve.widths}
        for width, cost in _curve(study.steps[0], cells, task, meter).items():
            yield cell_name(key, curve.depth, width), cost.holding(reading)


def _curve(step: Step, cells: dict[int, Cell], task: Task, meter: Meter) -> dict[int, Cost]:
    """Time the narrow networks of a curve, and extend their cost to the wide ones."""
    widest = cells[max(cells)]
    steps = Epochs(0)
    if step != DECOMPOSITION:
        forecast, points = Forecast(meter, task), len(task.x_train)
        steps = forecast.epochs(widest.model, widest.training, ["plain"], points)["plain"]

    def probe(width: int) -> Readings:
        return {"seconds": _cell_seconds(step, cells[width], task, steps.number, meter)}

    degree = 1 if widest.model.depth == 2 else 2
    widths = [width for width in cells if not meter.on_gpu or GPU_SPAN * width >= max(cells)]
    ladder = meter.climb(probe, widths, CURVE_PATIENCE, least=degree + 1)
    return {
        width: Cost(
            ladder.at("seconds", width, degree),
            ladder.at("memory", width, degree),
            steps.bound,
            max(steps.stretch, width / ladder.top),
            _cell_operations(step, cell, task, steps.number),
            steps.steps,
        )
        for width, cell in cells.items()
    }


def _by_points(cell: Cell, data: LocalData, meter: Meter) -> Cost:
    """Time a decomposition on a growing share of its training and test points."""
    task, reading = data.task(cell.data, meter)
    points = len(task.x_train)

    def probe(size: int) -> Readings:
        def kept(count: int) -> slice:
            return slice(math.ceil(count * size / points))

        part = replace(
            task,
            x_train=task.x_train[:size],
            y_train=task.y_train[:size],
            x_test=task.x_test[kept(len(task.x_test))],
            ood={name: x[kept(len(x))] for name, x in task.ood.items()},
        )
        return {"seconds": _kernel_seconds(cell, part, cell.size, meter)}

    ladder = meter.climb(probe, meter.sizes(points))
    seconds, memory = ladder.at("seconds", points, 3), ladder.at("memory", points, 2)
    operations = _cell_operations(DECOMPOSITION, cell, task, 0)
    return Cost(seconds, memory, stretch=points / ladder.top, operations=operations).holding(
        reading
    )


def _cell_seconds(step: Step, cell: Cell, task: Task, steps: int, meter: Meter) -> float:
    if step == DECOMPOSITION:
        return _kernel_seconds(cell, task, cell.size, meter)

    trial, points = Trial(meter, cell.model, task, cell.training), len(task.x_train)
    network = trial.probe(points, "gd", {"plain": [("plain", j) for j in range(cell.size)]}, steps)
    model = draw_model(factory_of(cell, task), 0).to(meter.compute.device)
    x = as_inputs(task.x_train, model)
    # A network of `trained_gap` has a linearised twin, which costs about as much as these kernels.
    kernels = meter.seconds(lambda: kernel_change(model, model, x, meter.compute.memory_mb))
    # `trained_gap` gives each network its own number of steps, and so a block to itself.
    blocks = cell.size if step == TRAINED_GAP else math.ceil(cell.size / network["places"])
    block = network["places"] * (network["plain start"] + steps * network["plain epoch"])
    seconds = network["trainer"] + blocks * block + cell.size * kernels
    if step == TRAINED_GAP:
        seconds += _kernel_seconds(cell, task, cell.kernels, meter)
    return seconds


def _kernel_seconds(cell: Cell, task: Task, kernels: int, meter: Meter) -> float:
    """Time the sampler apart from its kernels: it draws several networks of its own."""
    compute, start = meter.compute, meter.now()
    sampler = Sampler(
        factory_of(cell, task),
        task.x_train,
        np.concatenate([task.x_test, *task.ood.values()]),
        seed=compute.seed,
        device=compute.device,
        memory_mb=compute.memory_mb,
    )
    ready, few = meter.now() - start, min(kernels, KERNELS_TIMED)
    return ready + kernels / few * meter.seconds(
        lambda: sampler.decompose(task.y_train, few, cell.training)
    )


def _cell_operations(step: Step, cell: Cell, task: Task, steps: int) -> float:
    kernels = {DECOMPOSITION: cell.size, TRAINED_GAP: cell.kernels}.get(step, 0)
    networks = 0 if step == DECOMPOSITION else cell.size
    counts = count_operations(cell.model, task)
    return cell_operations(counts, sizes_of(task), kernels, networks, steps)
