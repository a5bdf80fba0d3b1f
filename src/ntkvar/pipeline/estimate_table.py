"""The table of `ntkvar estimate`: the jobs' counts at the measured rate of this machine."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from ntkvar.devices import resolve_device
from ntkvar.matmul import mm
from ntkvar.pipeline.estimate import job_cost
from ntkvar.pipeline.inspector import Inspector
from ntkvar.runtime.config import Config
from ntkvar.runtime.contract import Job
from ntkvar.runtime.cost import NOMINAL_CPU_RATE, Cost, total

HEADINGS = ("jobs", "device-hours", "longest job", "peak memory", "PFLOP", "steps to stop")
BOUND = "≤ counts the cap on steps, though training may stop sooner."
UNKNOWN = "? is unknown, and not in the total: its step has no `cost`."


class Estimate(NamedTuple):
    """One job on this machine."""

    cost: Cost
    seconds: float
    megabytes: float


def estimate_run(config: Config, names: Sequence[str], tflops: float | None = None) -> str:
    """Return the table of these experiments, under a line that gives the device and its rate."""
    on_gpu, rate = measure_rate(config.run.device)
    threads = 1 if on_gpu else config.run.threads
    catalogue = Inspector(config)

    def estimate(job: Job) -> Estimate:
        cost = job_cost(job, config, on_gpu, catalogue)
        if job.step.gpu:
            return Estimate(cost, cost.seconds(threads * rate), cost.peak_mb(on_gpu))
        seconds = cost.seconds(NOMINAL_CPU_RATE if on_gpu else rate)
        return Estimate(cost, seconds, 0 if on_gpu else cost.peak_mb(on_gpu))

    # By the job's name, since two experiments may share a job.
    jobs = {
        name: {job.name: estimate(job) for job in config.experiments[name].jobs(name, config)}
        for name in names
    }
    device = "cuda" if on_gpu else f"cpu, {threads} thread(s) a job"
    heading = f"Scale {config.run.scale} on {device}, at {threads * rate / 1e9:,.0f} GFLOP/s"
    lines = [heading, "", as_text(jobs, tflops)]
    if config.compute["device"] == "cuda" and not on_gpu:
        lines.append("There is no GPU here, and this scale runs without one only with device=cpu.")
    return "\n".join(lines)


def measure_rate(device_name: str) -> tuple[bool, float]:
    """Return whether the device is a GPU, and its float32 operations a second.

    A CPU's are those of one thread in CPU time, which other programs hardly change.
    """
    device = resolve_device(device_name)
    on_gpu, threads = device.type == "cuda", torch.get_num_threads()
    # The best of several sizes, since a library may block one of them badly.
    sides = (4096, 8192) if on_gpu else (1024, 2048)
    clock, rates = time.perf_counter if on_gpu else time.thread_time, []
    torch.set_num_threads(1)
    for side in 3 * sides:
        matrix = torch.ones(side, side, device=device)
        start = clock()
        mm(matrix, matrix)[0, 0].item()  # reading a number waits for a GPU
        rates.append(2 * side**3 / (clock() - start))
    torch.set_num_threads(threads)
    return on_gpu, max(rates)


def as_text(jobs: Mapping[str, Mapping[str, Estimate]], tflops: float | None = None) -> str:
    """Return a line for each experiment, the total, and what their marks mean."""
    everything = {name: job for own in jobs.values() for name, job in own.items()}
    known = [job for job in everything.values() if not job.cost.is_unknown]
    rows = [
        ["experiment", *HEADINGS, f"hours at {tflops:g} TFLOP/s" if tflops else ""],
        *([name, *_cells(list(own.values()), tflops)] for name, own in jobs.items()),
        ["total", *_cells(known, tflops)],
    ]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]
    notes = [note for note in (BOUND, UNKNOWN) if any(note[0] in row[2] for row in rows)]
    return "\n".join([*map(str.rstrip, lines), "", *notes]).rstrip()


def _cells(jobs: Sequence[Estimate], tflops: float | None) -> list[str]:
    cost, seconds = total(job.cost for job in jobs), [job.seconds for job in jobs]
    if cost.is_unknown:
        return [f"{len(jobs):,}", "?", "?", "?", "?", "", ""]
    petaflop, steps = cost.operations / 1e15, sorted(cost.steps)
    return [
        f"{len(jobs):,}",
        "≤ " * cost.is_bound + _hours(sum(seconds)),
        _duration(max(seconds, default=0)),
        f"{max((job.megabytes for job in jobs), default=0) / 1024:,.1f} GB",
        f"{petaflop:,.0f}" if petaflop >= 100 else f"{petaflop:.3g}",
        " to ".join(f"{n:,}" for n in dict.fromkeys(steps[:1] + steps[-1:])),
        _hours(cost.operations / tflops / 1e12) if tflops else "",
    ]


def _hours(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.{0 if hours >= 100 else 1 if hours >= 1 else 3}f}"


def _duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} s"
