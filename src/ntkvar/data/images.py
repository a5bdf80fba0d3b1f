"""Folders of image files of mixed formats and sizes, decoded into one byte array."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NoReturn

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from ntkvar.data.files import check_own_size, md5_of, reading
from ntkvar.data.labels import encode_labels, natural_key
from ntkvar.data.pixels import DARK, RESAMPLING, scale_note
from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError
from ntkvar.notes import Note
from ntkvar.progress import track

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm"),
)
_UNREADABLE_SUFFIXES = (".heic", ".heif", ".avif", ".jp2", ".jxl", ".dcm", ".dng", ".cr2", ".nef")
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini"}
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap height and width


def _is_system_file(path: PurePath) -> bool:
    """Say whether a relative path is hidden, or was left by a file manager."""
    return any(part.startswith(".") or part.casefold() in _SYSTEM_FILES for part in path.parts)


def is_image(path: PurePath) -> bool:
    """Say whether a relative path names an image to read."""
    return path.suffix.lower() in SUFFIXES and not _is_system_file(path)


def list_files(folder: Path) -> list[Path]:
    """Return the files under `folder` as relative paths in natural order, without system files."""

    def fail(error: OSError) -> NoReturn:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.")

    files = []
    for parent, subfolders, names in os.walk(folder, onerror=fail, followlinks=True):
        here = Path(parent)
        if here.is_symlink() and any(map(here.samefile, here.absolute().parents)):
            raise DataError(f"{here} is a link to a folder that holds it.")
        subfolders[:] = [name for name in subfolders if not _is_system_file(Path(name))]
        files += [
            here.relative_to(folder) / name for name in names if not _is_system_file(Path(name))
        ]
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
    if unreadable := [file for file in listed if file.suffix.lower() in _UNREADABLE_SUFFIXES]:
        raise DataError(
            f"{folder} holds {len(unreadable):,} image(s) in a format that cannot be read, such as "
            f"{unreadable[0]}. Convert them to PNG or JPEG, or remove them."
        )
    files = [file for file in listed if is_image(file)]
    if not files:
        raise DataError(f"{folder} holds no images ({', '.join(SUFFIXES)}).")
    targets, classes = _read_labels(folder, files)
    paths = {str(folder / file): folder / file for file in files}
    images, notes = decode_images(paths, folder, channels, size, white_level)
    if others := [file for file in listed if not is_image(file)]:
        notes.append(Note.of("not_images", count=len(others), example=str(others[0])))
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
            if (
                entry.is_dir()
                and not _is_system_file(Path(entry.name))
                and entry.name not in filled
            ):
                raise DataError(f"The class folder {entry} holds no images. Fill or remove it.")
    return encode_labels(np.array(labels))


def decode_images(
    files: Mapping[str, Path | bytes],
    what: object,
    channels: int | None = None,
    size: tuple[int, int] | None = None,
    white_level: float | None = None,
) -> tuple[np.ndarray, list[Note]]:
    """Return `(N, C, H, W)` bytes and notes. By default, the size is the commonest one."""
    sizes, modes = Counter[tuple[int, int]](), set()
    for name, file in files.items():
        with _opened(name, file) as image:
            # Only decoding shows the size of a turned image; the others' headers suffice.
            turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            upright = ImageOps.exif_transpose(image) if turned else image
            sizes[upright.height, upright.width] += 1
            modes.add(Image.getmodebase(image.mode))
    height, width = size or min(sizes, key=lambda s: (-sizes[s], s[0] * s[1], s))
    depth = channels or (1 if modes == {"L"} else 3)
    check_own_size(len(files) * depth * height * width, what, "Set a smaller `image_size`.")

    peaks = []  # of the 16-bit images
    images = np.empty((len(files), depth, height, width), np.uint8)
    for index, (name, file) in enumerate(track(files.items(), "Reading images")):
        with _opened(name, file) as image:
            is_truncated = _is_deep_colour(image)
            if is_truncated and white_level not in (None, 65535):
                raise ValueError(
                    "only the top 8 of its 16 bits a colour can be read, so `white_level` cannot "
                    "apply. Save the images in a .npz file"
                )
            if is_truncated or image.mode.startswith("I"):
                peaks.append(int(np.asarray(image).max()) * (257 if is_truncated else 1))
            plain = _flatten(ImageOps.exif_transpose(image), white_level)
            plain = plain.convert("L" if depth == 1 else "RGB")
            pixels = np.atleast_3d(np.asarray(plain.resize((width, height), RESAMPLING)))
        images[index] = pixels.transpose(2, 0, 1)
    # Grey images of which some were saved as colour are still grey.
    if not channels and modes != {"RGB"} and all((image == image[0]).all() for image in images):
        images = images[:, :1]

    notes = []
    if peaks and not white_level:
        if max(peaks) < DARK * 65535:
            raise DataError(
                f"The 16-bit images in {what} reach only {max(peaks):,}, so they would be nearly "
                "black. Set `white_level` to the value of white, such as 4095 for 12 bits."
            )
        notes.append(scale_note(max(peaks), 65535))
    if resized := len(files) - sizes[height, width]:
        notes.append(Note.of("resized", count=resized, total=len(files), size=[height, width]))
    return images, notes


@contextmanager
def _opened(name: str, file: Path | bytes) -> Iterator[ImageFile.ImageFile]:
    try:
        # Never by path: Pillow would map a TIFF into memory, and scramble one that is turned.
        stream = io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")
        with stream, Image.open(stream, formats=_FORMATS) as image:
            yield image
    except UnidentifiedImageError as error:
        raise DataError(f"Cannot read the image {name}: it is damaged, or no image.") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise DataError(f"Cannot read the image {name}: {cause}.") from error


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Say whether an image that is not yet decoded has 16 bits a colour."""
    return image.mode.startswith("RGB") and bool(re.search(";16[BLN]", str(image.tile)))


def _flatten(image: Image.Image, white_level: float | None) -> Image.Image:
    """Return an opaque image of 8 bits a channel. Pillow's own conversion clips deeper ones."""
    if image.mode.startswith(("I", "F")):
        white = white_level or (1 if image.mode == "F" else 65535)
        values = np.asarray(image) / white
        if not ((values >= 0) & (values <= 1)).all():
            raise ValueError(f"its values are not all from 0 to {white:g}; set `white_level`")
        return Image.fromarray((values * 255).round().astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
