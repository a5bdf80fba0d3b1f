"""A model's frozen parts: which stay in evaluation mode, and sharing them between draws."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def has_statistics(layer: nn.Module) -> bool:
    """Whether `layer` is a BatchNorm that has seen data."""
    if not isinstance(layer, _BatchNorm) or layer.running_mean is None:
        return False
    # Older checkpoints hold statistics, but no count of batches.
    return bool(layer.num_batches_tracked or layer.running_mean.any())


def always_in_eval(model: nn.Module) -> tuple[str, ...]:
    """Return the names of the modules that stay in evaluation mode while the model trains.

    They are the frozen ones that are in that mode now, and each pretrained BatchNorm of a frozen
    part. A library may hand over a whole model in evaluation mode. A layer without weights, such
    as a dropout, then counts only inside a frozen part.
    """
    kept: set[nn.Module] = set()
    for module in model.modules():
        parameters = list(module.parameters())
        if any(parameter.requires_grad for parameter in parameters):
            continue
        if parameters:
            kept.update(filter(has_statistics, module.modules()))
        if not module.training and (parameters or model.training):
            kept.update(layer for layer in module.modules() if not layer.training)
    return tuple(name for name, module in model.named_modules() if module in kept)


def hold_once(model: nn.Module, held: nn.Module) -> nn.Module:
    """Let `model` use each of `held`'s untrained tensors that equals its own.

    Neither may be trained afterwards, except through `training_copy`.
    """
    if not all(parameter.requires_grad for parameter in model.parameters()):
        others = {name: table[key] for name, table, key in _slots(held)}
        for name, table, key in _slots(model):
            if name in others and _are_equal(table[key], others[name]):
                table[key] = others[name]
    return model


def _slots(model: nn.Module) -> Iterator[tuple[str, Any, str]]:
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
