"""Scaling, resizing and recolouring of `(N, C, H, W)` image arrays."""

import numpy as np
from PIL import Image

from ntkvar.notes import Note

RESAMPLING = Image.Resampling.BILINEAR
DARK = 1 / 8
"""16-bit images whose brightest pixel is under this share of the range must use fewer bits."""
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


def describe_shape(shape: tuple[int, ...]) -> str:
    """Write a shape as `3×32×32`."""
    return "×".join(map(str, shape))


def scale_note(peak: float, white: float) -> Note:
    """Return the note on a scale that the user did not state."""
    return Note.of("pixel_scale", peak=float(peak), white=float(white))


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values.round() if dtype == np.uint8 else values).astype(dtype)
