"""The result of a unit of any experiment, as the store keeps it and the report reads it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from ntkvar.notes import Note
from ntkvar.results.version1 import upgrade_unit
from ntkvar.storage import StrPath, load_arrays, save_arrays


@dataclass(frozen=True)
class Measurement:
    """The numbers of one unit."""

    arrays: Mapping[str, np.ndarray]
    remarks: list[Note] = field(default_factory=list)
    """Notes on this unit alone: a jitter, or members that did not converge."""
    data_notes: list[Note] = field(default_factory=list)
    stand_in: bool = False
    details: dict[str, Any] = field(default_factory=dict)
    """Whatever else was found, as JSON values."""
    makers: list[Mapping[str, Any]] = field(default_factory=list)
    """The commit, conditions, device and versions behind it."""
    address: str = ""
    """Where in the store it lies."""

    @classmethod
    def restore(cls, stored: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        """Return a unit from its JSON form and its arrays."""
        notes = {key: [Note(**note) for note in stored[key]] for key in ("remarks", "data_notes")}
        fields: dict[str, Any] = {**stored, **notes, "arrays": arrays}
        return cls(**fields)


def save_measurements(path: StrPath, cells: Mapping[str, Measurement]) -> None:
    """Write some units."""
    arrays = {f"{name}/{key}": a for name, cell in cells.items() for key, a in cell.arrays.items()}
    described = {
        name: asdict(replace(cell, arrays={})) | {"arrays": list(cell.arrays)}
        for name, cell in cells.items()
    }
    save_arrays(path, arrays, {"cells": described})


def load_measurements(paths: Iterable[StrPath]) -> dict[str, Measurement]:
    """Read the units of several files."""
    cells = {}
    for arrays, header in map(load_arrays, paths):
        for name, stored in header["cells"].items():
            own = {key: arrays[f"{name}/{key}"] for key in stored["arrays"]}
            cells[name] = Measurement.restore(upgrade_unit(stored), own)
    return cells


def describe_measurements(path: StrPath) -> dict[str, dict[str, Any]]:
    """Read all of a file's units but their arrays."""
    return load_arrays(path, header_only=True)[1]["cells"]
