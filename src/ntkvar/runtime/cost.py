"""What a piece of work would take.

`operations.py` counts a unit's arithmetic. `ntkvar estimate` sets that beside timed steps, and the
scheduler divides it by a rate that any hardware beats.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

# Well below what hardware reaches, since a job that overruns its time is killed.
FLOPS = {"cpu": 6e9, "gpu": 1.8e12}
SECONDS_PER_STEP = 0.002
START_UP_MINUTES = 10
START_UP_MB = 1200


class Demand(NamedTuple):
    """The most that a unit asks of a machine, were all training to reach its cap on steps."""

    operations: float = 0.0
    seconds: float = 0.0
    """For all that operations do not show, such as launching each step."""
    memory: float = 0.0
    """Bytes of data and weights."""
    budgets: int = 2
    """How many times it holds the working memory."""


def uncounted(*unit_and_sources: Any) -> Demand:
    """Return a generous demand for a unit whose work nothing counts."""
    return Demand(seconds=20 * 60)


def job_limits(demands: list[Demand], on_gpu: bool, working_mb: int) -> tuple[int, int]:
    """Return the megabytes and the minutes to ask a scheduler for."""
    rate = FLOPS["gpu" if on_gpu else "cpu"]
    seconds = sum(demand.seconds + demand.operations / rate for demand in demands)
    megabytes = max(demand.memory / 2**20 + demand.budgets * working_mb for demand in demands)
    return START_UP_MB + math.ceil(megabytes), START_UP_MINUTES + math.ceil(seconds / 60)


@dataclass(frozen=True)
class Cost:
    """Time, peak memory and arithmetic, with how far they can be trusted."""

    seconds: float = 0.0
    memory: float = 0.0
    """Bytes at the peak."""
    bound: bool = False
    """Whether a cap on steps stands for their unknown number."""
    stretch: float = 1.0
    """How many times larger the real problem is than the largest that was timed."""
    operations: float = 0.0
    steps: frozenset[int] = frozenset()
    """The steps that each kind of member which stops at a loss is taken to need."""

    def times(self, count: float) -> "Cost":
        """Return the cost of doing the work `count` times in turn."""
        return replace(self, seconds=count * self.seconds, operations=count * self.operations)

    def holding(self, held: "Cost") -> "Cost":
        """Return the cost of the work after `held`, whose memory stays in use."""
        return replace(in_turn([held, self]), memory=held.memory + self.memory)


def in_turn(costs: Iterable[Cost]) -> Cost:
    """Return the cost of doing one piece after another."""
    pieces = [Cost(), *costs]
    return Cost(
        sum(piece.seconds for piece in pieces),
        max(piece.memory for piece in pieces),
        any(piece.bound for piece in pieces),
        max(piece.stretch for piece in pieces),
        sum(piece.operations for piece in pieces),
        frozenset().union(*(piece.steps for piece in pieces)),
    )
