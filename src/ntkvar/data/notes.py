"""The words for each kind of note on a data set."""

from ntkvar.notes import Wording


def _shape(sides: list[int]) -> str:
    return "×".join(map(str, sides))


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
        f"{count:,} of {total:,} images were resized to {_shape(size)}."
    ),
    "converted": lambda before, after: f"Converted from {_shape(before)} to {_shape(after)}.",
    "pixel_scale": _pixel_scale,
    "out_of_range": (
        "Warning: feature {feature} runs from {least:.4g} to {most:.4g} here, far outside the "
        "training points' {low:.4g} to {high:.4g}. Check that both are in the same units."
    ),
    "text_column": "The column '{column}' is left out, as it holds free text or IDs.",
    "constant_column": "The column '{column}' is left out, as it never changes.",
    "categories": "The column '{column}' is read as {count:,} categories.",
}
