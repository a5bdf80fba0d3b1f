"""Checks of a user's predictions and targets, with messages that name the cause."""

from typing import Any

import numpy as np

from ntkvar.errors import InputError
from ntkvar.evaluation.reading import SUM_TOLERANCE

_SHAPE = "(members, points, outputs)"
LOG_OF_TINY = np.log(np.finfo(float).tiny)


def as_outputs(outputs: Any, what: str, first: int = 0) -> np.ndarray:
    """Return finite `(members, points, C)`, from one array or from one for each member.

    `first` is the number that messages give the first point.
    """
    if isinstance(outputs, list | tuple):
        members = [_as_numbers(member, f"member {j} of {what}") for j, member in enumerate(outputs)]
        for index, member in enumerate(members):
            if member.shape != members[0].shape:
                raise InputError(
                    f"The members of {what} differ in their outputs: member 0 has the shape "
                    f"{members[0].shape}, and member {index} has {member.shape}."
                )
        outputs = members
    array = _as_numbers(outputs, what)
    if not array.size:
        raise InputError(f"{what} is empty: its shape is {array.shape}, and should be {_SHAPE}.")
    if array.ndim != 3:
        raise InputError(
            f"{what} has the shape {array.shape}, and should be {_SHAPE}. "
            "Give a single member or a single output an axis of length 1."
        )
    if array.min() == -np.inf and _are_log_probabilities(array):
        array = np.where(np.isneginf(array), LOG_OF_TINY, array)
    for index, member in enumerate(array):
        _check_finite(member, f"Member {index} of {what}", first)
    return array


def check_same_ensemble(test: tuple[int, ...], other: tuple[int, ...], what: str) -> None:
    """Refuse a set whose shape of outputs shows other members than the test set's."""
    for axis, noun in ((0, "members"), (2, "outputs a point")):
        if other[axis] != test[axis]:
            raise InputError(f"{what} has {other[axis]} {noun}, but the test set has {test[axis]}.")


def check_set_names(ood: Any) -> None:
    """Refuse out-of-distribution sets that have no names."""
    if not hasattr(ood, "items"):
        raise InputError(
            f"ood is a {type(ood).__name__}, and should map a name to each set: {{'svhn': ...}}."
        )


def as_target_rows(y: Any, first: int = 0) -> np.ndarray:
    """Return finite numbers as `(points, columns)`."""
    values = np.atleast_1d(_as_numbers(y, "y"))
    if not values.size:
        raise InputError("y is empty.")
    values = values.reshape(len(values), -1)
    _check_finite(values, "y", first)
    return values


def as_targets(rows: np.ndarray, outputs: int, classify: bool, first: int = 0) -> np.ndarray:
    """Return labels as `(points,)`, or the values of a regression as `(points, outputs)`."""
    if rows.shape[1] != outputs and not (classify and rows.shape[1] == 1):
        raise InputError(f"y has {rows.shape[1]} columns, but a member has {outputs} outputs.")
    if not classify:
        return rows.astype(float)
    if rows.shape[1] > 1:
        if not (np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all()):
            raise InputError(
                "Classification needs one class a point, and the rows of y are not one-hot. Pass "
                "labels, such as y.argmax(1)."
            )
        return rows.argmax(axis=1)
    classes, labels = max(outputs, 2), rows[:, 0]
    if len(wrong := np.flatnonzero(~np.isin(labels, range(classes)))):
        raise InputError(
            f"y has the label {labels[wrong[0]]} at point {first + wrong[0]}, which is out of "
            f"range: the outputs stand for the classes 0 to {classes - 1}."
            + " For real values, pass task='regression'."
            * (outputs == 1)
        )
    return labels.astype(int)


def check_count(targets: np.ndarray, points: int) -> None:
    """Refuse targets that are not one for each point."""
    if len(targets) != points:
        raise InputError(f"The test set has {points:,} points, but y has {len(targets):,}.")


def as_array(values: Any) -> np.ndarray:
    """Return an array of anything like one, such as a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        # NumPy has no bfloat16.
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    array = values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
    return np.array(array.tolist()) if array.dtype == object else array  # as of nullable columns


def _are_log_probabilities(outputs: np.ndarray) -> bool:
    return outputs.max() <= 0 and np.abs(np.exp(outputs).sum(axis=-1) - 1).max() < SUM_TOLERANCE


def _as_numbers(values: Any, what: str) -> np.ndarray:
    try:
        array = as_array(values)
    except ValueError as error:
        raise InputError(f"{what} is not an array: its rows differ in length.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} should hold numbers, and holds values of the type {array.dtype}.")
    return array


def _check_finite(values: np.ndarray, what: str, first: int) -> None:
    if len(wrong := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        kind = "NaN" if np.isnan(values[wrong[0]]).any() else "an infinite value"
        raise InputError(f"{what} has {kind} at point {first + wrong[0]}.")
