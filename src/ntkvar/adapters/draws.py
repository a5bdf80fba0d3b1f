"""Seeded draws of a network: their copies, frozen parts and BatchNorm statistics."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ntkvar.adapters.calling import (
    HALF_PRECISION,
    bare_outputs,
    naming_failure,
    plain_autograd,
    trainable,
)
from ntkvar.adapters.copies import deep_copy, refers_to_itself, without_shared
from ntkvar.adapters.factory import ModelFactory, call_factory
from ntkvar.adapters.inputs import Inputs
from ntkvar.errors import InputError
from ntkvar.seeds import derive_seed

CALIBRATION_POINTS = 1024
CALIBRATION_BATCH = 256

_ORIGIN = "_ntkvar_origin"
# The draws that only their factory can copy.
_FACTORIES: WeakKeyDictionary[nn.Module, ModelFactory] = WeakKeyDictionary()


@dataclass(frozen=True)
class Origin:
    """How a draw was made."""

    seed: int
    in_eval: tuple[str, ...]
    """The names of the frozen modules that never leave evaluation mode."""
    keeps_half: bool


def draw_model(
    make_model: ModelFactory, seed: int, *names: str | int, keeps_half: bool = False
) -> nn.Module:
    """Return the network of the named random stream, in evaluation mode."""
    return build_model(make_model, derive_seed(seed, "weights", *names), keeps_half)


def build_model(make_model: ModelFactory, seed: int, keeps_half: bool = False) -> nn.Module:
    """Return what the factory makes under `seed`, in evaluation mode.

    A factory may hand out layers that its owner keeps, such as a backbone. The result has none.
    Unless `keeps_half`, a model that trains 16-bit weights gets 32: small steps would be lost.
    """
    with plain_autograd():
        made = call_factory(make_model, seed)
        origin = Origin(seed, always_in_eval(made), keeps_half)
        if refers_to_itself(made):
            model = without_shared(made, call_factory(make_model, seed))
            _FACTORIES[model] = make_model
        else:
            model = deep_copy(made)
        if not keeps_half and any(p.dtype in HALF_PRECISION for p in trainable(model).values()):
            model.float()
    vars(model)[_ORIGIN] = origin
    return model.eval()


def origin_of(model: nn.Module) -> Origin:
    """Return how a draw, or the draw behind a copy, was made."""
    origin: Origin = vars(model)[_ORIGIN]
    return origin


def _modules_in_eval(model: nn.Module) -> list[nn.Module]:
    """Return the modules of a draw that never leave evaluation mode."""
    return [model.get_submodule(name) for name in origin_of(model).in_eval]


def set_mode(model: nn.Module, training: bool) -> nn.Module:
    """Do as `model.train(training)`, but leave a draw's frozen parts in evaluation mode."""
    model.train(training)
    for module in _modules_in_eval(model):
        module.training = False
    return model


def copy_of(model: nn.Module, shared: Iterable[Tensor] = ()) -> nn.Module:
    """Return a copy of a draw, which may use the tensors in `shared` in place of its own."""
    origin = origin_of(model)
    if model in _FACTORIES:
        copied = build_model(_FACTORIES[model], origin.seed, origin.keeps_half)
        copied.to(next(model.parameters()).device).load_state_dict(model.state_dict())
    else:
        copied = deep_copy(model, shared)
        vars(copied)[_ORIGIN] = origin
        for layer in copied.modules():
            if isinstance(layer, nn.RNNBase):
                layer.flatten_parameters()  # cuDNN wants them in one block, as the original's are
    return copied


def training_copy(model: nn.Module) -> nn.Module:
    """Return a copy of a draw to train. It shares the weights of the parts that never change."""
    kept = (p for module in _modules_in_eval(model) for p in module.parameters(recurse=False))
    return set_mode(copy_of(model, kept), True)


def moving_buffers(model: nn.Module) -> list[Tensor]:
    """Return the buffers of a draw that a forward pass in training may change."""
    fixed = set(_modules_in_eval(model))
    moving = (module for module in model.modules() if module not in fixed)
    buffers = (buffer for module in moving for buffer in module.buffers(recurse=False))
    return [buffer for buffer in dict.fromkeys(buffers) if buffer.layout == torch.strided]


def batch_norms(model: nn.Module) -> list[_BatchNorm]:
    """Return the layers whose training-mode output depends on the rest of the batch."""
    return [layer for layer in model.modules() if isinstance(layer, _BatchNorm)]


def require_running_statistics(model: nn.Module) -> None:
    """Refuse a BatchNorm that uses its batch even in evaluation mode."""
    if any(layer.running_mean is None for layer in batch_norms(model)):
        raise InputError(
            "A BatchNorm with track_running_stats=False makes each prediction depend on its "
            "batch. Let it track statistics, or use GroupNorm."
        )


def new_batch_norms(model: nn.Module) -> list[_BatchNorm]:
    """Return a draw's BatchNorms that have seen no data, and are going to."""
    require_running_statistics(model)
    fixed = set(_modules_in_eval(model))
    return [layer for layer in batch_norms(model) if not (layer in fixed or has_statistics(layer))]


def freeze_statistics(model: nn.Module, x: Inputs) -> nn.Module:
    """Set each new BatchNorm's statistics from up to 1,024 evenly spaced points of `x`.

    A new layer's own statistics, mean 0 and variance 1, would make the initial function unlike
    the one that training starts from. Layers that have already seen data keep theirs.
    """
    momenta = {layer: layer.momentum for layer in new_batch_norms(model)}
    if not momenta:
        return model
    for layer in momenta:
        layer.momentum = None  # a plain average over the batches
        layer.train()
    sample = x[:: math.ceil(len(x) / CALIBRATION_POINTS)]
    with torch.no_grad(), naming_failure(x):
        for batch in sample.tensor_split(math.ceil(len(sample) / CALIBRATION_BATCH)):
            bare_outputs(model, batch)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
        layer.eval()
    return model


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


def share_frozen(model: nn.Module, held: nn.Module) -> nn.Module:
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
