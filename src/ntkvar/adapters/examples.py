"""Reading a training set, and reading it again for each epoch if it has a random transform."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import IterableDataset

from ntkvar.adapters.calling import as_training_inputs
from ntkvar.adapters.factory import seeded
from ntkvar.adapters.inputs import Inputs, point_shapes, tensors_of
from ntkvar.adapters.loaders import is_loader, read_all
from ntkvar.errors import InputError
from ntkvar.seeds import derive_seed

NEEDS_FIXED_INPUTS = (
    "The training set has a random transform, and a fit to convergence needs fixed inputs. Remove "
    "the transform, or train by steps, as with regime='sgd'."
)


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
