"""Copying a model, and putting one back as it was."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from ntkvar.errors import InputError


def state_of(model: nn.Module) -> Iterator[Tensor]:
    """Yield the parameters and buffers."""
    return chain(model.parameters(), model.buffers())


def deep_copy(model: nn.Module, shared: Iterable[Tensor] = ()) -> nn.Module:
    """Return a copy that has its own tensors, except those in `shared`."""
    return _copied(model, _memo(model) | {id(tensor): tensor for tensor in shared})


def refers_to_itself(model: nn.Module) -> bool:
    """Whether a deep copy may lose a link between the model's parts.

    It keeps a closure as it is, drops a parameter's hooks, cuts a view off from its weights, and
    leaves TorchScript's weights hanging on the original's.
    """
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        return True
    weights = {p.untyped_storage().data_ptr() for p in model.parameters() if p.requires_grad}
    for held in _held(model):
        function = held.func if isinstance(held, partial) else held
        if isinstance(function, FunctionType) and (function.__closure__ or function.__defaults__):
            return True
        is_dense = type(held) is Tensor and held.layout == torch.strided
        if is_dense and (not held.is_leaf or held.untyped_storage().data_ptr() in weights):
            return True
    return any(parameter._backward_hooks for parameter in model.parameters())


def without_shared(model: nn.Module, twin: nn.Module) -> nn.Module:
    """Return `model`, with copies in place of whatever it has in common with `twin`."""
    common, memo = {id(part) for part in chain(twin.modules(), state_of(twin))}, _memo(model)
    if id(model) in common:
        return _copied(model, memo)
    for module in [module for module in model.modules() if id(module) not in common]:
        tables: tuple[Any, ...] = module._modules, module._parameters, module._buffers
        for table in tables:
            for key, part in list(table.items()):
                if id(part) in common:
                    table[key] = _copied(part, memo)
    return model


@contextmanager
def attributes_kept(model: nn.Module) -> Iterator[None]:
    """Undo every change to the layers' attributes, and to the dicts and lists among them.

    Those include the tables of parameters and buffers, and whatever a layer caches.
    """
    saved: list[tuple[Any, Any]] = [
        (container, container.copy())
        for module in model.modules()
        for container in (vars(module), *vars(module).values())
        if type(container) in (dict, list)
    ]
    try:
        yield
    finally:
        for container, entries in saved:
            if isinstance(container, list):
                container[:] = entries
                continue
            for added in container.keys() - entries.keys():
                del container[added]
            container.update(entries)


class Snapshot:
    """A tensor as it was, to put it back bit for bit."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self._requires_grad = tensor, tensor.requires_grad
        self._memory, self._values = tensor.data, tensor.data.clone()

    def has_changed(self) -> bool:
        """Whether the tensor has other values, or has been frozen or unfrozen."""
        same = torch.equal(self._tensor.data, self._values)
        return not same or self._tensor.requires_grad != self._requires_grad

    def restore(self) -> None:
        """Undo those changes."""
        self._tensor.data = self._memory
        if self.has_changed():
            self._memory.copy_(self._values)
            self._tensor.requires_grad_(self._requires_grad)


def snapshots(tensors: Iterable[Tensor]) -> list[Snapshot]:
    """Return a snapshot of each dense tensor."""
    return [Snapshot(tensor) for tensor in tensors if tensor.layout == torch.strided]


@contextmanager
def preserved(model: nn.Module) -> Iterator[None]:
    """Undo what running the model does to its attributes, and to the values of its state."""
    saved = snapshots(state_of(model))
    try:
        with attributes_kept(model):
            yield
    finally:
        for snapshot in saved:
            snapshot.restore()


def overrides_train(model: nn.Module) -> bool:
    """Whether `train()` or `eval()` may do more than set each layer's `training`."""
    return any(
        getattr(getattr(module, name), "__func__", None) is not getattr(nn.Module, name)
        for module in model.modules()
        for name in ("train", "eval")
    )


def _held(model: nn.Module) -> Iterator[Any]:
    """Yield each layer's attributes, and the items of those that are containers."""
    for module in model.modules():
        for value in vars(module).values():
            if isinstance(value, dict):
                yield from value.values()
            else:
                yield from value if isinstance(value, list | tuple) else [value]


def _memo(model: nn.Module) -> dict[int, Any]:
    """Copy the tensors that `deepcopy` cannot: sparse ones, and those computed from weights."""
    attributes = (value for module in model.modules() for value in vars(module).values())
    return {
        id(value): value.detach().clone()
        for value in chain(attributes, model.buffers())
        if isinstance(value, Tensor) and (not value.is_leaf or value.layout != torch.strided)
    }


def _copied(part: Any, memo: dict[int, Any]) -> Any:
    try:
        return copy.deepcopy(part, memo)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"The model cannot be copied: {error}. Keep that object outside the module."
        ) from error
