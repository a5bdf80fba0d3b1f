"""From an entry under `datasets` to a prepared data set."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ntkvar.config.data import TABLE_KEYS, DatasetSource, OwnSplit, Split
from ntkvar.data import arrays, tables
from ntkvar.data.images import list_files, read_folder
from ntkvar.data.official import OfficialReader
from ntkvar.data.prepared import Dataset
from ntkvar.data.stand_ins import STAND_INS, stand_in
from ntkvar.errors import DataError, InputError
from ntkvar.notes import Note
from ntkvar.seeds import named_rng


def prepare(
    name: str,
    split: str,
    source: DatasetSource,
    *,
    embedded: bool,
    data_dir: Path | None,
    cache_dir: Path,
) -> Dataset:
    """Read the split `train` or `test` of a data set.

    A published set comes from `data_dir`, which is never written to, or is downloaded into
    `cache_dir`. With `embedded`, a built-in set gives its stand-in; any other is read as usual.
    """
    known_split = _check_split(split)
    if data_dir is not None and not data_dir.is_dir():
        problem = "is not a folder" if data_dir.exists() else "does not exist"
        raise DataError(f"data_dir {data_dir.absolute()} {problem}.")
    if source.official is None:
        return _read_own(name, split, source)
    if embedded and name in STAND_INS:
        return stand_in(name, split)
    return OfficialReader(name, known_split, source.official, data_dir).read(cache_dir)


def local_files(name: str, split: str, source: DatasetSource, data_dir: Path | None) -> list[Path]:
    """Return the existing files outside the cache that `prepare` reads, unless for a stand-in."""
    known_split = _check_split(split)
    if source.official is not None:
        return OfficialReader(name, known_split, source.official, data_dir).local_files()
    stored = source.train if split == "train" else source.test or source.train
    if stored is None:
        return []
    inputs, other = _paths(stored)
    if _is_table(inputs) and source.train and source.train != stored:
        other = _paths(source.train)[0]  # It decides how the columns are encoded.
    files = [inputs / file for file in list_files(inputs)] if inputs.is_dir() else [inputs, other]
    return [file for file in files if file and file.is_file()]


def _check_split(split: str) -> Split:
    if split not in ("train", "test"):
        raise InputError(f"A split is 'train' or 'test', not '{split}'.")
    return "train" if split == "train" else "test"


def _read_own(name: str, split: str, source: DatasetSource) -> Dataset:
    if split == "test" and source.test:
        return _read_files(name, source.test, "test", source)
    if source.train is None:
        raise DataError(f"'{name}' is trained on, so its entry in `datasets` needs a `train` path.")
    whole = _read_files(name, source.train, "train", source)
    return whole if source.test else _hold_out(whole, split, source)


def _paths(stored: OwnSplit) -> tuple[Path, Path | None]:
    inputs = Path(stored.inputs).expanduser()
    targets = Path(stored.targets).expanduser() if stored.targets else None
    return inputs, targets or arrays.targets_beside(inputs)


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in tables.SUFFIXES and not path.is_dir()


def _read_files(name: str, stored: OwnSplit, split: str, source: DatasetSource) -> Dataset:
    inputs, targets = _paths(stored)
    for path in (inputs, targets):
        if path and not path.exists():
            raise DataError(f"The {split} data of '{name}', {path.absolute()}, does not exist.")
    if _is_table(inputs):
        train = _paths(source.train)[0] if source.train else None
        if train and not _is_table(train):
            raise DataError(f"{inputs} is a CSV file, so {train} must be one too.")
        if targets or source.image_size or source.channels or source.white_level:
            raise DataError(
                f"{inputs} is a CSV file, so drop `targets`, `image_size`, `channels` and "
                "`white_level`."
            )
        return tables.read_table(name, inputs, train, source)
    if keys := [key for key in TABLE_KEYS if getattr(source, key)]:
        raise DataError(f"{inputs} is not a CSV file, so drop `{keys[0]}`.")
    if inputs.is_dir():
        if targets or source.task == "regression":
            raise DataError(
                f"{inputs} is a folder, whose subfolders are its classes. For other targets, "
                "save the images and the targets in a .npz file."
            )
        return read_folder(name, inputs, source.channels, source.image_size, source.white_level)
    if inputs.suffix.lower() not in arrays.SUFFIXES:
        raise DataError(f"{inputs} is not a .csv, .npz or .npy file, or a folder of images.")
    return arrays.read_array_file(name, inputs, targets, split, source)


def _hold_out(whole: Dataset, split: str, source: DatasetSource) -> Dataset:
    """Return one side of a seeded split that takes the same share of each class."""
    total, share, seed = len(whole.inputs), source.holdout, source.holdout_seed
    order = named_rng(seed, "holdout").permutation(total)
    groups = whole.targets[order] if whole.targets is not None and whole.classes else order * 0
    held = np.zeros(total, dtype=bool)
    for group in np.unique(groups):
        members = order[groups == group]
        held[members[: min(round(share * len(members)), len(members) - 1)]] = True
    chosen = held if split == "test" else ~held
    note = Note.of("held_out", count=int(held.sum()), total=total, share=share, seed=seed)
    targets = None if whole.targets is None else whole.targets[chosen]
    return replace(whole, inputs=whole.inputs[chosen], targets=targets, notes=[*whole.notes, note])
