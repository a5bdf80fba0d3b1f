"""From a user's labels or values to the matrix that the loss compares outputs with."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from ntkvar.adapters.inputs import as_tensor
from ntkvar.config.training import Training
from ntkvar.errors import InputError

SMALL_LOSS = 0.01


def as_targets(
    y: Tensor | ArrayLike, n_points: int, n_outputs: int, training: Training
) -> tuple[Tensor, np.ndarray | None]:
    """Return float64 `(points, outputs)` targets, and the classes if `y` holds labels.

    One value a point is a label if the model has several outputs, or if it is one of two values
    that are not floats. Anything else is a regression target, used as it is.
    """
    if isinstance(y, Tensor) and y.dtype == torch.bfloat16:
        y = y.float()  # NumPy has no such type
    values = y.detach().cpu().numpy() if isinstance(y, Tensor) else np.asarray(y)
    if values.shape[:1] != (n_points,):
        raise InputError(f"x has {n_points:,} points, but y has shape {values.shape}.")
    if values.dtype.kind == "O":
        values = _without_objects(values)
    if values.dtype.kind in "biuf":
        as_tensor(values, "y")
    values = values.reshape(n_points, -1)
    is_binary = values.dtype.kind != "f" and len(np.unique(values)) == 2
    if values.shape[1] == 1 and (n_outputs > 1 or is_binary):
        return _class_targets(values[:, 0], n_outputs, training)
    if values.shape[1] != n_outputs:
        raise InputError(f"y has {values.shape[1]} columns, but the model has {n_outputs} outputs.")
    targets = as_tensor(values, "y").double()
    if training.loss == "cross_entropy" and not _are_probabilities(targets):
        raise InputError("cross_entropy needs class labels, or a row of probabilities a point.")
    return targets, None


def mean_loss(predictions: Tensor, targets: Tensor, training: Training) -> Tensor:
    """Return the loss, averaged over points, and for `mse` over outputs too."""
    if training.loss == "mse":
        return functional.mse_loss(predictions, targets)
    return functional.cross_entropy(predictions, targets)


def default_stop_loss(targets: Tensor, are_labels: bool, training: Training) -> float:
    """Return a loss that is small in the targets' own units."""
    if training.loss != "mse":
        return SMALL_LOSS
    if are_labels:
        return SMALL_LOSS * training.target_scale**2
    return SMALL_LOSS * (float(targets.var(dim=0, correction=0).mean()) or 1.0)


def _class_targets(
    labels: np.ndarray, n_outputs: int, training: Training
) -> tuple[Tensor, np.ndarray]:
    if labels.dtype.kind == "f" and (labels != labels.round()).any():
        raise InputError(f"y holds one real number a point, but the model has {n_outputs} outputs.")
    classes, indices = np.unique(labels, return_inverse=True)
    if n_outputs == 1:
        if training.loss == "cross_entropy":
            raise InputError("cross_entropy needs an output for each class; the model has one.")
        return training.target_scale * (torch.from_numpy(indices).double()[:, None] - 0.5), classes
    if len(classes) != n_outputs:
        # Classes may be absent from a small training set, if the labels say which.
        if labels.dtype.kind not in "iuf" or classes[0] < 0 or classes[-1] >= n_outputs:
            raise InputError(
                f"y has {len(classes)} classes, from {classes[0]} to {classes[-1]}, "
                f"but the model has {n_outputs} outputs."
            )
        classes, indices = np.arange(n_outputs), labels.astype(np.int64)
    one_hot = functional.one_hot(torch.from_numpy(indices), n_outputs).double()
    if training.loss == "cross_entropy":
        return one_hot, classes
    return training.target_scale * (one_hot - 1 / n_outputs), classes


def _without_objects(values: np.ndarray) -> np.ndarray:
    """Give a pandas column's Python objects a type, without turning a gap into the label 'nan'."""
    for row, value in enumerate(values.reshape(len(values), -1)[:, 0]):
        if not isinstance(value, str | int | float | np.generic) or value != value:
            raise InputError(f"y has no value in row {row}.")
    return np.array(values.tolist())


def _are_probabilities(targets: Tensor) -> bool:
    sums_to_one = bool(((targets.sum(dim=1) - 1).abs() < 1e-4).all())
    return targets.shape[1] > 1 and sums_to_one and bool((targets >= 0).all())
