"""The multiplications and additions of each piece of work, which no device changes.

They are those of the plain method: products and convolutions only, with no credit for the span of
the inputs, and no charge for the padding of a block.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ntkvar.config.training import ModelSettings, Regime, Training, Variant
from ntkvar.data.task import Task
from ntkvar.models.factory import model_factory
from ntkvar.training.members import CURVATURE_POINTS

# A linearised fit takes from 70 to a few hundred products with its kernel.
PRODUCTS_A_FIT = 100
# The default step size takes about this many with the kernel of a sample.
PRODUCTS_A_STEP_SIZE = 17
# The networks that a member evaluates beside the trained one.
FIXED_TERMS = {"plain": 0, "c": 1, "a": 2, "i": 3, "d": 2}


@dataclass(frozen=True)
class Operations:
    """What one model costs for each point."""

    outputs: int
    forward: float
    gradient: float
    """A forward and a backward pass."""
    kernel_entry: float

    @classmethod
    def of(cls, settings: ModelSettings, task: Task, loss: str = "mse") -> Self:
        """Count a pass of one point. A built-in network needs no weights for that."""
        shape, outputs = task.x_train.shape[1:], task.count_outputs(loss)
        with torch.device("cpu" if ":" in settings.architecture else "meta"):
            model = model_factory(settings, shape, outputs)().eval()
            x = torch.zeros(1, *shape, dtype=next(model.parameters()).dtype)
        with FlopCounterMode(display=False) as counter:
            total = model(x).sum()
            forward = counter.get_total_flops()
            total.backward()
        # A dense layer's share of the kernel is a product of two Gram matrices.
        dense = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
        grams = sum(layer.out_features + layer.in_features / outputs**2 for layer in dense)
        others = _count_weights(model) - sum(map(_count_weights, dense))
        # A model may have no product at all, and its counts are divided by.
        return cls(outputs, forward or 1, counter.get_total_flops() or 1, 2 * (grams + others))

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
        self, variant: Variant, regime: Regime, training: Training, epochs: int, task: Task
    ) -> float:
        """Return the operations of training and evaluating a member. 0 epochs mean Lanczos."""
        points, queries = len(task.x_train), len(task.x_test) + sum(map(len, task.ood.values()))
        total = (points + queries) * self.prediction(variant)
        if training.converged or (variant == "i" and training.fit_initial == "converged"):
            total += self.kernel(points) + (points * self.outputs) ** 3 / 3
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


def _count_weights(module: nn.Module) -> int:
    return sum(p.numel() for p in module.parameters() if p.requires_grad)
