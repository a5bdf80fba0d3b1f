"""The jobs of the PNC study."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ntkvar.config.training import ModelSettings, Training
from ntkvar.data.task import Task
from ntkvar.experiments.pnc import settings
from ntkvar.experiments.pnc.compute import measure_part
from ntkvar.pnc.synthetic import standardised_sines
from ntkvar.progress import logger
from ntkvar.runtime.cost import Cost, in_turn
from ntkvar.runtime.timing.members import Trial
from ntkvar.runtime.timing.meter import Meter
from ntkvar.runtime.timing.steps import Forecast


def pnc_jobs(study: settings.PncStudy, data: object, meter: Meter) -> list[Cost]:
    """Return the cost of each job."""
    costs: dict[str, Cost] = {}
    one_run: dict[int, Cost] = {}
    dimension = sorted(study.grid.dimensions)[len(study.grid.dimensions) // 2]
    for name, part in study.units().items():
        if not isinstance(part, settings.GridCell):
            logger.info("  %s", name)
            costs[name] = _part(part, meter)
            continue
        if part.points not in one_run:  # the dimension matters far less
            logger.info("  grid, n = %d", part.points)
            cell = part.model_copy(update={"dimension": dimension, "runs": (0, study.grid.runs)})
            is_trained = part.intervals.form == "trained"
            one_run[part.points] = (
                _trained_run(cell, meter)
                if is_trained
                else _part(cell, meter).times(1 / study.grid.runs)
            )
        costs[name] = one_run[part.points].times(len(range(*part.runs)))
    return [in_turn(costs[name] for name in job) for job in study.batches()]


def _part(part: settings.Part, meter: Meter) -> Cost:
    def run(**fewer: Any) -> None:
        measure_part(part.model_copy(update=fewer), None, meter.compute)

    def seconds() -> float:
        match part:
            case settings.Predictors():
                pairs = part.training_sets * part.networks
                return meter.repeated(lambda count: run(training_sets=1, networks=count), pairs)
            case settings.Draws():
                # A run trains a network for each `m` and two more, and draws the largest `m`.
                share = 3 / (len(part.mean_networks) + 2)
                one_m = [math.ceil(share * max(part.mean_networks))]
                runs = meter.repeated(lambda count: run(runs=count, mean_networks=one_m), part.runs)
                return runs / share
            case settings.Shapes():
                return meter.repeated(lambda count: run(runs=count), part.runs)
            case settings.GridCell():
                return meter.repeated(lambda count: run(runs=(0, count)), part.runs[1])
        return meter.seconds(run)

    return replace(meter.cost(seconds), operations=settings.part_operations(part))


def _trained_run(cell: settings.GridCell, meter: Meter) -> Cost:
    """Bound one run by the cap on steps. It trains too many networks to time them all."""
    options = cell.intervals
    data = standardised_sines(cell.points, cell.dimension, 1, meter.compute.seed)
    x, y = data.x.astype(np.float32), data.y.astype(np.float32)[:, None]
    task = Task(x, y, x[:1], y[:1], ood={}, classes=[], notes=[], stand_in=False)
    model = ModelSettings(architecture="mlp", width=options.width_per_point * cell.points)
    trial = Trial(meter, model, task, Training(epochs=options.max_steps))
    trainer, prices = trial.costs("gd", {"plain": [("plain", 0)]}, Forecast(meter, task))
    # For each of two ridges: a pair for each of three methods, a pair for each resample, a network
    # for each wild refit and one for them all, and the batches, which add up to one pair.
    networks = 2 * (6 + 2 * options.refits + options.refits + 1 + 2)
    price = prices["plain"]
    network = price.of(range(price.places)).times(1 / price.places)  # its blocks are not padded
    trainers = 2 * (3 + options.refits + 1)  # networks on the same inputs share one
    return replace(network.times(networks).holding(trainer.times(trainers)), bound=True)
