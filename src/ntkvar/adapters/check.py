"""The check of a model before any work: it tries on a few points what the mathematics assumes."""

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules import module as every_module
from torch.overrides import TorchFunctionMode

from ntkvar.adapters.calling import (
    bare_outputs,
    differentiable,
    evaluation_mode,
    gradients,
    naming_failure,
    outputs,
    plain_autograd,
    trainable,
    uncompiled,
)
from ntkvar.adapters.copies import overrides_train, preserved, snapshots, state_of
from ntkvar.adapters.draws import batch_norms, require_running_statistics, set_mode
from ntkvar.adapters.factory import seeded
from ntkvar.adapters.inputs import Inputs, tensors_of
from ntkvar.errors import InputError

POINTS = 3
# For a model that draws random numbers, which may show only now and then, or never.
REPEATS = 32
# The relative change of a parameter without a gradient, which must leave the outputs as they are.
NUDGE = 0.01


def check_model(model: nn.Module, x: Inputs) -> None:
    """Refuse a model that is no fixed function of one input and of its own weights.

    The model is left as it was. A plain one holds by its construction, and is not run.
    """
    if is_plain(model):
        return
    require_running_statistics(model)
    with plain_autograd(), naming_failure(x):
        if any(tensor.is_inference() for tensor in state_of(model)):
            raise InputError("The model was built under inference_mode. Build it outside.")
        with _checking_mode(model, x.device):
            _require_weights_to_survive_eval(model)
            points = few_points(x)
            _require_own_graph(model, points)
            with torch.no_grad():
                _require_fixed_function(model, points)
            _require_gradients(model, points)


def check_training(model: nn.Module, x: Inputs) -> None:
    """Refuse a draw that has passed `check_model`, but lacks a gradient in training mode."""
    if is_plain(model):
        return
    with plain_autograd(), naming_failure(x), _checking_mode(model, x.device):
        set_mode(model, True)
        for layer in batch_norms(model):
            layer.training = False  # the statistics of so few points would magnify rounding
        points = few_points(x)
        _require_own_graph(model, points)
        _require_gradients(model, points)


@contextmanager
def _checking_mode(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Run the model in evaluation mode and with no weights at zero, and then put it back."""
    with preserved(model), differentiable(model), seeded(0, device):
        # A layer that starts at zero would hide all that lies before it.
        for parameter in trainable(model).values():
            if not parameter.any():
                parameter.data.uniform_(0, 0.1)
        with evaluation_mode(model):
            yield


def few_points(x: Inputs, count: int = POINTS) -> Inputs:
    """Return points from the whole length of `x`, which repeat if it has too few."""
    return x[[index * (len(x) - 1) // (count - 1) for index in range(count)]]


def rounding_of(model: nn.Module, x: Inputs) -> float:
    """Return the epsilon of the coarsest type in which the model computes."""
    with torch.no_grad(), uncompiled(), _Types() as seen:
        outputs(model, x[:2])
    return max(torch.finfo(dtype).eps for dtype in seen.floating)


class _Types(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.floating = {torch.float64}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.is_floating_point():
            self.floating.add(result.dtype)
        return result


def _require_weights_to_survive_eval(model: nn.Module) -> None:
    """A layer that merges an adapter into its weights has no gradient in that adapter."""
    if not overrides_train(model):
        return
    model.train()
    saved = {name: snapshots([parameter]) for name, parameter in model.named_parameters()}
    model.eval()
    for name, found in saved.items():
        if any(snapshot.has_changed() for snapshot in found):
            raise InputError(
                f"The model's eval() changes its parameter '{name}', as when it merges a low-rank "
                "adapter, which then has no gradient. Turn that off: in loralib, with "
                "merge_weights=False."
            )


def _require_own_graph(model: nn.Module, x: Inputs) -> None:
    own = trainable(model)
    with torch.enable_grad():
        values = outputs(model, x)
    nodes = list(graph_nodes(values))
    for leaf in (node.variable for node in nodes if hasattr(node, "variable")):
        if all(leaf is not parameter for parameter in own.values()):
            for name, parameter in own.items():
                if leaf.shape == parameter.shape and torch.equal(leaf.to(parameter), parameter):
                    raise InputError(
                        f"A copy of the model uses the original's '{name}', not its own: a "
                        "function in it refers to the original. Let `forward` reach each layer "
                        "through `self`, and build each trainable layer inside the factory."
                    )
    if any(node.name() == "CheckpointFunctionBackward" for node in nodes):
        raise InputError(
            "The model uses a reentrant checkpoint, which has no gradients for single "
            "parameters. Pass use_reentrant=False to it."
        )
    if not values.requires_grad:
        raise InputError(
            "The model's outputs have no gradient in its trainable parameters. Does `forward` "
            "detach them, or run under no_grad?"
        )


def _require_gradients(model: nn.Module, x: Inputs) -> None:
    """Refuse a trainable parameter that moves the outputs, although its gradient is zero."""
    parameters = trainable(model)

    def nudged(share: float, names: Iterable[str]) -> Tensor:
        """Each call draws the same nudges and the same dropout."""
        with preserved(model), torch.no_grad():
            with seeded(0, x.device):
                for values in (parameters[name].data for name in names):
                    values += share * values.abs().mean() * torch.randn_like(values)
            with seeded(0, x.device):
                # A model may cache its weights as its mode is set.
                if overrides_train(model) and not model.training:
                    model.train()
                    model.eval()
                return outputs(model, x)

    def move_outputs(names: list[str]) -> bool:
        repeatability, before = _repeatability(model, x), nudged(0, [])
        allowed = repeatability * before.abs().max()
        # In both directions, since a unit that is switched off may switch on in one.
        changes = (nudged(share, names) - before for share in (NUDGE, -NUDGE))
        return all(change.abs().max() > allowed for change in changes)

    with torch.enable_grad(), seeded(0, x.device):
        values = outputs(model, x)
        found = gradients(values, list(parameters.values()), torch.randn_like(values))
    idle = [name for name, gradient in zip(parameters, found, strict=True) if not gradient.any()]
    if idle and move_outputs(idle):
        name = next((name for name in idle if move_outputs([name])), idle[0])
        raise InputError(
            f"The trainable parameter '{name}' moves the model's outputs, but gets no gradient. "
            "Does `forward` detach it, or use it under no_grad or in a checkpoint that lacks "
            "use_reentrant=False? If it is not to be trained, set requires_grad_(False) on it."
        )


def graph_nodes(values: Tensor) -> Iterator[Any]:
    """Yield each node of the autograd graph behind `values`."""
    pending: list[Any] = [values.grad_fn] if values.grad_fn else []
    seen = set(pending)
    while pending:
        yield (node := pending.pop())
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                pending.append(earlier)


def _repeatability(model: nn.Module, x: Inputs) -> float:
    """Return how far two equal calls may differ, relative to the outputs."""
    # Sums in no fixed order, as a GPU takes them, may differ in their last digits.
    rounding = rounding_of(model, x)
    return 16 * (min(rounding, torch.finfo(torch.float32).eps) if x.is_cpu else rounding)


def _require_fixed_function(model: nn.Module, x: Inputs) -> None:
    before = random_state(x.device)
    together = bare_outputs(model, x)
    repeats = 1 if random_state(x.device) == before else REPEATS
    apart = torch.cat([bare_outputs(model, point) for point in x.split(1)])
    again = torch.stack([bare_outputs(model, x) for _ in range(repeats)])
    rounding, size = rounding_of(model, x), together.abs().max()
    if (again - together).abs().max() > _repeatability(model, x) * size:
        raise InputError(
            "The model is no fixed function of one input: in evaluation mode, it gives other "
            "outputs at each call. Let dropout and noise follow `self.training`, and keep no "
            "state between calls."
        )
    # Batches of other sizes round differently, which large inputs magnify.
    nudged = x.clone()
    for tensor in tensors_of(nudged):
        if tensor.is_floating_point():
            tensor.mul_(1 + 8 * torch.finfo(tensor.dtype).eps * torch.randn_like(tensor))
    allowed = rounding**0.5 * size + (outputs(model, nudged) - together).abs().max()
    if apart.shape != together.shape or (apart - together).abs().max() > allowed:
        raise InputError(
            "The model is no fixed function of one input: in evaluation mode, a point's outputs "
            "depend on the rest of its batch. Is a mean, a softmax or a recurrence taken along "
            "the first axis?"
        )


def random_state(device: torch.device) -> list[Any]:
    """Return a value that changes when a global generator is drawn from."""
    states = [torch.get_rng_state()]
    if device.type == "cuda":
        states.append(torch.cuda.get_rng_state(device))
    _, keys, *position = np.random.get_state()  # noqa: NPY002
    return [[s.numpy().tobytes() for s in states], random.getstate(), np.array(keys)[0], position]


# Each treats a batch's points apart in evaluation mode, and has every kind of derivative.
_KNOWN = {
    *(nn.Sequential, nn.Identity, nn.Flatten, nn.Linear, nn.Conv1d, nn.Conv2d),
    *(nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Softplus, nn.Tanh, nn.Sigmoid),
    *(nn.Dropout, nn.MaxPool2d, nn.AvgPool2d, nn.BatchNorm1d, nn.BatchNorm2d),
}
_OURS = "ntkvar.models."
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def is_plain(model: nn.Module) -> bool:
    """Whether the model is only common layers and ours, each used once, with no hook."""
    if any(getattr(every_module, f"_global{hooks}") for hooks in _HOOKS):
        return False
    parameters = [parameter for _, parameter in model.named_parameters(remove_duplicate=False)]
    if len(set(parameters)) < len(parameters) or any(p._backward_hooks for p in parameters):
        return False
    leading = takewhile(lambda module: not module._parameters, model.modules())
    if any(getattr(module, "inplace", False) for module in leading):
        return False  # it overwrites its inputs
    return all(map(_is_known, model.modules()))


def _is_known(module: nn.Module) -> bool:
    if type(module) not in _KNOWN and not type(module).__module__.startswith(_OURS):
        return False
    if vars(module).keys() & {"forward", "train", "eval"} or module._compiled_call_impl is not None:
        return False
    mixes_points = getattr(module, "start_dim", 1) < 1 or not getattr(
        module, "track_running_stats", True
    )
    return not mixes_points and not any(getattr(module, hooks) for hooks in _HOOKS)
