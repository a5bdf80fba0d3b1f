"""What jobs need, and what this machine or a Slurm site has. Nothing here imports torch."""

import os
import pkgutil
import subprocess
from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile
from typing import Any

import psutil

from ntkvar.config.data import DatasetSource
from ntkvar.errors import InputError
from ntkvar.layout import WORKFLOW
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

_CLUSTER_KEYS = {"cluster", "clusters", "slurm_cluster"}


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


def count_gpus() -> int:
    """Return how many CUDA devices a job would see."""
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    present = sum(line.startswith("GPU ") for line in listing.stdout.splitlines())
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return present
    # CUDA reads the list up to its first invalid entry, such as -1.
    named = takewhile(lambda name: name and not name.startswith("-"), visible.split(","))
    return min(present, len(list(named)))


def total_megabytes() -> int:
    """Return the machine's memory."""
    return int(psutil.virtual_memory().total // 2**20)


def status_command() -> str:
    """Return `sacct` where accounting answers, since only it sees other clusters; else `squeue`."""
    probe = ["sacct", "-X", "--noheader", "--format=JobIdRaw", "--name", "ntkvar-probe"]
    try:
        answered = subprocess.run(probe, capture_output=True, timeout=30).returncode == 0
    except subprocess.TimeoutExpired:  # A database that is busy is still there.
        answered = True
    except OSError:
        answered = False
    return "sacct" if answered else "squeue"


def watch_jobs_with(command: str | None, resources: Collection[str]) -> None:
    """Make sure that the status `command` sees the end of jobs that ask for these resources."""
    if command == "squeue" and (keys := _CLUSTER_KEYS.intersection(resources)):
        raise InputError(
            f"The resource `{min(keys)}` sends jobs to another cluster, where squeue would never "
            "see them end. Check that sacct works, and do not set slurm-status-command."
        )
    if command:
        wrappers = WORKFLOW / "profiles" / "slurm" / "bin"
        os.environ["PATH"] = f"{wrappers}{os.pathsep}{os.environ['PATH']}"
