"""Running any module as a function from a batch of inputs to a `(points, outputs)` matrix."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ntkvar.adapters.copies import attributes_kept, overrides_train, snapshots, state_of
from ntkvar.adapters.inputs import (
    Bundle,
    Inputs,
    describe,
)
from ntkvar.errors import InputError, NtkvarError

MEGABYTE = 2**20
# Longer chunks are no faster, and their buffers fall out of the processor's cache.
MAX_CHUNK_POINTS = 2048
# What a backward or forward-mode pass holds at its peak, as a multiple of the saved activations.
WORKING_COPIES = 4
HALF_PRECISION = (torch.float16, torch.bfloat16)

Parameters = dict[str, Tensor]


def trainable(model: nn.Module) -> Parameters:
    """Return the parameters that training moves; frozen ones are no part of the kernel."""
    parameters: Parameters = {n: p for n, p in model.named_parameters() if p.requires_grad}
    if not parameters:
        raise InputError("The model has no trainable parameters.")
    if any(map(nn.parameter.is_lazy, parameters.values())):
        raise InputError("The model has lazy layers. Call it once on an input before returning it.")
    if any(parameter.is_complex() for parameter in parameters.values()):
        raise InputError("The model has complex parameters. Hold their two parts as real ones.")
    return parameters


def logits_of(result: Any) -> Tensor:
    """Return a model's result if it is a tensor, and else its `logits`."""
    if isinstance(result, Tensor):
        return result
    found = result.get("logits") if isinstance(result, Mapping) else getattr(result, "logits", None)
    if not isinstance(found, Tensor):
        raise InputError(
            f"The model must return one tensor, or something with `logits`, not "
            f"{type(result).__name__}."
        )
    return found


def outputs(model: nn.Module, x: Inputs, parameters: Mapping[str, Tensor] | None = None) -> Tensor:
    """Return the model's outputs as `(points, outputs)`, with `parameters` replacing its own.

    In evaluation mode the model keeps nothing: what it caches of its weights may lack a gradient.
    """
    if model.training and not parameters:
        return bare_outputs(model, x)
    with attributes_kept(model):
        if parameters:
            _substitute(model, parameters)
        return bare_outputs(model, x)


def bare_outputs(model: nn.Module, x: Inputs) -> Tensor:
    """Return `outputs` from a call that leaves in the model whatever it sets."""
    x = x.clone()  # a first layer may work in place
    torch.clear_autocast_cache()  # which may hold the weights from before an update
    result = logits_of(x.call(model, x.tensors) if isinstance(x, Bundle) else model(x))
    if result.dtype in HALF_PRECISION:
        result = result.float()
    return result.reshape(len(x), -1)


def _substitute(model: nn.Module, parameters: Mapping[str, Tensor]) -> None:
    """Put tensors in the place of the named parameters, wherever those are registered.

    `torch.func.functional_call` fails to put them back if a layer has two names.
    """
    new = {id(p): parameters[name] for name, p in model.named_parameters() if name in parameters}
    for module in model.modules():
        table: Any = module._parameters
        if isinstance(table, dict):
            table.update({key: new[id(p)] for key, p in table.items() if id(p) in new})


def gradients(
    values: Tensor | list[Tensor],
    parameters: list[Tensor],
    weights: Tensor | list[Tensor] | None = None,
    **options: bool,
) -> list[Tensor]:
    """Return autograd's gradients as dense tensors, with zeros for an unused parameter."""
    if isinstance(values, Tensor) and not values.requires_grad:
        return list(map(torch.zeros_like, parameters))
    found = torch.autograd.grad(values, parameters, weights, materialize_grads=True, **options)
    return [part.to_dense() if part.is_sparse else part for part in found]


def count_outputs(model: nn.Module, x: Inputs) -> int:
    """Return the number of outputs, or say that the model does not take such inputs."""
    with torch.no_grad(), naming_failure(x):
        return outputs(model, x[:1]).shape[1]


@contextmanager
def naming_failure(x: Inputs) -> Iterator[None]:
    """Turn whatever a model raises on `x` into an error that describes `x`."""
    try:
        yield
    except NtkvarError:
        raise
    except Exception as error:
        raise InputError(f"The model fails on inputs of {describe(x)}: {error}") from error


def activation_bytes(model: nn.Module, x: Inputs) -> int:
    """Return the bytes that a backward pass keeps for one point, or that frozen layers pass on."""
    sizes, passed_on = {}, [0]

    def note(tensor: Tensor) -> Tensor:
        if tensor.layout == torch.strided:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    def note_frozen(module: nn.Module, args: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.layout == torch.strided:
            passed_on.append(output.nbytes)

    with ExitStack() as stack:
        for module in model.modules():
            own = [p.requires_grad for p in module.parameters(recurse=False)]
            if own and not any(own) and not isinstance(module, torch.jit.ScriptModule):
                stack.enter_context(module.register_forward_hook(note_frozen))
        stack.enter_context(uncompiled())
        stack.enter_context(torch.autograd.graph.saved_tensors_hooks(note, lambda saved: saved))
        try:
            with torch.enable_grad():
                graph = outputs(model, x[:1])
        except RuntimeError:  # torch.func, inside a model, refuses such hooks
            return sum(parameter.nbytes for parameter in model.parameters())
    state = (t for t in state_of(model) if t.layout == torch.strided)
    weights = {tensor.untyped_storage().data_ptr() for tensor in state}
    kept = sum(size for address, size in sizes.items() if address not in weights)
    return graph.nbytes + max(kept, *passed_on)


def points_in_budget(model: nn.Module, x: Inputs, memory_mb: float) -> int:
    """Return how many points can be differentiated at once within `memory_mb`."""
    return max(1, int(memory_mb * MEGABYTE) // (WORKING_COPIES * activation_bytes(model, x)))


def chunk_points(model: nn.Module, x: Inputs, memory_mb: float) -> int:
    """Return how many points to pass through the model at a time."""
    return min(MAX_CHUNK_POINTS, points_in_budget(model, x, memory_mb))


def predict(model: nn.Module, x: Inputs, chunk: int) -> Tensor:
    """Return the outputs on `x`, `chunk` points at a time."""
    with torch.no_grad():
        return torch.cat([outputs(model, part) for part in x.split(chunk)])


@contextmanager
def evaluation_mode(model: nn.Module) -> Iterator[None]:
    """Call `eval()`, and afterwards undo all that it did, even to the weights."""
    modes = {layer: layer.training for layer in model.modules()}
    saved = snapshots(state_of(model)) if overrides_train(model) else []
    with attributes_kept(model):
        try:
            model.eval()
            saved = [snapshot for snapshot in saved if snapshot.has_changed()]
            yield
        finally:
            for snapshot in saved:
                snapshot.restore()
            for layer, mode in modes.items():  # TorchScript keeps it outside its attributes
                layer.training = mode


@contextmanager
def differentiable(model: nn.Module) -> Iterator[None]:
    """Avoid compiled code and fused kernels, which lack forward and second derivatives."""
    with ExitStack() as stack:
        stack.enter_context(uncompiled())
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        _unfuse_transformers(stack)
        if any(isinstance(layer, nn.RNNBase) for layer in model.modules()):
            for backend in (torch.backends.mkldnn, torch.backends.cudnn):
                stack.callback(setattr, backend, "enabled", backend.enabled)
                setattr(backend, "enabled", False)  # noqa: B010
        yield


@contextmanager
def uncompiled() -> Iterator[None]:
    """Run whatever `torch.compile` has wrapped as it was written."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:  # it takes seconds to import
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


@contextmanager
def plain_autograd() -> Iterator[None]:
    """Suspend the caller's `inference_mode` and `autocast`.

    A model's own autocast still holds, but without its cache, which hides a weight's second use.
    """
    with ExitStack() as stack:
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        _unfuse_transformers(stack)  # fused, a padded position has another output
        for device in ("cpu", "cuda"):
            stack.enter_context(torch.autocast(device, enabled=False, cache_enabled=False))
        yield


def _unfuse_transformers(stack: ExitStack) -> None:
    attention = torch.backends.mha
    stack.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
    attention.set_fastpath_enabled(False)
