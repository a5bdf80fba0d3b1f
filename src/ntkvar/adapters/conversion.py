"""Converting a user's arrays, tables and data sets into a model's inputs."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.utils.data import IterableDataset

from ntkvar.adapters.calling import count_outputs, evaluation_mode
from ntkvar.adapters.factory import seeded
from ntkvar.adapters.inputs import (
    Bundle,
    Inputs,
    as_tensor,
    bundle_of,
    point_shapes,
    require_resolution,
    tensors_of,
)
from ntkvar.adapters.loaders import is_loader, read_all, read_batches
from ntkvar.errors import InputError
from ntkvar.seeds import derive_seed

NEEDS_FIXED_INPUTS = (
    "The training set has a random transform, and a fit to convergence needs fixed inputs. Remove "
    "the transform, or train by steps, as with regime='sgd'."
)


@overload
def as_inputs(x: Tensor | ArrayLike, model: nn.Module, name: str = "x") -> Tensor: ...
@overload
def as_inputs(x: object, model: nn.Module, name: str = "x") -> Inputs: ...
def as_inputs(x: Any, model: nn.Module, name: str = "x") -> Inputs:
    """Return `x` on the model's device and in its dtype; indices and masks stay whole.

    `x` is an array, a dict or tuple of arrays, a data set or a DataLoader.
    """
    return _cast(_as_given(x, model, name), model)


def as_training_inputs(x: Any, model: nn.Module, name: str = "x") -> Inputs:
    """Return `as_inputs`, or refuse if the cast rounds away what tells the points apart."""
    given = _as_given(x, model, name)
    inputs = _cast(given, model)
    for before, after in zip(tensors_of(given), tensors_of(inputs), strict=True):
        require_resolution(before, after, name)
    return inputs


def stream(
    x: Any, model: nn.Module, name: str = "x", *, with_targets: bool = False
) -> Iterator[tuple[Inputs, Any]]:
    """Yield a data set's batches with their targets or None, and any other input as one batch."""
    if not is_loader(x):
        yield as_inputs(x, model, name), None
        return
    batches = read_batches(x, model, name, with_targets=with_targets)
    for number, (inputs, targets) in enumerate(batches):
        yield as_inputs(inputs, model, f"batch {number} of {name}"), targets


def _as_given(x: Any, model: nn.Module, name: str) -> Inputs:
    if is_loader(x):
        x = read_all(x, model, name, with_targets=False)[0]
    if isinstance(x, Bundle):
        return x
    if isinstance(x, Mapping):
        return bundle_of(x, model, name)
    if isinstance(x, tuple) and x and all(hasattr(part, "__array__") for part in x):
        alike = len({part.shape for part in x}) == 1
        if not alike or x[0].ndim:
            bundle = bundle_of(x, model, name)
            # Otherwise it is a tuple of points, as `zip(*pairs)` gives.
            if not alike or _takes(model, _cast(bundle, model)):
                return bundle
    return as_tensor(x, name)


def _cast(x: Inputs, model: nn.Module) -> Inputs:
    weights = chain((p for p in model.parameters() if p.requires_grad), model.parameters())
    like = next((p for p in weights if p.is_floating_point()), torch.empty(0))
    if isinstance(x, Bundle):
        tensors = [t.to(like) if t.is_floating_point() else t.to(like.device) for t in x.tensors]
        return Bundle(tensors, x.call)
    first = next(layer for layer in model.modules() if type(layer) is not nn.Sequential)
    if x.ndim == 1 and isinstance(first, nn.Linear) and first.in_features == 1:
        x = x[:, None]  # It would take the whole batch for one point.
    is_index = not x.is_floating_point() and any(
        isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in model.modules()
    )
    return x.to(like.device, torch.long if is_index else like.dtype)


def _takes(model: nn.Module, x: Inputs) -> bool:
    try:
        with evaluation_mode(model):
            count_outputs(model, x)
    except InputError:
        return False
    return True


class Examples(NamedTuple):
    """A training set in memory."""

    x: Inputs
    y: Any
    """The targets that a data set's items hold, or None."""
    redraw: Callable[[int], Inputs] | None = None
    """If the set has a random transform: from a seed to another draw of all inputs."""


def read_examples(
    source: Any, model: nn.Module, seed: int, name: str = "x", *, with_targets: bool = False
) -> Examples:
    """Read arrays, a data set or a DataLoader. With `with_targets`, its items must hold those."""
    if not is_loader(source):
        if with_targets:
            raise InputError(f"The targets are missing, and {name} is no Dataset or DataLoader.")
        return Examples(as_training_inputs(source, model, name), None)

    def read(seed: int) -> Examples:
        with seeded(seed):
            x, y = read_all(source, model, name, with_targets)
        return Examples(as_training_inputs(x, model, name), y)

    first = read(derive_seed(seed, "transform"))
    if isinstance(getattr(source, "dataset", source), IterableDataset):
        return first  # A stream may not come twice, or not in the same order.
    second = read(derive_seed(seed, "transform", "again"))
    if point_shapes(first.x) != point_shapes(second.x) or _differ(first.y, second.y):
        raise InputError(
            f"The targets or the shapes of {name} change at each reading, as under mixup. Only the "
            "inputs' values may be random. Otherwise, train make_member in a loop of your own."
        )
    if all(map(torch.equal, tensors_of(first.x), tensors_of(second.x))):
        return first
    return first._replace(redraw=lambda seed: read(seed).x)


def _differ(first: Any, second: Any) -> bool:
    if not isinstance(first, Tensor):
        first, second = np.asarray(first), np.asarray(second)
    # A NaN differs from itself, and gets an error of its own later.
    return first.shape != second.shape or bool(((first != second) & (first == first)).any())
