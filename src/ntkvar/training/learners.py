"""What gradient descent can train: a network, or its linearisation in either of two forms."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import Parameters, gradients, outputs, trainable
from ntkvar.adapters.draws import moving_buffers
from ntkvar.adapters.inputs import Inputs
from ntkvar.kernels.jacobian import jacobian_product, transposed_product
from ntkvar.kernels.products import Linearisation
from ntkvar.training.batches import Rows

Loss = Callable[[Tensor], Tensor]


class Learner(Protocol):
    """A function whose parameters are trained."""

    parameters: list[Tensor]
    buffers: list[Tensor]
    """Whatever else training changes, for checkpoints."""

    def gradients(self, x: Inputs, rows: Rows, loss_of: Loss) -> tuple[Tensor, list[Tensor]]:
        """Return the loss of the outputs on `x`, the training points `rows`, and its gradients."""
        ...


class NetworkLearner:
    """A copy of a draw, trained in place."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.parameters = list(trainable(model).values())
        self.buffers = moving_buffers(model)

    def gradients(self, x: Inputs, rows: Rows, loss_of: Loss) -> tuple[Tensor, list[Tensor]]:
        with torch.enable_grad():
            loss = loss_of(outputs(self.model, x))
        return loss.detach(), gradients(loss, self.parameters)


class TangentLearner:
    """`J(x)(θ − θ_start)`, with the weights `θ` as its parameters."""

    def __init__(self, model: nn.Module) -> None:
        self._model, self._start = model, trainable(model)
        self.parameters = [p.detach().clone() for p in self._start.values()]
        self.buffers: list[Tensor] = []

    def direction(self) -> Parameters:
        """Return `θ − θ_start`."""
        pairs = zip(self._start.items(), self.parameters, strict=True)
        return {name: now - start.detach() for (name, start), now in pairs}

    def gradients(self, x: Inputs, rows: Rows, loss_of: Loss) -> tuple[Tensor, list[Tensor]]:
        loss, slope = _with_slope(loss_of, jacobian_product(self._model, x, self.direction()))
        return loss, transposed_product(self._model, x, slope)


class KernelLearner:
    """The same function on fixed inputs, as `Θ α` with `θ − θ_start = Jᵀ α`.

    A step reads one batch's rows of the kernel in place of passing through the network twice.
    """

    def __init__(self, linearisation: Linearisation) -> None:
        self._linearisation = linearisation
        n_points = len(linearisation.x)
        self._kernel = linearisation.matrix.view(n_points, linearisation.n_outputs, -1)
        self._alpha = linearisation.like.new_zeros(n_points, linearisation.n_outputs)
        self.parameters = [self._alpha]
        self.buffers: list[Tensor] = []

    def direction(self) -> Parameters:
        """Return `θ − θ_start`."""
        return self._linearisation.pull_back(self._alpha.flatten())

    def gradients(self, x: Inputs, rows: Rows, loss_of: Loss) -> tuple[Tensor, list[Tensor]]:
        alpha = self._alpha.flatten()
        if isinstance(rows, Tensor) and rows.is_cpu:
            # Gathering the rows first would copy megabytes that are read only once.
            values = torch.stack([self._kernel[row].mv(alpha) for row in rows.tolist()])
        else:
            batch = self._kernel.index_select(0, rows) if isinstance(rows, Tensor) else self._kernel
            values = batch @ alpha
        loss, slope = _with_slope(loss_of, values)
        return loss, [spread(slope, rows, self._alpha)]


def spread(values: Tensor, rows: Rows, like: Tensor) -> Tensor:
    """Return a tensor with a row for each training point: `values` at `rows`, and else zero."""
    if isinstance(rows, slice):
        return values
    # No row repeats, so the result is deterministic without the sort that would ensure it.
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(0)
    try:
        return torch.zeros_like(like).index_put_((rows,), values)
    finally:
        torch.set_deterministic_debug_mode(mode)


def _with_slope(loss_of: Loss, values: Tensor) -> tuple[Tensor, Tensor]:
    with torch.enable_grad():
        loss = loss_of(values.requires_grad_())
    return loss.detach(), torch.autograd.grad(loss, values)[0]
