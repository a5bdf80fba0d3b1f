"""Data sets in `.npz` and `.npy` files, with image axes in either order."""

import math
import re
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from ntkvar.config.data import DatasetSource
from ntkvar.data.files import check_own_size, file_md5, reading
from ntkvar.data.labels import read_targets, to_float32_columns
from ntkvar.data.pixels import can_conform, conform, scale_pixels, to_float
from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError
from ntkvar.notes import Note

SUFFIXES = (".npz", ".npy")
_INPUT_WORDS = ("images", "inputs", "x", "data", "features", "image", "arr_0")
_TARGET_WORDS = ("labels", "targets", "y", "label", "target", "arr_1")
_CHANNEL_COUNTS = (1, 3, 4)

Described = tuple[np.ndarray, str]
"""An array, and what an error calls it."""


def read_array_file(
    name: str, path: Path, targets_path: Path | None, split: str, source: DatasetSource
) -> Dataset:
    """Read inputs from `path`, and targets from `targets_path` or else from the same `.npz`."""
    (values, what), stored_targets = _read_file(path, split)
    if targets_path:
        stored_targets = _read_npy(targets_path)
    if not values.ndim or not values.size:
        raise DataError(f"{what} has the shape {values.shape}, so it holds no points.")

    targets, classes = None, list[str]()
    if stored_targets:
        target_values, targets_what = stored_targets
        if (count := len(target_values) if target_values.ndim else 0) != len(values):
            raise DataError(
                f"{what} has {len(values):,} points, and {targets_what} has {count:,} targets."
            )
        targets, classes = read_targets(target_values, source.task, targets_what)
    checksums = {file.name: f"md5:{file_md5(file)}" for file in (path, targets_path) if file}
    origin = f"Read from {' and '.join(checksums)}."
    stored = Dataset(name, values, targets, classes, origin, checksums=checksums)
    return _as_inputs(stored, source, what)


def targets_beside(path: Path) -> Path | None:
    """Find a `.npy` file's labels: `a_labels.npy` for `a.npy`, `y_test.npy` for `x_test.npy`."""
    if path.suffix.lower() != ".npy" or not path.is_file():
        return None
    stem = path.stem.casefold()
    input_word = rf"(?<![a-z])({'|'.join(_INPUT_WORDS)})(?![a-z])"
    siblings = {file.name.casefold(): file for file in sorted(path.parent.iterdir())}
    for word in _TARGET_WORDS:
        swapped = [
            stem[: m.start()] + word + stem[m.end() :] for m in re.finditer(input_word, stem)
        ]
        for candidate in (f"{stem}_{word}", f"{stem}-{word}", *swapped):
            if f"{candidate}.npy" in siblings:
                return siblings[f"{candidate}.npy"]
    return None


def _read_file(path: Path, split: str) -> tuple[Described, Described | None]:
    if path.suffix.lower() == ".npy":
        return _read_npy(path), None
    with reading(path), zipfile.ZipFile(path) as archive:
        entries = {e.removesuffix(".npy"): e for e in archive.namelist() if e.endswith(".npy")}

        def read(key: str) -> Described:
            what = f"'{key}' in {path}"
            with archive.open(entries[key]) as stream:
                return _read_array(stream, archive.getinfo(entries[key]).file_size, what)

        keys = list(entries)
        inputs = keys[0] if len(keys) == 1 else _find_key(keys, _INPUT_WORDS, split)
        if inputs is None:
            raise DataError(
                f"{path} has the arrays [{', '.join(keys)}]. Name the inputs 'images' or 'x', "
                "and the targets 'labels' or 'y'."
            )
        targets = _find_key([key for key in keys if key != inputs], _TARGET_WORDS, split)
        return read(inputs), read(targets) if targets else None


def _find_key(keys: Iterable[str], words: tuple[str, ...], split: str) -> str | None:
    folded = {key.casefold(): key for key in keys}
    forms = (f"{{}}_{split}", f"{split}_{{}}", "{}")
    candidates = (form.format(word) for form in forms for word in words)
    return next((folded[candidate] for candidate in candidates if candidate in folded), None)


def _read_npy(path: Path) -> Described:
    with reading(path), path.open("rb") as stream:
        return _read_array(stream, path.stat().st_size, str(path))


def _read_array(stream: IO[bytes], n_bytes: int, what: str) -> Described:
    check_own_size(n_bytes, what, "Save fewer or smaller points.")
    try:
        return np.lib.format.read_array(stream, allow_pickle=False), what
    except (ValueError, SyntaxError, TokenError, MemoryError) as error:
        if "allow_pickle=False" in str(error):
            raise DataError(
                f"{what} holds Python objects, and loading those could run code. Save numbers of "
                "one shape, or text with `.astype(str)`; images of mixed sizes go in a folder."
            ) from error
        raise DataError(f"{what} is damaged, truncated, or not what `np.save` writes.") from error


def _as_inputs(stored: Dataset, source: DatasetSource, what: str) -> Dataset:
    """Turn the stored array into `(N, C, H, W)` images, or float32 features if it holds none."""
    values = stored.inputs
    if source.layout == "raw" or values.ndim not in (3, 4):
        if source.image_size or source.channels or source.white_level:
            raise DataError(
                f"{what} is not read as images, so drop `image_size`, `channels` and `white_level`."
            )
        features = values[:, None] if values.ndim == 1 else values
        return replace(stored, inputs=to_float32_columns(features, what))

    images = _channels_first(values, source.layout, what)
    dataset = scale_pixels(replace(stored, inputs=images), source.white_level, what)
    if images.shape[1] == 4 and (to_float(dataset.inputs[:, 3]) == 1).all():  # opaque alpha
        dataset = replace(dataset, inputs=dataset.inputs[:, :3])
    own = dataset.inputs.shape[1:]
    if (shape := (source.channels or own[0], *(source.image_size or own[1:]))) == own:
        return dataset
    if not can_conform(own, shape):
        raise DataError(f"{what} has {own[0]} channels, which cannot be made {shape[0]}.")
    n_bytes = len(images) * math.prod(shape) * dataset.inputs.itemsize
    check_own_size(n_bytes, what, "Lower `image_size`.")
    note = Note.of("converted", before=own, after=shape)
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
