"""Training a first dense layer within the span of its inputs.

Each gradient of that layer is a combination of the training inputs `a`, so its weights stay at
`W_0 + αᵀ a`, and its outputs at `z_0 + (a aᵀ) α`. With few points, a step in `α` is the cheaper.
"""

from typing import Self

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import MEGABYTE, evaluation_mode, outputs
from ntkvar.adapters.check import is_plain
from ntkvar.adapters.inputs import Inputs
from ntkvar.config.training import Training
from ntkvar.kernels.layers import find_layers
from ntkvar.models.parameterised import Scale
from ntkvar.training.batches import Rows
from ntkvar.training.learners import Loss, spread

# The products cost the same at 2; the margin is for the update, which is larger in the span.
MAX_POINTS_PER_INPUT = 1.5


class SpanLearner:
    """A `Sequential` network that takes the steps of `NetworkLearner`, up to rounding."""

    def __init__(self, layer: nn.Linear, inputs: Tensor, rest: nn.Sequential) -> None:
        self._layer, self._inputs, self._rest = layer, inputs, rest
        self._trains_bias = layer.bias is not None and layer.bias.requires_grad
        self._gram = (inputs @ inputs.T).add_(int(self._trains_bias))
        self._start = layer(inputs).detach()
        self._alpha = torch.zeros_like(self._start)
        self.parameters = [self._alpha, *(p for p in rest.parameters() if p.requires_grad)]
        self.buffers = list(rest.buffers())

    @classmethod
    def of(cls, model: nn.Module, x: Inputs, training: Training, memory_mb: float) -> Self | None:
        """Return the learner, or None where it would be inexact or slower."""
        if training.precision == "bfloat16":  # in which α cancels too heavily
            return None
        if type(model) is not nn.Sequential or not is_plain(model) or not isinstance(x, Tensor):
            return None
        modules = list(model)
        first = next(i for i, m in enumerate(modules) if type(m) not in (nn.Flatten, Scale))
        layer = modules[first]
        if not isinstance(layer, nn.Linear):
            return None
        if not prefers_span(len(x), layer.in_features, x.itemsize, training, memory_mb):
            return None
        with evaluation_mode(model):
            is_exact = any(found.module is layer for found in find_layers(model, x))
        inputs = nn.Sequential(*modules[:first])(x)
        if not is_exact or inputs.ndim != 2:
            return None
        return cls(layer, inputs, nn.Sequential(*modules[first + 1 :]))

    def gradients(self, x: Inputs, rows: Rows, loss_of: Loss) -> tuple[Tensor, list[Tensor]]:
        values = torch.addmm(self._start[rows], self._gram[rows], self._alpha).requires_grad_()
        with torch.enable_grad():
            loss = loss_of(outputs(self._rest, values))
        wanted = [values, *self.parameters[1:]]
        slope, *others = torch.autograd.grad(loss, wanted, materialize_grads=True)
        return loss.detach(), [spread(slope, rows, self._alpha), *others]

    @torch.no_grad()
    def write_weights(self) -> None:
        """Put the result into the first layer, once, after training."""
        self._layer.weight.addmm_(self._alpha.T, self._inputs)
        if self._trains_bias:
            self._layer.bias.add_(self._alpha.sum(dim=0))


def prefers_span(
    points: int, inputs: int, itemsize: int, training: Training, memory_mb: float
) -> bool:
    """Whether steps in the span are exact, cheaper, and within the memory budget."""
    fits = points**2 * itemsize <= memory_mb * MEGABYTE
    return training.stays_in_span and points <= MAX_POINTS_PER_INPUT * inputs and fits
