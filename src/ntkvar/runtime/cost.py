"""The cost model: what a job's arithmetic and memory come to in time and in a scheduler's limits.

Each kind of experiment counts its jobs with `operations.py`. One rate, that of a large float32
matrix product, turns the counts into time. `ntkvar estimate` measures it; the scheduler and the
page take a nominal one.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ntkvar.runtime.sizes import Catalogue

MEGABYTE = 2**20

# Float32 products of a recent CPU core, and of an A100, in operations a second.
NOMINAL_CPU_RATE, NOMINAL_GPU_RATE = 1e11, 2e13
# Of a process that has imported torch and used it.
START_UP_SECONDS, START_UP_MB = 6, 700

# A job that passes a limit is killed, so limits allow for slow hardware and for more steps.
TIME_MARGIN, LEAST_MINUTES = 6, 10
MEMORY_MARGIN = 1.5
# CUDA's libraries and buffers in the host's memory.
CUDA_MB = 3000
# The least that is reserved for work of unknown size.
UNKNOWN_MB, UNKNOWN_MINUTES = 4096, 30


@dataclass(frozen=True)
class Conditions:
    """What a job's cost depends on, beside its units."""

    catalogue: Catalogue
    """The sizes of models, and of the data sets that are not skipped."""
    memory_mb: int
    """The working memory, which decides among routes."""
    on_gpu: bool = False


@dataclass(frozen=True)
class Cost:
    """The counts of a piece of work. `a + b` does one after the other, and `n * a` repeats one."""

    operations: float = 0.0
    """Multiplications and additions in matrix products and convolutions."""
    work: float = 0.0
    """The float32 operations that take as long as those and the memory traffic together."""
    overhead: float = 0.0
    """Seconds that no faster device saves: calls from Python, and drawing weights on the host."""
    memory: float = 0.0
    """Bytes on the device at the peak."""
    host_memory: float = 0.0
    """Bytes that stay on the host, such as the data."""
    steps: frozenset[int] = field(default_factory=frozenset)
    """The steps that members which stop at a loss are taken to need."""
    is_bound: bool = False
    """Whether the cap on steps stands for their unknown number."""
    is_unknown: bool = False
    """Whether the size of the model or of the data is a guess."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.operations + other.operations,
            self.work + other.work,
            self.overhead + other.overhead,
            max(self.memory, other.memory),
            max(self.host_memory, other.host_memory),
            self.steps | other.steps,
            self.is_bound or other.is_bound,
            self.is_unknown or other.is_unknown,
        )

    def __rmul__(self, count: float) -> "Cost":
        scaled = count * self.operations, count * self.work, count * self.overhead
        return replace(self, operations=scaled[0], work=scaled[1], overhead=scaled[2])

    def holding(self, n_bytes: float) -> "Cost":
        """Return the cost of the same work while this much more memory is in use."""
        return replace(self, memory=self.memory + n_bytes)

    def seconds(self, rate: float) -> float:
        """Return the time on a device whose float32 products reach `rate` operations a second."""
        return self.overhead + self.work / rate

    def peak_mb(self, on_gpu: bool) -> float:
        """Return the peak of the tensors on a GPU, or of the whole process on a CPU."""
        if on_gpu:
            return self.memory / MEGABYTE
        return START_UP_MB + (self.memory + self.host_memory) / MEGABYTE


def total(costs: Iterable[Cost]) -> Cost:
    """Return the cost of doing one piece of work after another."""
    return sum(costs, Cost())


def limits(cost: Cost, conditions: Conditions) -> tuple[int, int]:
    """Return the host's megabytes and the minutes to ask a scheduler for."""
    if conditions.on_gpu:
        seconds, megabytes = cost.seconds(NOMINAL_GPU_RATE), CUDA_MB + cost.host_memory / MEGABYTE
    else:
        seconds, megabytes = cost.seconds(NOMINAL_CPU_RATE), cost.peak_mb(on_gpu=False)
    megabytes *= MEMORY_MARGIN
    minutes = LEAST_MINUTES + TIME_MARGIN * seconds / 60
    if cost.is_unknown:
        # A guessed size says nothing about memory, but the working memory bounds most of it.
        megabytes = UNKNOWN_MB + (CUDA_MB if conditions.on_gpu else 2 * conditions.memory_mb)
        minutes = max(minutes, UNKNOWN_MINUTES)
    return math.ceil(megabytes), math.ceil(minutes)
