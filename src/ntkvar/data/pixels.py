"""Scaling, resizing and recolouring of `(N, C, H, W)` image arrays."""

from dataclasses import replace

import numpy as np
from PIL import Image

from ntkvar.data.labels import to_float32
from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError
from ntkvar.notes import Note

RESAMPLING = Image.Resampling.BILINEAR
DARK = 1 / 8
"""16-bit images whose brightest pixel is under this share of the range must use fewer bits."""
_BEYOND_UNIT_SCALE = 32  # Neither pixels in [0, 1] nor standardised ones come near this.
_SAME_SCALE = 32  # The usual white levels, 1, 255 and 65,535, lie much further apart.
_NORMALISED_BELOW = -0.25  # Noise or resampling leaves no pixel this far under black.
_FAR = 3  # a distance from the training values, in units of their range
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # ITU-R BT.601, as in Pillow


def to_float(inputs: np.ndarray) -> np.ndarray:
    """Return a float32 copy, with bytes divided by 255."""
    floats = inputs.astype(np.float32, order="C")
    if inputs.dtype == np.uint8:
        floats /= 255
    return floats


def can_conform(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Say whether `conform` can turn a point of `shape` into one of `target`."""
    both_images = len(shape) == len(target) == 3
    return both_images and (shape[0] == target[0] or {shape[0], target[0]} == {1, 3})


def conform(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bring images to `(channels, height, width)`, keeping their dtype. Sides are stretched."""
    channels, height, width = shape
    if images.shape[1] > channels:
        images = _cast((images * _LUMA[:, None, None]).sum(axis=1, keepdims=True), images.dtype)
    if images.shape[2:] != (height, width):
        resized = np.empty((*images.shape[:2], height, width), images.dtype)
        for index in np.ndindex(images.shape[:2]):
            resized[index] = Image.fromarray(images[index]).resize((width, height), RESAMPLING)
        images = resized
    return images.repeat(channels, axis=1) if images.shape[1] < channels else images


def scale_note(peak: float, white: float) -> Note:
    """Return the note on a scale that the user did not state."""
    return Note.of("pixel_scale", peak=float(peak), white=float(white))


def scale_pixels(dataset: Dataset, stated: float | None, what: str) -> Dataset:
    """Return bytes wherever that loses nothing, so that every way to store them reads alike."""
    if dataset.inputs.dtype == np.uint8:
        return dataset
    floats = to_float32(dataset.inputs, what)
    white = stated or _usual_white_level(floats, dataset.inputs.dtype)
    low, high = floats.min(), floats.max()
    floats /= white
    as_bytes = (floats * 255).round().clip(0, 255).astype(np.uint8)
    is_exact = np.abs(floats * 255 - as_bytes).max() < 1e-3
    is_plain = stated or is_exact or 0 <= low <= high <= 1
    notes = [] if is_plain else [scale_note(high, white)]
    dataset = replace(dataset, white_level=white, white_is_inferred=not stated)
    return replace(dataset, inputs=as_bytes if is_exact else floats, notes=dataset.notes + notes)


def _usual_white_level(floats: np.ndarray, stored_as: np.dtype) -> int:
    if floats.min() < 0 or (high := floats.max()) <= 1:
        return 1
    if high > 255:
        return 65535 if stored_as.name == "uint16" else 1
    return 255 if high > _BEYOND_UNIT_SCALE or not (floats % 1).any() else 1


def on_scale_of(train: Dataset, dataset: Dataset) -> Dataset:
    """Let the training images decide an inferred scale, unless the set is plainly on another."""
    if not dataset.white_is_inferred or dataset.white_level == train.white_level:
        return dataset
    peak, train_peak = (to_float(d.inputs.max()[None])[0] * d.white_level for d in (dataset, train))
    if not train_peak / _SAME_SCALE < peak < train_peak * _SAME_SCALE:
        return dataset
    notes = [note for note in dataset.notes if note.kind != "pixel_scale"]
    inputs = to_float(dataset.inputs) * np.float32(dataset.white_level / train.white_level)
    notes.append(scale_note(peak, train.white_level))
    return replace(dataset, inputs=inputs, notes=notes)


def check_pixel_scale(train: Dataset) -> None:
    """Refuse training images that an inferred white level leaves nearly black, or far too large."""
    if not train.white_is_inferred:
        return
    peak = to_float(train.inputs.max()[None])[0]
    if peak > _SAME_SCALE or (train.white_level == 65535 and peak < DARK):
        raise DataError(
            f"The pixels of '{train.name}' reach {peak * train.white_level:.5g}, which is on no "
            "usual scale. Set its `white_level`, such as 4095 for 12 bits, or `standardise: true`."
        )


def is_far(train: np.ndarray, points: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Say whether `points` reach far outside the range of `train`, overall or along an axis."""
    low, high = train.min(axis), train.max(axis)
    beyond = np.maximum(low - points.min(axis), points.max(axis) - high)
    return (beyond > _FAR * (high - low)) & (high > low)


def check_pixel_range(train: Dataset, x_train: np.ndarray, dataset: Dataset, x: np.ndarray) -> None:
    """Refuse two sets of images on different scales, unless the user has stated the odd one's."""
    is_normalised = train.white_is_inferred and x_train.min() < _NORMALISED_BELOW
    if is_normalised and dataset.inputs.dtype == np.uint8:
        odd = train
    elif dataset.white_is_inferred and is_far(x_train, x):
        odd = dataset
    else:
        return
    raise DataError(
        f"The pixels of '{dataset.name}' run from {x.min():.4g} to {x.max():.4g}, and the training "
        f"images' from {x_train.min():.4g} to {x_train.max():.4g}. Save both on one scale, or "
        f"set the `white_level` of '{odd.name}', which is 1 to use its pixels as they are."
    )


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values.round() if dtype == np.uint8 else values).astype(dtype)
