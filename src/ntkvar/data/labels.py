"""Class labels and real values, checked and converted to the types that training uses."""

import re
import unicodedata

import numpy as np

from ntkvar.errors import DataError

_MISSING_LABELS = ("", "nan", "NaN", "<NA>")
FEW_CLASSES = 20
_MIN_POINTS_PER_CLASS = 4
_MAX_ROUNDING = 0.01  # as a share of a column's standard deviation


def natural_key(text: str) -> tuple[list[str | int], str]:
    """Order text with its numbers by value, `2` before `10`, and the same on every system."""
    text = unicodedata.normalize("NFC", text)
    if re.fullmatch(r"-\d+", text):
        return ["", int(text)], text
    parts = re.split(r"(\d+)", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def encode_labels(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return each label's int64 position among the class names, and those names in order."""
    values, positions = np.unique(labels, return_inverse=True)
    # macOS stores an accent as a character of its own, and other systems do not.
    names = [unicodedata.normalize("NFC", str(value).strip()) for value in values]
    classes = sorted(set(names), key=natural_key)
    places = {name: place for place, name in enumerate(classes)}
    return np.array([places[name] for name in names], np.int64)[positions], classes


def to_float32(values: np.ndarray, what: str) -> np.ndarray:
    """Convert numbers to float32, or name the first point that cannot be."""
    if values.dtype.kind not in "biuf":
        raise DataError(f"{what} should hold real numbers, and holds {values.dtype.name}.")
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32)
    bad = np.flatnonzero(~np.isfinite(floats).reshape(len(floats), -1).all(axis=1))
    if len(bad):
        raise DataError(
            f"{what} has NaN or infinite values (as float32) in {len(bad):,} of its "
            f"{len(floats):,} points, first at index {bad[0]}."
        )
    return floats


def to_float32_columns(values: np.ndarray, what: str) -> np.ndarray:
    """As `to_float32`, but refuse a column that rounding would blur, such as one of timestamps."""
    floats = to_float32(values, what)
    if np.can_cast(values.dtype, np.float32):
        return floats
    columns = values.reshape(len(values), -1)
    errors = np.abs(columns - floats.reshape(columns.shape)).max(axis=0)
    varies = ~np.isclose(columns.min(axis=0), columns.max(axis=0), rtol=1e-13, atol=0)
    for at in np.flatnonzero(varies & (errors > _MAX_ROUNDING * columns.std(axis=0))):
        raise DataError(
            f"float32 would round column {at} of {what} by up to {errors[at]:.2g}, and its "
            f"standard deviation is {columns[:, at].std():.2g}. Subtract its mean before saving it."
        )
    return floats


def read_targets(values: np.ndarray, task: str | None, what: str) -> tuple[np.ndarray, list[str]]:
    """Return int64 labels and class names, or float32 values `(N, C)` and no names."""
    if values.ndim > 2 or not values.size:
        raise DataError(f"{what} has the shape {values.shape}, and should be (N,) or (N, C).")
    values = values.reshape(len(values), -1)
    if values.dtype.kind in "SU" and task != "regression":
        return encode_labels(_text_labels(_single_column(values, what), what))

    floats = to_float32(values, what)
    fractional = values.dtype.kind == "f" and bool((values % 1).any())
    if task == "regression" or (fractional and task is None):
        return to_float32_columns(values, what), []
    if fractional:
        raise DataError(f"{what} has fractions, which are no class labels. Set `task: regression`.")
    is_one_hot = np.isin(floats, (0, 1)).all() and (floats.sum(axis=1) == 1).all()
    numbers = floats.argmax(axis=1) if is_one_hot and floats.shape[1] > 1 else values
    labels, classes = encode_labels(_single_column(numbers, what).astype(np.int64))
    if task is None and len(classes) > max(FEW_CLASSES, len(labels) / _MIN_POINTS_PER_CLASS):
        raise DataError(
            f"{what} has {len(classes):,} different whole numbers for {len(labels):,} points. "
            "Say what they are, with `task: classification` or `task: regression`."
        )
    return labels, classes


def _single_column(values: np.ndarray, what: str) -> np.ndarray:
    if values.size != len(values):
        raise DataError(
            f"{what} has {values.shape[1]} columns that are not one-hot. Give one label a point, "
            "or set `task: regression`."
        )
    return values.ravel()


def _text_labels(values: np.ndarray, what: str) -> np.ndarray:
    try:
        text = np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
    except UnicodeDecodeError as error:
        raise DataError(f"{what} holds labels that are not UTF-8 text.") from error
    if len(missing := np.flatnonzero(np.isin(np.char.strip(text), _MISSING_LABELS))):
        raise DataError(f"{what} has no label at index {missing[0]} ('{text[missing[0]]}').")
    return text
