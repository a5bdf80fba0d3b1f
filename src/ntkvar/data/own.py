"""A user's own data: arrays or folders of images, with a test split held out if there is none."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ntkvar.config.data import DatasetSource, OwnSplit
from ntkvar.data.array_files import SUFFIXES, read_array_file, targets_beside
from ntkvar.data.folders import list_files, read_folder
from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError
from ntkvar.seeds import named_rng


def own_files(split: str, source: DatasetSource) -> list[Path]:
    """Return the existing files that `read_own` reads."""
    stored = source.train if split == "train" else source.test or source.train
    if stored is None:
        return []
    inputs, targets = _paths(stored)
    files = [inputs / file for file in list_files(inputs)] if inputs.is_dir() else [inputs, targets]
    return [file for file in files if file and file.is_file()]


def read_own(name: str, split: str, source: DatasetSource) -> Dataset:
    """Read one split from the paths in `source`."""
    if split == "test" and source.test:
        return _read(name, source.test, "test", source)
    if source.train is None:
        raise DataError(f"'{name}' is trained on, so its entry in `datasets` needs a `train` path.")
    whole = _read(name, source.train, "train", source)
    return whole if source.test else _hold_out(whole, split, source)


def _paths(stored: OwnSplit) -> tuple[Path, Path | None]:
    inputs = Path(stored.inputs).expanduser()
    return inputs, Path(stored.targets).expanduser() if stored.targets else targets_beside(inputs)


def _read(name: str, stored: OwnSplit, split: str, source: DatasetSource) -> Dataset:
    inputs, targets = _paths(stored)
    for path in (inputs, targets):
        if path and not path.exists():
            raise DataError(f"The {split} data of '{name}', {path.absolute()}, does not exist.")
    if inputs.is_dir():
        if targets or source.task == "regression":
            raise DataError(
                f"{inputs} is a folder, whose subfolders are its classes. For other targets, "
                "save the images and the targets in a .npz file."
            )
        return read_folder(name, inputs, source.channels, source.image_size, source.white_level)
    if inputs.suffix.lower() not in SUFFIXES:
        raise DataError(f"{inputs} is not a .npz file, a .npy file or a folder of images.")
    return read_array_file(name, inputs, targets, split, source)


def _hold_out(whole: Dataset, split: str, source: DatasetSource) -> Dataset:
    """Return one side of a seeded split that takes the same share of each class."""
    count = len(whole.inputs)
    order = named_rng(source.holdout_seed, "holdout").permutation(count)
    groups = whole.targets[order] if whole.targets is not None and whole.classes else order * 0
    held = np.zeros(count, dtype=bool)
    for group in np.unique(groups):
        members = order[groups == group]
        held[members[: min(round(source.holdout * len(members)), len(members) - 1)]] = True
    chosen = held if split == "test" else ~held
    note = (
        f"{held.sum():,} of {count:,} points are held out as the test split "
        f"(holdout {source.holdout:g}, seed {source.holdout_seed})."
    )
    targets = None if whole.targets is None else whole.targets[chosen]
    return replace(whole, inputs=whole.inputs[chosen], targets=targets, notes=[*whole.notes, note])
