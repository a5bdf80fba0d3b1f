"""The multiplications and additions of each piece of work, which no device changes.

They are those of the plain method: products and convolutions only, with no credit for the span of
the inputs, and no charge for the padding of a block.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from ntkvar.config.architectures import ARCHITECTURES
from ntkvar.config.data import DatasetSource, DataSettings, Split
from ntkvar.config.training import CURVATURE_POINTS, ModelSettings, Regime, Training, Variant

# For a model or a data set of the user's, whose size only the job will learn.
UNKNOWN_FORWARD = 1e9
UNKNOWN_POINTS, UNKNOWN_SHAPE, UNKNOWN_OUTPUTS = 10_000, (3, 64, 64), 10
# A linearised fit takes from 70 to a few hundred products with its kernel.
PRODUCTS_A_FIT, MOST_LANCZOS_PRODUCTS = 100, 1000
# An exact solution is carried to the weights, tried on the network, and checked by its correction.
PASSES_A_SOLUTION = 3
# The default step size takes about this many with the kernel of a sample.
PRODUCTS_A_STEP_SIZE = 17
# The networks that a member evaluates beside the trained one.
FIXED_TERMS = {"plain": 0, "c": 1, "a": 2, "i": 3, "d": 2}


class Sizes(NamedTuple):
    """What the work on a task grows with."""

    points: int
    queries: int
    shape: tuple[int, ...]
    outputs: int

    @classmethod
    def rough(cls, data: DataSettings, sources: Mapping[str, DatasetSource]) -> Self:
        """Reckon them from the settings alone."""

        def count(name: str, split: Split) -> int:
            listed = (official := sources[name].official) and official.splits.get(split)
            return listed.count if listed else UNKNOWN_POINTS

        official = sources[data.train].official
        return cls(
            data.size or count(data.train, "train"),
            sum(data.eval_size or count(name, "test") for name in (data.train, *data.ood)),
            official.shape if official else UNKNOWN_SHAPE,
            len(data.classes or ()) or UNKNOWN_OUTPUTS,
        )

    @property
    def data_bytes(self) -> int:
        """The memory of the training points, with the copies that making them takes."""
        return 3 * 4 * self.points * math.prod(self.shape)


@dataclass(frozen=True)
class Operations:
    """What one model costs for each point."""

    outputs: int
    forward: float
    gradient: float
    """A forward and a backward pass."""
    kernel_entry: float

    @classmethod
    def rough(cls, model: ModelSettings, sizes: Sizes) -> Self:
        """Reckon them from the settings alone, for a scheduler that loads no torch."""
        count = (entry := ARCHITECTURES.get(model.architecture)) and entry.multiplications
        forward = 2 * count(model.width, model.depth, sizes.shape) if count else UNKNOWN_FORWARD
        kernel_entry = forward / math.prod(sizes.shape[1:])  # a filter's weights serve every pixel
        if model.architecture == "mlp":
            kernel_entry = 2 * model.width * model.depth
        return cls(sizes.outputs, forward, 3 * forward, kernel_entry)

    def kernel(self, points: int) -> float:
        """Return the operations of a symmetric kernel."""
        rows = points * self.outputs
        return rows * self.gradient + rows**2 / 2 * self.kernel_entry

    def trainer(self, training: Training, batch: int) -> float:
        """Return the operations of choosing the step size, which a trainer's members share."""
        if training.learning_rate or training.optimizer != "sgd" or training.converged:
            return 0
        passes = 2 * (self.gradient - self.forward)
        return PRODUCTS_A_STEP_SIZE * min(batch, CURVATURE_POINTS) * passes

    def step(self, variant: Variant, training: Training) -> float:
        """Return a network's operations for one point of a step."""
        return self.gradient + training.augment * FIXED_TERMS[variant] * self.forward

    def prediction(self, variant: Variant) -> float:
        """Return a member's operations for one point that it is evaluated on."""
        return (1 + FIXED_TERMS[variant]) * self.forward

    def member(
        self, variant: Variant, regime: Regime, training: Training, epochs: int, sizes: Sizes
    ) -> float:
        """Return the operations of training and evaluating a member. 0 epochs mean Lanczos."""
        points, queries = sizes.points, sizes.queries
        total = (points + queries) * self.prediction(variant)
        if training.converged or (variant == "i" and training.fit_initial == "converged"):
            total += self.kernel(points) + (points * self.outputs) ** 3 / 3
            total += PASSES_A_SOLUTION * points * self.gradient
        elif variant == "i":
            total += self._products(points, PRODUCTS_A_FIT)
        if "lin" not in regime or not training.is_least_squares:
            tangent = 2 * self.forward * ("lin" in regime)
            return total + epochs * points * (self.step(variant, training) + tangent)
        fit = 0 if training.converged else self._products(points, epochs or PRODUCTS_A_FIT)
        return total + fit + 2 * queries * self.forward

    def _products(self, points: int, count: int) -> float:
        """Return the cheaper of forming the kernel and of applying `J Jᵀ` each time."""
        stored = self.kernel(points) + count * 2 * (points * self.outputs) ** 2
        return min(stored, count * points * 2 * self.forward)
