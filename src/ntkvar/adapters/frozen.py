"""A model's frozen parts: they keep their mode, and draws that agree on them hold them once."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn


def is_frozen(module: nn.Module) -> bool:
    """Whether nothing in `module` is trained."""
    return not any(parameter.requires_grad for parameter in module.parameters())


def has_frozen_state(model: nn.Module) -> bool:
    """Whether any parameter is frozen."""
    return not all(parameter.requires_grad for parameter in model.parameters())


def resting_parts(model: nn.Module) -> tuple[str, ...]:
    """Return the names of the frozen modules that are in evaluation mode, to stay in it.

    A library may hand over a whole model in that mode. A layer without weights, such as a
    dropout, then counts only inside a frozen part.
    """
    resting: dict[nn.Module, str] = {}
    inside: set[nn.Module] = set()
    for name, module in model.named_modules():
        if module.training or not is_frozen(module):
            continue
        if model.training or module in inside or any(True for _ in module.parameters()):
            resting[module] = name
            inside.update(module.modules())
    return tuple(resting.values())


def hold_once(model: nn.Module, held: nn.Module) -> nn.Module:
    """Let `model` use each of `held`'s untrained tensors that equals its own.

    Neither may be trained afterwards, except through `training_copy`.
    """
    if has_frozen_state(model):
        others = {name: table[key] for name, table, key in slots(held)}
        for name, table, key in slots(model):
            if name in others and _are_equal(table[key], others[name]):
                table[key] = others[name]
    return model


def slots(model: nn.Module) -> Iterator[tuple[str, Any, str]]:
    """Yield the name of each parameter and buffer, the table that holds it, and its key there."""
    for prefix, module in model.named_modules():
        for table in (module._parameters, module._buffers):
            for key, tensor in list(table.items()):
                if tensor is not None:
                    yield f"{prefix}.{key}", table, key


def _are_equal(one: Tensor, other: Tensor) -> bool:
    if one.requires_grad or other.requires_grad or one.layout != torch.strided:
        return False
    alike = (one.dtype, one.device, one.layout) == (other.dtype, other.device, other.layout)
    return alike and (one is other or torch.equal(one, other))
