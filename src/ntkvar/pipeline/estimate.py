"""The cost of a config's jobs, for the scheduler, the page and `ntkvar estimate`."""

import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any

from ntkvar.config.data import DatasetSource
from ntkvar.runtime.config import PAPER_MEMORY_MB, Config
from ntkvar.runtime.contract import Job, Step
from ntkvar.runtime.cost import (
    NOMINAL_CPU_RATE,
    NOMINAL_GPU_RATE,
    START_UP_SECONDS,
    Conditions,
    Cost,
    limits,
)
from ntkvar.runtime.sizes import Catalogue


def job_cost(job: Job, config: Config, on_gpu: bool, catalogue: Catalogue | None = None) -> Cost:
    """Return the cost of one job, in a run that has GPUs or has none."""
    cost = _cost(job.step, job.units.values(), _conditions(job, config, on_gpu, catalogue))
    return Cost(overhead=START_UP_SECONDS) + cost


def job_limits(job: Job, config: Config, on_gpu: bool) -> tuple[int, int]:
    """Return the host's megabytes and the minutes that a job's first attempt asks for."""
    return limits(job_cost(job, config, on_gpu), _conditions(job, config, on_gpu))


def hours_of(
    step: Step, units: Iterable[Any], datasets: Mapping[str, DatasetSource]
) -> tuple[float, float] | None:
    """Return the hours of some units on the nominal CPU core and on the nominal GPU, if known.

    Nothing is timed, so the figures are the same on every machine.
    """
    units, catalogue = list(units), Catalogue(datasets)
    on_cpu = _cost(step, units, Conditions(catalogue, PAPER_MEMORY_MB))
    on_gpu = _cost(step, units, Conditions(catalogue, PAPER_MEMORY_MB, step.gpu))
    if on_cpu.is_unknown:
        return None
    gpu_rate = NOMINAL_GPU_RATE if step.gpu else NOMINAL_CPU_RATE
    return on_cpu.seconds(NOMINAL_CPU_RATE) / 3600, on_gpu.seconds(gpu_rate) / 3600


def kept_datasets(config: Config) -> dict[str, DatasetSource]:
    """Return the data sets that are not skipped."""
    return {name: s for name, s in config.datasets.items() if name not in config.run.skip}


def _conditions(
    job: Job, config: Config, on_gpu: bool, catalogue: Catalogue | None = None
) -> Conditions:
    catalogue = catalogue or Catalogue(kept_datasets(config))
    return Conditions(catalogue, config.compute["memory_mb"], on_gpu and job.step.gpu)


def _cost(step: Step, units: Iterable[Any], conditions: Conditions) -> Cost:
    if step.cost is None:
        return Cost(is_unknown=True)
    return pkgutil.resolve_name(step.cost)(list(units), conditions)
