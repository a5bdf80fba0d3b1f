"""Image files of mixed kinds and sizes, decoded into one byte array."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from ntkvar.data.limits import check_own_size
from ntkvar.data.pixels import RESAMPLING, describe_scale
from ntkvar.errors import DataError
from ntkvar.progress import track

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm"),
)
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_LITTER = {"__macosx", "thumbs.db", "desktop.ini"}
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap height and width


def is_litter(path: PurePath) -> bool:
    """Say whether a relative path is hidden, or was left by a file manager."""
    return any(part.startswith(".") or part.casefold() in _LITTER for part in path.parts)


def is_image(path: PurePath) -> bool:
    """Say whether a relative path names an image to read."""
    return path.suffix.lower() in SUFFIXES and not is_litter(path)


def decode_images(
    files: Mapping[str, Path | bytes],
    what: object,
    channels: int | None = None,
    size: tuple[int, int] | None = None,
    white_level: float | None = None,
) -> tuple[np.ndarray, list[str]]:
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
            is_cut = _is_deep_colour(image)
            if is_cut and white_level not in (None, 65535):
                raise ValueError(
                    "only the top 8 of its 16 bits a colour can be read, so `white_level` cannot "
                    "apply. Save the images in a .npz file"
                )
            if is_cut or image.mode.startswith("I"):
                peaks.append(int(np.asarray(image).max()) * (257 if is_cut else 1))
            plain = _flatten(ImageOps.exif_transpose(image), white_level)
            plain = plain.convert("L" if depth == 1 else "RGB")
            pixels = np.atleast_3d(np.asarray(plain.resize((width, height), RESAMPLING)))
        images[index] = pixels.transpose(2, 0, 1)
    # Grey images of which some were saved as colour are still grey.
    if not channels and modes != {"RGB"} and all((image == image[0]).all() for image in images):
        images = images[:, :1]

    notes = [describe_scale(max(peaks), 65535)] if peaks and not white_level else []
    if resized := len(files) - sizes[height, width]:
        notes.append(f"{resized:,} of {len(files):,} images were resized to {height}×{width}.")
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
