"""Timing work at growing sizes, for as long as that stays cheap."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

from ntkvar.runtime.cost import Cost
from ntkvar.runtime.device import Compute
from ntkvar.runtime.timing.growth import extend
from ntkvar.runtime.timing.memory import peak_memory, probe_limit

# No larger size is tried once one has taken this long.
SECONDS_A_SIZE = {"cpu": 2.5, "cuda": 0.3}
# Repeated work is timed for about this long.
SECONDS_A_COUNT = {"cpu": 0.15, "cuda": 0.05}
# Linearised fits are not padded, so a block's first members show the cost of the rest.
FITS_TIMED = {"cpu": 2, "cuda": 1}

# Fewer points leave a GPU idle, so their times say nothing of a larger size.
LEAST_GPU_POINTS = 1000

Readings = dict[str, float]


@dataclass
class Ladder:
    """Named readings at each size that was run, `memory` among them."""

    rungs: dict[int, Readings] = field(default_factory=dict)

    @property
    def top(self) -> int:
        """The largest size that was run."""
        return max(self.rungs)

    def at(self, name: str, size: float, degree: int = 1) -> float:
        """Return a reading at any size, given that it grows at most as this power of the size."""
        return extend({at: readings[name] for at, readings in self.rungs.items()}, size, degree)


class Meter:
    """Measures work on the device of `compute`."""

    def __init__(self, compute: Compute, clock: Callable[[], float] = time.perf_counter) -> None:
        self.compute, self._clock = compute, clock
        kind = compute.device.type
        self.on_gpu, self.fits_timed = kind == "cuda", FITS_TIMED[kind]
        self.seconds_a_size, self.seconds_a_count = SECONDS_A_SIZE[kind], SECONDS_A_COUNT[kind]

    def now(self) -> float:
        """Return the time, once the device has done all that it was given."""
        if self.on_gpu:
            torch.cuda.synchronize(self.compute.device)
        return self._clock()

    def seconds(self, work: Callable[[], object]) -> float:
        """Return how long `work` takes."""
        start = self.now()
        work()
        return self.now() - start

    def cost(self, estimate: Callable[[], float]) -> Cost:
        """Return the seconds that `estimate` gives, with the memory that it takes."""
        with peak_memory(self.compute.device) as peak:
            return Cost(estimate(), peak())

    def repeated(self, work: Callable[[int], object], count: int, first: int = 1) -> float:
        """Return the seconds of `work(count)`, which are linear in the count, from small ones."""
        timed: dict[int, float] = {}
        at = min(first, count)
        while True:
            start = self.now()
            work(at)
            timed[at] = seconds = self.now() - start
            # The slope shows only once the repeated part outweighs the fixed one.
            clear = seconds >= 2 * min(timed.values())
            enough = self.seconds_a_count if clear else 2 * self.seconds_a_size
            if at == count or seconds >= enough:
                return extend(timed, count)
            at = min(count, 4 * at)

    def sizes(self, points: int, least: int = 3) -> list[int]:
        """Return the numbers of points to time on the way to `points`."""
        return halvings(points, LEAST_GPU_POINTS if self.on_gpu else least)

    def climb(
        self,
        probe: Callable[[int], Readings],
        sizes: Sequence[int],
        patience: float = 1.0,
        least: int = 2,
    ) -> Ladder:
        """Run `probe` at the ascending `sizes`, until the next would be too large, or too slow
        and `least` have been run."""
        ladder, limit = Ladder(), probe_limit(self.compute.device)
        # One watch for all sizes: memory that is given back in between is slow to touch again.
        with peak_memory(self.compute.device) as peak:
            for size in sizes:
                if len(ladder.rungs) > 1 and ladder.at("memory", size, 2) > limit:
                    break
                start = self.now()
                ladder.rungs[size] = probe(size) | {"memory": peak()}
                is_slow = self.now() - start > patience * self.seconds_a_size
                if is_slow and len(ladder.rungs) >= least:
                    break
        return ladder


def halvings(size: int, least: int = 3) -> list[int]:
    """Return ascending sizes that double up to `size`, none below `least` unless `size` is."""
    half = math.ceil(size / 2)
    return [*halvings(half, least), size] if half >= least else [size]
