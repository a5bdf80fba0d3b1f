"""How the settings that ran differ from the paper's."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ntkvar.results.record import Setting

# On this many random images a set, an AUROC is within about 0.005 of the whole set's.
ENOUGH_EVALUATION_POINTS = 2000
# The paper does not say how large these tables' ensembles are.
ASSUMED_ENSEMBLE_SIZE = ("table6",)
_ORDER: tuple[Setting, ...] = ("paper", "reduced", "stand-in")
_LARGER_STEPS = ("step_factor", "warmup_steps")

Difference = tuple[str, Any, Any]
"""A setting's dotted key, our value and the paper's."""


def differences(
    ours: Mapping[str, Any], paper: Mapping[str, Any], name: str = ""
) -> list[Difference]:
    """Return the settings that count, in the experiment `name`, and are not the paper's."""
    return [found for found in _differences(ours, paper) if not _is_harmless(*found, name)]


def reductions(ours: Mapping[str, Any], paper: Mapping[str, Any], name: str = "") -> list[str]:
    """Return a phrase, such as `model.width 32 (paper: 256)`, for each of the `differences`."""
    return [
        f"{key} {show(value)} (paper: {show(original)})"
        for key, value, original in differences(ours, paper, name)
        for show in [_show_range if key == "widths" else _show]
    ]


def distance(found: Iterable[Difference]) -> tuple[float, float]:
    """Return how far these differences take a run from the paper: shortcuts second, all else first.

    A number counts by the logarithm of its ratio to the paper's, and any other setting as 1.
    """
    sums = [0.0, 0.0]
    for key, value, original in found:
        pair = (max(value), max(original)) if key == "widths" else (value, original)
        are_sizes = all(type(number) in (int, float) and number > 0 for number in pair)
        sums[_is_shortcut(key, value)] += abs(math.log(pair[0] / pair[1])) if are_sizes else 1
    return sums[0], sums[1]


def shortcut_of(ours: Mapping[str, Any], paper: Mapping[str, Any], name: str = "") -> str | None:
    """Return a text such as `step_factor 8; bfloat16`, if only such settings differ."""
    found = [(key.rpartition(".")[2], value) for key, value, _ in differences(ours, paper, name)]
    if not all(_is_shortcut(*difference) for difference in found):
        return None
    phrases = (f"{key} {value:g}" if key in _LARGER_STEPS else value for key, value in found)
    return "; ".join(sorted(phrases)) or None


def group_alike(reduced: Iterable[tuple[str, Iterable[str]]]) -> dict[str, list[str]]:
    """Return each distinct list of reductions as text, with the names of the parts that have it."""
    alike = defaultdict(list)
    for name, phrases in reduced:
        if text := "; ".join(phrases):
            alike[text].append(name)
    return alike


def setting_of(stand_in: bool, reduced: Iterable[str]) -> Setting:
    """Return the label of a result, from its data and its reductions."""
    return "stand-in" if stand_in else "reduced" if list(reduced) else "paper"


def furthest(settings: Iterable[Setting]) -> Setting:
    """Return the one that is furthest from the paper."""
    return max(settings, key=_ORDER.index)


def _differences(
    ours: Mapping[str, Any], paper: Mapping[str, Any], prefix: str = ""
) -> Iterator[Difference]:
    for key, value in ours.items():
        original = paper.get(key)
        if isinstance(value, Mapping) and isinstance(original, Mapping):
            yield from _differences(value, original, f"{prefix}{key}.")
        elif value != original:
            yield f"{prefix}{key}", value, original


def _is_shortcut(key: str, value: Any) -> bool:
    return key.rpartition(".")[2] in _LARGER_STEPS or value == "bfloat16"


def _is_harmless(key: str, value: Any, original: Any, name: str) -> bool:
    key = key.rpartition(".")[2]
    if key == "eval_size":
        return value is None or value >= ENOUGH_EVALUATION_POINTS
    if key == "members":
        return name in ASSUMED_ENSEMBLE_SIZE and value > original
    if key == "draws":
        return bool(value > original)
    if key == "widths":
        return set(value) >= set(original)
    if key == "precision":  # TF32 is torch's default on the authors' cards
        return value in ("float32", "tf32")
    return key in ("ood", "variants", "repeats")  # these choose cells, or say how often each is run


def _show_range(values: list[int]) -> str:
    return f"{len(values)} from {min(values):,} to {max(values):,}"


def _show(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_show, value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,g}"
    return "unset" if value is None else str(value).lower() if type(value) is bool else str(value)
