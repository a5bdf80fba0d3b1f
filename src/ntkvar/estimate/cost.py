"""What a piece of work would take."""

from collections.abc import Iterable
from dataclasses import dataclass, replace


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
