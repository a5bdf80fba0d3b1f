"""How the settings that ran differ from the paper's, row by row and curve by curve."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from ntkvar.notes import Note
from ntkvar.results.notes import fold
from ntkvar.results.record import Record, Setting
from ntkvar.runtime.contract import Experiment

WHOLE = ""
"""The one part of an output that has neither rows nor curves."""
# On this many random images a set, an AUROC is within about 0.005 of the whole set's.
ENOUGH_EVALUATION_POINTS = 2000
# The paper does not say how large these tables' ensembles are.
ASSUMED_ENSEMBLE_SIZE = ("table6",)
_ORDER: tuple[Setting, ...] = ("paper", "reduced", "stand-in")
_LARGER_STEPS = ("step_factor", "warmup_steps")
_NOT_NUMERICAL = {"title", "caption", "on_request", "cells_per_job"}

Difference = tuple[str, Any, Any]
"""A setting's dotted key, our value and the paper's."""


@dataclass(frozen=True)
class Departure:
    """How one part differs from the paper's."""

    note: Note | None = None
    """None if it does not."""
    shortcut: str | None = None
    distance: tuple[float, float] = (0.0, 0.0)


def compare_parts(name: str, experiment: Experiment, paper: Experiment) -> dict[str, Departure]:
    """Return how each part of the experiment `name` differs from the paper's."""
    parts, originals = experiment.parts(), paper.parts(like=experiment)
    if not parts:
        parts, originals = (
            {WHOLE: e.model_dump(exclude=_NOT_NUMERICAL)} for e in (experiment, paper)
        )
    departures = dict.fromkeys(parts, Departure(Note("not_in_paper")))
    for part in parts.keys() & originals.keys():
        found = differences(parts[part], originals[part], name)
        shortcut = shortcut_of(parts[part], originals[part], name)
        note = Note.of(
            "shortcuts" if shortcut else "reduced", differences=to_jsonable_python(found)
        )
        departures[part] = Departure(note if found else None, shortcut, _distance(found))
    return departures


def label_run(
    record: Record, experiment: Experiment, paper: Experiment | None, stand_ins: Collection[str]
) -> None:
    """Enter in `record` how each part differs from the paper's. `stand_ins` lists parts."""
    record.stand_in = bool(stand_ins)
    notes, settings = [], dict[str, Setting]()
    departures = compare_parts(record.name, experiment, paper) if paper else {}
    for part, departure in departures.items():
        settings[part] = (
            "stand-in" if part in stand_ins else "reduced" if departure.note else "paper"
        )
        notes += [departure.note.on(part)] if departure.note else []
    record.shortcuts = {part: d.shortcut for part, d in departures.items() if d.shortcut}
    record.notes = fold([*notes, *record.notes], experiment.parts())
    set_settings(record, settings, paper)


def set_settings(record: Record, settings: Mapping[str, Setting], paper: Experiment | None) -> None:
    """Enter each part's label, and the whole's. A figure that lacks a curve is reduced."""
    record.row_settings = {part: setting for part, setting in settings.items() if part != WHOLE}
    labels = list(settings.values())
    curves = paper.parts() if paper and not paper.row_names() else {}
    if labels and (absent := [curve for curve in curves if curve not in settings]):
        record.notes.append(Note.of("absent", parts=absent))
        labels.append("reduced")
    record.setting = furthest(labels) if labels else None


def differences(
    ours: Mapping[str, Any], paper: Mapping[str, Any], name: str = ""
) -> list[Difference]:
    """Return the settings that count, in the experiment `name`, and are not the paper's."""
    return [found for found in _differences(ours, paper) if not _is_harmless(*found, name)]


def shortcut_of(ours: Mapping[str, Any], paper: Mapping[str, Any], name: str = "") -> str | None:
    """Return a text such as `step_factor 8; bfloat16`, if only such settings differ."""
    found = [(key.rpartition(".")[2], value) for key, value, _ in differences(ours, paper, name)]
    if not all(_is_shortcut(*difference) for difference in found):
        return None
    phrases = (f"{key} {value:g}" if key in _LARGER_STEPS else value for key, value in found)
    return "; ".join(sorted(phrases)) or None


def furthest(settings: Iterable[Setting]) -> Setting:
    """Return the one that is furthest from the paper."""
    return max(settings, key=_ORDER.index)


def _distance(found: Iterable[Difference]) -> tuple[float, float]:
    """Return how far these differences take a run from the paper: shortcuts second, all else first.

    A number counts by the logarithm of its ratio to the paper's, and any other setting as 1.
    """
    sums = [0.0, 0.0]
    for key, value, original in found:
        pair = (max(value), max(original)) if key == "widths" else (value, original)
        are_sizes = all(type(number) in (int, float) and number > 0 for number in pair)
        sums[_is_shortcut(key, value)] += abs(math.log(pair[0] / pair[1])) if are_sizes else 1
    return sums[0], sums[1]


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
        return value is None or value >= min(ENOUGH_EVALUATION_POINTS, original or math.inf)
    if key == "members":
        return name in ASSUMED_ENSEMBLE_SIZE and value > original
    if key in ("draws", "kernels"):  # the paper does not say how many
        return bool(value > original)
    if key == "widths":
        return set(value) >= set(original)
    if key == "precision":  # TF32 is torch's default on the authors' cards
        return value in ("float32", "tf32")
    return key in ("ood", "variants", "repeats")  # these choose cells, or say how often each is run
