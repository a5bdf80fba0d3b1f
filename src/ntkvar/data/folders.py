"""Data sets that are folders of images."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np

from ntkvar.data.archives import md5_of, reading
from ntkvar.data.image_files import SUFFIXES, decode_images, is_image, is_litter
from ntkvar.data.labels import encode_labels, natural_key
from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError

_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


def list_files(folder: Path) -> list[Path]:
    """Return the files under `folder` but its litter, as relative paths in natural order."""

    def fail(error: OSError) -> NoReturn:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.")

    files = []
    for parent, subfolders, names in os.walk(folder, onerror=fail, followlinks=True):
        here = Path(parent)
        if here.is_symlink() and any(map(here.samefile, here.absolute().parents)):
            raise DataError(f"{here} is a link to a folder that holds it.")
        subfolders[:] = [name for name in subfolders if not is_litter(Path(name))]
        files += [here.relative_to(folder) / name for name in names if not is_litter(Path(name))]
    return sorted(files, key=lambda file: [natural_key(part) for part in file.parts])


def read_folder(
    name: str,
    folder: Path,
    channels: int | None,
    size: tuple[int, int] | None,
    white_level: float | None = None,
) -> Dataset:
    """Read images with a subfolder for each class, or unlabelled ones with no subfolder."""
    listed = list_files(folder)
    files = [file for file in listed if is_image(file)]
    if not files:
        raise DataError(f"{folder} holds no images ({', '.join(SUFFIXES)}).")
    targets, classes = _read_labels(folder, files)
    paths = {str(folder / file): folder / file for file in files}
    images, notes = decode_images(paths, folder, channels, size, white_level)
    if others := [file for file in listed if not is_image(file)]:
        notes.append(f"Left out {len(others):,} file(s) that are no images, such as {others[0]}.")
    title = folder.absolute().name
    origin = f"Read from the folder {title}."
    checksums = {f"{title} (pixels)": f"md5:{md5_of(images.tobytes())}"}
    dataset = Dataset(name, images, targets, classes, origin, checksums=checksums, notes=notes)
    return replace(dataset, white_level=white_level or 255)


def _read_labels(folder: Path, files: list[Path]) -> tuple[np.ndarray | None, list[str]]:
    loose = [file for file in files if len(file.parts) == 1]
    if len(loose) == len(files):
        return None, []
    if loose:
        raise DataError(f"{folder / loose[0]} lies beside the class folders. Move it into one.")
    labels = [file.parts[0] for file in files]
    filled = set(labels)
    if len(filled) > 1 and {label.casefold() for label in filled} <= _SPLIT_NAMES:
        raise DataError(
            f"{folder} holds the splits {', '.join(sorted(filled))}, not classes. "
            "Give those subfolders as `train` and `test`."
        )
    with reading(folder):
        for entry in sorted(folder.iterdir()):
            if entry.is_dir() and not is_litter(Path(entry.name)) and entry.name not in filled:
                raise DataError(f"The class folder {entry} holds no images. Fill or remove it.")
    return encode_labels(np.array(labels))
