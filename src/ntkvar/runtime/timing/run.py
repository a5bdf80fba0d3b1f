"""The cost of each job of a config's experiments."""

import pkgutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from threadpoolctl import threadpool_limits

from ntkvar.config.training import Training
from ntkvar.devices import repeatable, resolve_device
from ntkvar.errors import NtkvarError
from ntkvar.runtime.config import Config
from ntkvar.runtime.cost import Cost
from ntkvar.runtime.device import Compute, tune_process
from ntkvar.runtime.timing.data import LocalData
from ntkvar.runtime.timing.memory import in_use
from ntkvar.runtime.timing.meter import Meter
from ntkvar.training.members import MemberTrainer


@contextmanager
def as_in_a_job(config: Config) -> Iterator[Compute]:
    """Set this process up as a numerical job's, on a GPU only if there is one."""
    run, memory_mb = config.run, config.compute["memory_mb"]
    compute = Compute(run.seed, resolve_device(run.device), run.threads, memory_mb)
    tune_process(compute.threads)
    sys.path.append(str(Path.cwd()))  # for a user's own `module:function`
    with threadpool_limits(compute.threads), repeatable(compute.device):
        yield compute


def start_up(meter: Meter) -> Cost:
    """Return what a job costs before its work, and load here what torch loads on first use."""
    x = torch.eye(2)
    trainer = MemberTrainer(lambda: torch.nn.Linear(2, 2), x, x, device=meter.compute.device)

    def first_steps() -> None:
        for regime in ("gd", "lin"):
            trainer.train("plain", regime, 0, Training(epochs=1)).predict(trainer.x)

    # This process has loaded what a job loads, and done little else.
    seconds = time.time() - psutil.Process().create_time() + meter.seconds(first_steps)
    return Cost(seconds, in_use(meter.compute.device))


def estimate(
    config: Config, names: Sequence[str], data: LocalData, meter: Meter, start: Cost
) -> dict[str, list[Cost]]:
    """Return the cost of each numerical job of each experiment that has any."""
    jobs = {}
    for name in names:
        try:
            jobs[name] = [job.holding(start) for job in _jobs(config, name, data, meter)]
        except NtkvarError as error:
            raise type(error)(f"{name}: {error}") from error
    return jobs


def _jobs(config: Config, name: str, data: LocalData, meter: Meter) -> Iterator[Cost]:
    for experiment in config.experiments[name].dependencies(name, config):
        if experiment.timer:
            yield from pkgutil.resolve_name(experiment.timer)(experiment, data, meter)
