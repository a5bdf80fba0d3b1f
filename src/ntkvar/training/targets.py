"""From a user's labels or values to the matrix that the loss compares outputs with."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from ntkvar.adapters.inputs import as_array, as_dense, as_tensor
from ntkvar.config.training import Training
from ntkvar.errors import InputError

# The default stopping loss, as a share of the best constant's. Labels are told apart long before
# their one-hot rows are interpolated, which would take a hundred times the steps.
STOP_SHARE, STOP_SHARE_OF_LABELS = 0.01, 0.1
# A fit must take this share off the best constant's loss, so that rounding does not decide.
LEAST_GAIN = 0.01
# float32 holds the members' variance up to a scale of 10^±this, and a shift of this many scales.
FLOAT32_DECADES, FLOAT32_SHIFT = 12, 1e3


@dataclass(frozen=True)
class TargetScaling:
    """What each column of real-valued targets is shifted, and then divided, by."""

    shift: list[float]
    scale: list[float]
    double: bool = True
    """Whether predictions are float64, and not of the model's type."""

    @classmethod
    def of(cls, targets: Tensor, double: bool = True) -> Self:
        """Take the mean and deviation of `(points, outputs)`. A constant column is not scaled.

        It is centred only if it would swamp standardised columns beside it. Predictions are float64
        if `double`, or if float32 would lose their variance.
        """
        least, most = targets.aminmax(dim=0)
        varies = least < most
        span = torch.where(varies, most - least, 1)  # so that no square overflows or vanishes
        scale = span * ((targets - least) / span).std(dim=0, correction=0)
        scale, mean = torch.where(varies, scale, 1), targets.mean(dim=0)
        shift = torch.where(varies | (varies.any() & (mean.abs() > 1)), mean, 0)
        is_extreme = (scale.log10().abs() > FLOAT32_DECADES) | (shift.abs() > FLOAT32_SHIFT * scale)
        return cls(shift.tolist(), scale.tolist(), double or bool(is_extreme.any()))

    def standardise(self, targets: Tensor) -> Tensor:
        """Return float64 `(..., outputs)` values in the units that are trained on."""
        targets = targets.double()
        return (targets - targets.new_tensor(self.shift)) / targets.new_tensor(self.scale)

    def restore(self, outputs: Tensor) -> Tensor:
        """Return `(..., outputs)` values in the targets' own units."""
        values = outputs.double()
        values = values * values.new_tensor(self.scale) + values.new_tensor(self.shift)
        return values if self.double else values.to(outputs.dtype)


@dataclass(frozen=True)
class Targets:
    """A training set's targets, as the loss sees them."""

    values: Tensor
    """Float64 `(points, outputs)`, standardised if there is a `scaling`."""
    classes: np.ndarray | None
    scaling: TargetScaling | None

    @classmethod
    def of(cls, y: Any, n_points: int, n_outputs: int, training: Training) -> Self:
        """Read `y` as `as_targets` does, and standardise a regression if `training` says so."""
        values, classes = as_targets(y, n_points, n_outputs, training)
        if classes is not None or training.loss != "mse" or not training.standardise_targets:
            return cls(values, classes, None)
        given = y if isinstance(y, Tensor) else np.asarray(y)
        is_single = "float" in str(given.dtype) and given.itemsize <= 4
        scaling = TargetScaling.of(values, double=not is_single)
        return cls(scaling.standardise(values), None, scaling)


def as_targets(
    y: Tensor | ArrayLike, n_points: int, n_outputs: int, training: Training
) -> tuple[Tensor, np.ndarray | None]:
    """Return float64 `(points, outputs)` targets, and the classes if `y` holds labels.

    One value a point is a label if the model has several outputs, or if it is one of two values
    that are not floats. Anything else is a regression target, in its own units.
    """
    values = _as_rows(y, n_points)
    is_binary = values.dtype.kind != "f" and len(np.unique(values)) == 2
    if values.shape[1] == 1 and (n_outputs > 1 or is_binary):
        return _class_targets(values[:, 0], n_outputs, training)
    return _real_targets(values, n_outputs, training), None


def held_out_targets(
    y: Any, n_points: int, n_outputs: int, classes: np.ndarray | None, training: Training
) -> Tensor:
    """Return a row of probabilities or of real values a point, for a model that has been fitted."""
    values = _as_rows(y, n_points)
    if values.shape[1] == 1 and (classes is not None or training.loss == "cross_entropy"):
        classes = np.arange(n_outputs) if classes is None else classes
        indices = torch.from_numpy(class_indices(values[:, 0], classes))
        return functional.one_hot(indices, len(classes)).double()
    if classes is not None:
        raise InputError(f"y has {values.shape[1]} columns, and should hold one label a point.")
    return _real_targets(values, n_outputs, training)


def class_indices(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's place in `classes`, or refuse one that is not there."""
    places = {label: place for place, label in enumerate(classes.tolist())}
    try:
        return np.array([places[label] for label in _as_text(labels).tolist()], np.int64)
    except KeyError as error:
        raise InputError(
            f"y has the label {error}, which is out of range: the ensemble has "
            f"{len(classes)} classes, from {classes[0]} to {classes[-1]}."
        ) from None


def mean_loss(predictions: Tensor, targets: Tensor, training: Training) -> Tensor:
    """Return the loss, averaged over points, and for `mse` over outputs too."""
    if training.loss == "mse":
        return functional.mse_loss(predictions, targets)
    return functional.cross_entropy(predictions, targets)


def default_stop_loss(targets: Tensor, are_labels: bool, training: Training) -> float:
    """Return a loss that leaves a small share of the way from the best constant to a perfect fit.

    Where a constant is perfect, as for a single point, the way starts at outputs of zero.
    """
    share = STOP_SHARE_OF_LABELS if are_labels and training.loss == "mse" else STOP_SHARE
    least = _least_loss(targets, training)
    is_constant = bool((targets == targets[0]).all())
    start = torch.zeros_like(targets) if is_constant else _best_constant(targets, training)
    return least + share * (float(mean_loss(start, targets, training)) - least or 1.0)


def is_underfit(outputs: Tensor, targets: Tensor, are_labels: bool, training: Training) -> bool:
    """Whether the best constant does as well as `outputs`; in regression, on any one column."""
    by_column = training.loss == "mse" and not are_labels
    width = 1 if by_column else targets.shape[1]
    for found, wanted in zip(outputs.split(width, 1), targets.split(width, 1), strict=True):
        if (wanted != wanted[0]).any():
            least = _least_loss(wanted, training)
            constant = mean_loss(_best_constant(wanted, training), wanted, training) - least
            if mean_loss(found, wanted, training) - least > (1 - LEAST_GAIN) * constant:
                return True
    return False


def class_probabilities(targets: Tensor, training: Training) -> Tensor:
    """Return a row of probabilities for each row of a classifier's targets."""
    if training.loss != "mse":
        return targets
    signed = targets if targets.shape[1] > 1 else torch.cat([-targets, targets], dim=1)
    return (signed > 0).double()


def _best_constant(targets: Tensor, training: Training) -> Tensor:
    mean = targets.mean(dim=0)
    logits = mean.clamp(min=torch.finfo(mean.dtype).tiny).log()
    return (mean if training.loss == "mse" else logits).expand_as(targets)


def _least_loss(targets: Tensor, training: Training) -> float:
    """Return the loss of a perfect fit, which for soft labels is their entropy."""
    return 0.0 if training.loss == "mse" else float(torch.special.entr(targets).sum(dim=1).mean())


def _as_rows(y: Any, n_points: int) -> np.ndarray:
    if isinstance(y, Tensor) and y.dtype == torch.bfloat16:
        y = y.float()  # NumPy has no such type
    values = y.detach().cpu().numpy() if isinstance(y, Tensor) else as_dense(y, "y")
    if values.shape[:1] != (n_points,):
        raise InputError(f"x has {n_points:,} points, but y has shape {values.shape}.")
    if values.dtype.kind == "O":  # a table of several nullable or mixed types, or one of labels
        is_table = values.size > n_points
        values = as_array(values, "y") if is_table else _without_objects(values)
    if values.dtype.kind in "biuf":
        as_tensor(values, "y")
    return _as_text(values).reshape(n_points, -1)


def _as_text(labels: np.ndarray) -> np.ndarray:
    """Return labels that are dates, or bytes as from an HDF5 file, as strings."""
    if labels.dtype.kind == "M":
        return np.datetime_as_string(labels, unit="auto")
    is_bytes = labels.dtype.kind == "S"
    return np.char.decode(labels, "utf-8", "backslashreplace") if is_bytes else labels


def _real_targets(values: np.ndarray, n_outputs: int, training: Training) -> Tensor:
    if values.shape[1] != n_outputs:
        raise InputError(f"y has {values.shape[1]} columns, but the model has {n_outputs} outputs.")
    targets = as_tensor(values, "y").double()
    if training.loss == "cross_entropy" and not _are_probabilities(targets):
        raise InputError("cross_entropy needs class labels, or a row of probabilities a point.")
    return targets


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
