"""Layers that the networks share: activations with explicit derivatives, and memory layout."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

aten = torch.ops.aten

Derivative = Callable[[Tensor], Tensor]
"""Multiplies by the activation's slope at each entry, which serves forwards and backwards."""


class Softplus(nn.Softplus):
    """torch's softplus, with a quicker formula on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        return _QuickSoftplus.apply(input, self.beta) if input.is_cpu else super().forward(input)


class _QuickSoftplus(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor, beta: float) -> Tensor:
        return _quick_softplus(z, beta)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, float], output: Tensor) -> None:
        z, ctx.beta = inputs
        ctx.save_for_backward(z)
        ctx.save_for_forward(z)

    @staticmethod
    def backward(ctx: Any, *tangents: Tensor) -> tuple[Tensor, None]:
        return _QuickSoftplus.jvp(ctx, *tangents), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return aten.softplus_backward(tangents[0], *ctx.saved_tensors, ctx.beta, 20)


def _quick_softplus(z: Tensor, beta: float) -> Tensor:
    # torch's own calls log1p, which takes a CPU several times as long as all of this.
    remainder = z.abs().mul_(beta).sigmoid_().log_()
    return z.clamp(min=0).sub_(remainder, alpha=1 / beta)


def _softplus(module: Any, z: Tensor) -> tuple[Tensor, Derivative]:
    is_ours = z.is_cpu and type(module) is Softplus
    values = _quick_softplus(z, module.beta) if is_ours else module(z)
    return values, lambda t: aten.softplus_backward(t, z, module.beta, module.threshold)


def _relu(module: Any, z: Tensor) -> tuple[Tensor, Derivative]:
    values = module(z)
    return values, lambda t: aten.threshold_backward(t, values, 0)


def _tanh(module: Any, z: Tensor) -> tuple[Tensor, Derivative]:
    values = module(z)
    return values, lambda t: aten.tanh_backward(t, values)


def _gelu(module: Any, z: Tensor) -> tuple[Tensor, Derivative]:
    return module(z), lambda t: aten.gelu_backward(t, z, approximate=module.approximate)


WITH_DERIVATIVE: dict[type, Callable[[Any, Tensor], tuple[Tensor, Derivative]]] = {
    Softplus: _softplus,
    nn.Softplus: _softplus,
    nn.ReLU: _relu,
    nn.Tanh: _tanh,
    nn.GELU: _gelu,
}


class ChannelsLast(nn.Module):
    """Change no value, but put each pixel's channels side by side.

    Later layers keep that order, which spares every convolution two reorderings.
    """

    def forward(self, x: Tensor) -> Tensor:
        # Not `contiguous(memory_format=...)`, which vmap lacks.
        return x.movedim(1, -1).contiguous().movedim(-1, 1)


def reorder_filters(model: nn.Module) -> None:
    """On a GPU, put the filters' channels last too, unless a user's layer might rely on `view`."""
    homes = (type(layer).__module__ for layer in model.modules())
    if all(home.startswith(("torch.nn.", "ntkvar.")) for home in homes):
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d) and layer.weight.is_cuda:
                layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
