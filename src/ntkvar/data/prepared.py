"""One split of a data set in the form that the library reads, and the wording of its notes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import numpy as np

from ntkvar.notes import Note, Wording
from ntkvar.storage import StrPath, damaged_file, load_arrays, save_arrays

_ARRAYS = ("inputs", "targets", "text")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs, targets, and where they came from."""

    name: str
    inputs: np.ndarray
    """`(N, C, H, W)` uint8 images, `(N, ...)` float32, or float64 from a CSV file."""
    targets: np.ndarray | None = None
    """`(N,)` int64 positions in `classes`, `(N, C)` float32 for regression, or None."""
    classes: list[str] = field(default_factory=list)
    origin: str = ""
    """A sentence that says what was read, without local paths."""
    stand_in: bool = False
    checksums: dict[str, str] = field(default_factory=dict)
    """`md5:<digest>` of each file that was read, by name."""
    notes: list[Note] = field(default_factory=list)
    """What a reader of the results should know: images resized, a share held out, and so on."""
    white_level: float = 255
    """For images, the value in the files that became white."""
    white_is_inferred: bool = False
    table: dict[str, Any] = field(default_factory=dict)
    """For a CSV file, how its columns became features; with `text`, how to read it."""
    text: np.ndarray | None = None
    """A CSV file's UTF-8 bytes, where only an experiment's training file can say how to read it."""

    def save(self, path: StrPath) -> None:
        """Write the data set; equal data sets give equal bytes."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        arrays = {name: values.pop(name) for name in _ARRAYS}
        present = {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}
        save_arrays(path, present, values | {"notes": list(map(asdict, self.notes))})

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read what `save` wrote."""
        arrays, header = load_arrays(path)
        try:
            header["notes"] = [Note(**note) for note in header["notes"]]
            header |= arrays
            return cls(**header)
        except (KeyError, TypeError) as error:
            raise damaged_file(path, "it is not a data set") from error


def describe_shape(shape: Sequence[int]) -> str:
    """Write a shape as `3×32×32`."""
    return "×".join(map(str, shape))


def _pixel_scale(peak: float, white: float) -> str:
    done = "used as they are" if white == 1 else f"divided by {white:g}"
    return f"Pixels up to {peak:.5g} were {done}. For another scale, set `white_level`."


WORDING: Wording = {
    "stand_in": "{origin}",
    "sample": "Both splits are drawn from {of}.",
    "unverified": "Read from {file}, which no official checksum covers.",
    "partial_split": "The {split} split has {count:,} images here, and officially {official:,}.",
    "held_out": (
        "{count:,} of {total:,} points are held out as the test split "
        "(holdout {share:g}, seed {seed})."
    ),
    "transposed": "Left transposed, as its files hold it.",
    "upright": "Turned upright.",
    "not_images": "Left out {count:,} file(s) that are no images, such as {example}.",
    "resized": lambda count, total, size: (
        f"{count:,} of {total:,} images were resized to {describe_shape(size)}."
    ),
    "converted": lambda before, after: (
        f"Converted from {describe_shape(before)} to {describe_shape(after)}."
    ),
    "pixel_scale": _pixel_scale,
    "out_of_range": (
        "Warning: feature {feature} runs from {least:.4g} to {most:.4g} here, far outside the "
        "training points' {low:.4g} to {high:.4g}. Check that both are in the same units."
    ),
    "text_column": "The column '{column}' is left out, as it holds free text or IDs.",
    "constant_column": "The column '{column}' is left out, as it never changes.",
    "categories": "The column '{column}' is read as {count:,} categories.",
}
