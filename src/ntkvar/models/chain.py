"""Networks that are a plain sequence of known layers, whose derivatives need no autograd."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from ntkvar.matmul import linear
from ntkvar.models.layers import WITH_DERIVATIVE, ChannelsLast
from ntkvar.models.parameterised import NormalLinear, Scale, ScaledConv2d

DENSE = (nn.Linear, NormalLinear)
_LINEAR_MAPS = (nn.Flatten, Scale, ChannelsLast)
_KNOWN = (*DENSE, ScaledConv2d, *_LINEAR_MAPS, *WITH_DERIVATIVE)


def is_chain(model: Any) -> bool:
    """Whether `model` only applies such layers in turn, and trains each weight in one place."""
    if type(model) is not nn.Sequential or any(map(is_altered, model.modules())):
        return False
    weighted = [layer for layer in model if isinstance(layer, nn.Linear | nn.Conv2d)]
    weights = [p for layer in weighted for p in (layer.weight, layer.bias) if p is not None]
    return (
        all(type(layer) in _KNOWN for layer in model)
        and list(map(id, weights)) == list(map(id, model.parameters()))
        and all(p.requires_grad for p in weights)
    )


def is_altered(module: nn.Module) -> bool:
    """Whether hooks, or a replaced `forward`, make a module other than its class says."""
    forward = module._forward_pre_hooks or module._forward_hooks or "forward" in vars(module)
    return bool(forward or module._backward_pre_hooks or module._backward_hooks)


def push_forward(
    chain: Any, x: Tensor, directions: Sequence[dict[str, Tensor]]
) -> tuple[Tensor, list[Tensor]]:
    """Return `f(x)`, and `J(x) direction` for each direction, from one forward pass."""
    steps: list[Callable[[Any, dict[str, Tensor]], Tensor | None]] = []
    step: Callable[..., Tensor | None]
    values = x
    for name, layer in chain._modules.items():
        if type(layer) in WITH_DERIVATIVE:
            values, derivative = WITH_DERIVATIVE[type(layer)](layer, values)
            step = partial(_through_map, derivative)
        elif type(layer) in _LINEAR_MAPS:
            values, step = layer(values), partial(_through_map, layer)
        else:
            step = partial(_through_weights, name, layer, values)
            is_dense = type(layer) in DENSE
            values = linear(values, layer.weight, layer.bias) if is_dense else layer(values)
        if directions:
            steps.append(step)
    tangents = []
    for direction in directions:
        tangent: Any = None
        for advance in steps:
            tangent = advance(tangent, direction)
        tangents.append(tangent.reshape(len(x), -1))
    return values.reshape(len(x), -1), tangents


def _through_map(apply: Callable, tangent: Tensor | None, direction: object) -> Tensor | None:
    return None if tangent is None else apply(tangent)


def _through_weights(
    name: str, layer: Any, inputs: Tensor, tangent: Tensor | None, direction: dict[str, Tensor]
) -> Tensor:
    def apply(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if isinstance(layer, ScaledConv2d):
            return layer._conv_forward(x, weight * layer.factor, bias)
        return linear(x, weight, bias)

    moved = apply(inputs, direction[f"{name}.weight"], direction.get(f"{name}.bias"))
    return moved if tangent is None else moved.add_(apply(tangent, layer.weight, None))
