"""Input arrays as people store them: axes in either order, and pixels on any usual scale."""

import math
from dataclasses import replace

import numpy as np

from ntkvar.config.data import DatasetSource
from ntkvar.data.cautions import on_rounding
from ntkvar.data.labels import to_finite_float32
from ntkvar.data.limits import check_own_size
from ntkvar.data.pixels import can_conform, conform, describe_scale, describe_shape, to_float
from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError

_CHANNEL_COUNTS = (1, 3, 4)
_BEYOND_UNIT_SCALE = 32  # Neither pixels in [0, 1] nor standardised ones come near this.


def as_inputs(stored: Dataset, source: DatasetSource, what: str) -> Dataset:
    """Turn the stored array into `(N, C, H, W)` images, or float32 features if it holds none."""
    values = stored.inputs
    if source.layout == "raw" or values.ndim not in (3, 4):
        if source.image_size or source.channels or source.white_level:
            raise DataError(
                f"{what} is not read as images, so drop `image_size`, `channels` and `white_level`."
            )
        features = values[:, None] if values.ndim == 1 else values
        floats, notes = to_finite_float32(features, what), on_rounding(features, "inputs")
        return replace(stored, inputs=floats, notes=[*stored.notes, *notes])

    images = _channels_first(values, source.layout, what)
    dataset = _scale_pixels(replace(stored, inputs=images), source.white_level, what)
    if images.shape[1] == 4 and (to_float(dataset.inputs[:, 3]) == 1).all():  # opaque alpha
        dataset = replace(dataset, inputs=dataset.inputs[:, :3])
    own = dataset.inputs.shape[1:]
    if (shape := (source.channels or own[0], *(source.image_size or own[1:]))) == own:
        return dataset
    if not can_conform(own, shape):
        raise DataError(f"{what} has {own[0]} channels, which cannot be made {shape[0]}.")
    n_bytes = len(images) * math.prod(shape) * dataset.inputs.itemsize
    check_own_size(n_bytes, what, "Lower `image_size`.")
    note = f"Converted from {describe_shape(own)} to {describe_shape(shape)}."
    return replace(dataset, inputs=conform(dataset.inputs, shape), notes=[*dataset.notes, note])


def _channels_first(values: np.ndarray, layout: str, what: str) -> np.ndarray:
    if values.ndim == 3:
        return values[:, None]
    if layout == "auto":
        first, last = (values.shape[axis] in _CHANNEL_COUNTS for axis in (1, 3))
        if first == last:
            raise DataError(
                f"{what} has the shape {values.shape}, where the channels' axis is not clear. "
                "Set `layout` to channels_first or channels_last."
            )
        layout = "channels_first" if first else "channels_last"
    return values if layout == "channels_first" else values.transpose(0, 3, 1, 2)


def _scale_pixels(dataset: Dataset, stated: float | None, what: str) -> Dataset:
    """Return bytes wherever that loses nothing, so that every way to store them reads alike."""
    if dataset.inputs.dtype == np.uint8:
        return dataset
    floats = to_finite_float32(dataset.inputs, what)
    white = stated or _usual_white_level(floats, dataset.inputs.dtype)
    low, high = floats.min(), floats.max()
    floats /= white
    as_bytes = (floats * 255).round().clip(0, 255).astype(np.uint8)
    is_exact = np.abs(floats * 255 - as_bytes).max() < 1e-3
    is_plain = stated or is_exact or 0 <= low <= high <= 1
    notes = [] if is_plain else [describe_scale(high, white)]
    dataset = replace(dataset, white_level=white, white_is_inferred=not stated)
    return replace(dataset, inputs=as_bytes if is_exact else floats, notes=dataset.notes + notes)


def _usual_white_level(floats: np.ndarray, stored_as: np.dtype) -> int:
    if floats.min() < 0 or (high := floats.max()) <= 1:
        return 1
    if high > 255:
        return 65535 if stored_as.name == "uint16" else 1
    return 255 if high > _BEYOND_UNIT_SCALE or not (floats % 1).any() else 1
