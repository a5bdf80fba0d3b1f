"""The store of computed units, which folders, seeds and machines may share.

    <store>/<hash of the settings, data and seed>/<hash of the conditions>.<item>.npz

The conditions are the code, a user's model, the kind of device, torch's version, the threads and
the memory. A file's place and date decide nothing.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np

from ntkvar.config.run import Reuse
from ntkvar.notes import Note
from ntkvar.progress import logger
from ntkvar.results.version1 import upgrade_unit
from ntkvar.storage import StrPath, fingerprint, load_arrays, save_arrays

RESULT = "result"
"""The item that says that a unit is computed. Only what can be derived may be written after it."""

Place = tuple[Path, str]
"""A file in the store, and the name of an array in it."""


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


def save_measurement(path: StrPath, unit: Measurement) -> None:
    """Write one file of the store."""
    arrays = {f"{RESULT}/{key}": array for key, array in unit.arrays.items()}
    described = asdict(replace(unit, arrays={})) | {"arrays": list(unit.arrays)}
    save_arrays(path, arrays, {"cells": {RESULT: described}})


def load_measurement(path: StrPath) -> Measurement:
    """Read what `save_measurement` wrote, in this release or an earlier one."""
    arrays, header = load_arrays(path)
    stored = header["cells"][RESULT]
    own = {key: arrays[f"{RESULT}/{key}"] for key in stored["arrays"]}
    return Measurement.restore(upgrade_unit(stored), own)


class ModelIdentity(TypedDict):
    """What one seeded draw of a user's model is like."""

    digest: str
    """A hash of its source, and of every bit of its weights, outputs and training pass."""
    layout: str
    """A hash of its tensors' names and sizes, which of them train, and its dropout rates."""
    weights: float
    """A checksum that rounding hardly moves."""
    outputs: list[float]
    tolerance: float
    """How far rounding may move the outputs, relative to the largest."""


def same_network(one: ModelIdentity, other: ModelIdentity) -> bool:
    """Whether two draws agree up to rounding, whatever their source."""
    if (one["layout"], len(one["outputs"])) != (other["layout"], len(other["outputs"])):
        return False
    allowed = one["tolerance"] * np.abs(one["outputs"]).max(initial=0)
    same_outputs = np.allclose(one["outputs"], other["outputs"], rtol=0, atol=allowed)
    return same_outputs and abs(one["weights"] - other["weights"]) < one["tolerance"] / 10


class StoredArrays(dict[str, np.ndarray]):
    """Arrays read from the store. They keep their `places`, so that nothing need copy them."""

    def __init__(self, places: Mapping[str, Place]) -> None:
        self.places = places
        paths = {path for path, _ in places.values()}
        files = {path: load_measurement(path).arrays for path in paths}
        super().__init__({name: files[path][key] for name, (path, key) in places.items()})


@dataclass(frozen=True)
class Entry:
    """The files that come from computing a unit once. Each holds one item, such as its weights."""

    folder: Path
    name: str
    maker: Mapping[str, Any]
    """What this process says of each file that it writes."""

    @classmethod
    def at(cls, store: Path, address: str) -> "Entry":
        """Return the entry at an `address`, for reading."""
        return cls((store / address).parent, Path(address).name, {"conditions": None})

    @property
    def address(self) -> str:
        """Where in the store it lies."""
        return f"{self.folder.name}/{self.name}"

    def path(self, item: str) -> Path:
        """Return the file of an item, which may not exist."""
        path = self.folder / f"{self.name}.{item}.npz"
        if (own := fingerprint(self.maker["conditions"])) == self.name or path.exists():
            return path
        # Files from other code or hardware get their own suffix.
        return path.with_suffix(f".{own}.npz")

    def has(self, *items: str) -> bool:
        """Whether all of these items are stored."""
        return all(self.path(item).exists() for item in items)

    def read(self, item: str = RESULT) -> Measurement:
        """Return an item."""
        path = self.path(item)
        stored = load_measurement(path)
        return replace(stored, arrays=StoredArrays({key: (path, key) for key in stored.arrays}))

    def write(self, measurement: Measurement, item: str = RESULT) -> None:
        """Store an item, with what made it."""
        save_measurement(self.path(item), replace(measurement, makers=[self.maker]))

    def made_by(self) -> Mapping[str, Any]:
        """Return the `maker` of the process that computed the unit."""
        _, header = load_arrays(self.path(RESULT), header_only=True)
        (maker,) = header["cells"][RESULT]["makers"]
        return dict(maker)


@dataclass(frozen=True)
class Store:
    """A store, as one job sees it."""

    folder: Path
    reuse: Reuse = "exact"
    commit: str | None = None

    def find(
        self,
        name: str,
        key: str,
        maker: Mapping[str, Any],
        is_usable: Callable[[Entry], bool] = lambda entry: True,
    ) -> tuple[Entry, bool]:
        """Return the entry to take for a unit and True, or else the one to fill and False.

        `maker` holds the `conditions` of this job, and a user's `model`. `name` is for the log.
        """
        folder, maker = self.folder / key, {"commit": self.commit, **maker}
        own = Entry(folder, fingerprint(maker["conditions"]), maker)
        if own.has(RESULT) and is_usable(own):
            return own, True
        finished = sorted(folder.glob(f"[!.]*.{RESULT}.npz"))
        entries = [replace(own, name=path.name.partition(".")[0]) for path in finished]
        reusable = _with_same_model(entries) if self.reuse == "settings" else []
        if entry := next(filter(is_usable, reusable), None):
            return entry, True
        if entries:
            differing = min(map(_differences, entries), key=len)
            reason = f"it is stored only with other {' and '.join(differing)}"
            if not differing or reusable:
                reason = "what is stored of it does not suffice"
            logger.info("%s is computed again, as %s.", name, reason)
        return own, False

    def keep(self, array: np.ndarray) -> Place:
        """Store an array that many units share, such as a test set's targets."""
        path = self.folder / "shared" / f"{fingerprint(array)}.npz"
        if not path.exists():
            save_measurement(path, Measurement({"array": array}))
        return path, "array"


def _with_same_model(entries: Iterable[Entry]) -> list[Entry]:
    """Return the entries whose model built the same network as this job's.

    Version 0.1 recorded no identity. Its entries serve only if no later one shows another network.
    """
    known, unknown, has_changed = [], [], False
    for entry in entries:
        ours = entry.maker.get("model")
        if not (theirs := ours and entry.made_by().get("model")):
            unknown.append(entry)
        elif same_network(ours, theirs):
            known.append(entry)
        else:
            has_changed = True
    return known if has_changed else known + unknown


def _differences(entry: Entry) -> list[str]:
    theirs = entry.made_by()["conditions"]
    return [key for key, ours in entry.maker["conditions"].items() if theirs.get(key) != ours]


def index_file(store: Path, request: str) -> Path:
    """Return the file that lists the units behind the output whose provenance has `request`."""
    return store / "outputs" / f"{request}.json"
