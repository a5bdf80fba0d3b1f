"""`ntkvar estimate`: the jobs' operation counts at the measured rate of this machine.

A user's own data are read and their model is run once, for their true sizes.
"""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from ntkvar.adapters import calling, conversion
from ntkvar.adapters.factory import call_factory, model_factory
from ntkvar.config.data import Split
from ntkvar.config.training import ModelSettings
from ntkvar.data.prepare import prepare
from ntkvar.devices import resolve_device
from ntkvar.matmul import mm
from ntkvar.pipeline.resources import job_cost, kept_datasets
from ntkvar.runtime.config import Config
from ntkvar.runtime.contract import Job
from ntkvar.runtime.cost import NOMINAL_CPU_RATE, Cost, total
from ntkvar.runtime.sizes import Catalogue, Layer, SplitSize

HEADINGS = ("jobs", "device-hours", "longest job", "peak memory", "PFLOP", "steps to stop")
BOUND = "≤ counts the cap on steps, though training may stop sooner."
UNKNOWN = "? is unknown, and not in the total: its step has no `cost`."

aten = torch.ops.aten
# The place of the right-hand matrix among the arguments of each product.
RIGHT_OPERAND = {aten.mm: 1, aten.bmm: 1, aten.addmm: 2, aten.baddbmm: 2}
TRACED_POINTS = 2


class Estimate(NamedTuple):
    """One job on this machine."""

    cost: Cost
    seconds: float
    megabytes: float


def estimate_run(config: Config, names: Sequence[str], tflops: float | None = None) -> str:
    """Return the table of these experiments, under a line that gives the device and its rate."""
    on_gpu, rate = measure_rate(config.run.device)
    threads = 1 if on_gpu else config.run.threads
    catalogue = MeasuredCatalogue(config)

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
    notes = [BOUND] * any(job.cost.is_bound for job in known)
    notes += [UNKNOWN] * (len(known) < len(everything))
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


class MeasuredCatalogue(Catalogue):
    """Reads each of the user's data sets once, and runs each of their models once."""

    guesses = False

    def __init__(self, config: Config) -> None:
        super().__init__(kept_datasets(config))
        self._cache = config.cache
        self._splits: dict[tuple[str, Split], SplitSize] = {}
        self._layers: dict[str, tuple[Layer, ...]] = {}
        sys.path.append(str(Path.cwd()))  # as in a job, for a user's `module:function`

    def own_split(self, name: str, split: Split) -> SplitSize:
        if (name, split) not in self._splits:
            source = self.datasets[name]
            data = prepare(
                name, split, source, embedded=False, data_dir=None, cache_dir=self._cache
            )
            values = 0 if data.classes or data.targets is None else data.targets.shape[1]
            size = SplitSize(len(data.inputs), data.inputs.shape[1:], len(data.classes), values)
            self._splits[name, split] = size
        return self._splits[name, split]

    def own_layers(
        self, model: ModelSettings, shape: tuple[int, ...], outputs: int
    ) -> tuple[Layer, ...]:
        if (key := repr((model, shape))) not in self._layers:
            network = call_factory(model_factory(model, shape, outputs), seed=0)
            self._layers[key] = trace_layers(network, shape)
        return self._layers[key]


def trace_layers(model: nn.Module, shape: Sequence[int]) -> tuple[Layer, ...]:
    """Return each matrix product and convolution of a forward pass as a layer."""
    x = conversion.as_inputs(torch.zeros(TRACED_POINTS, *shape), model)
    # Fused layers would hide their products, and `differentiable` avoids them.
    with calling.evaluation_mode(model), calling.differentiable(model):
        outputs = calling.count_outputs(model, x)
        with torch.no_grad(), _Tracer() as tracer:
            calling.outputs(model, x)
    # The counts take the number of outputs from the last layer.
    ends_in_outputs = tracer.layers and tracer.layers[-1].units == outputs
    return (*tracer.layers, *([] if ends_in_outputs else [Layer(1, outputs)]))


class _Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.layers: list[Layer] = []

    def __torch_dispatch__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **kwargs or {})
        operator = getattr(func, "overloadpacket", None)
        if operator in RIGHT_OPERAND:
            self._add(args[RIGHT_OPERAND[operator]].shape[-2], result.shape[-1], result)
        elif operator is aten.convolution:
            self._add(args[1].numel() // result.shape[1], result.shape[1], result)
        return result

    def _add(self, fan_in: int, units: int, result: Tensor) -> None:
        self.layers.append(Layer(fan_in, units, max(1, result.numel() // units // TRACED_POINTS)))
