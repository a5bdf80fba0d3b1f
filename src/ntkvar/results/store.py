"""The store of computed units, which folders, seeds and machines may share.

    <store>/<hash of the settings, data and seed>/<hash of the conditions>.<part>.npz

The conditions are the code, the kind of device, torch's version, the threads and the memory.
A file's place and date decide nothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ntkvar.config.run import Reuse
from ntkvar.progress import logger
from ntkvar.results.measurements import (
    Measurement,
    describe_measurements,
    load_measurements,
    save_measurements,
)
from ntkvar.storage import fingerprint

RESULT = "result"
"""The part that says that a unit is computed. Only what can be derived may be written after it."""


@dataclass(frozen=True)
class Entry:
    """The files that come from computing a unit once."""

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

    def path(self, part: str) -> Path:
        """Return the file of a part, which may not exist."""
        path = self.folder / f"{self.name}.{part}.npz"
        if (own := fingerprint(self.maker["conditions"])) == self.name or path.exists():
            return path
        # What is added under other conditions must not pass for the work of the first.
        return path.with_suffix(f".{own}.npz")

    def has(self, *parts: str) -> bool:
        """Whether all of these parts are stored."""
        return all(self.path(part).exists() for part in parts)

    def read(self, part: str = RESULT) -> Measurement:
        """Return a part."""
        return load_measurements([self.path(part)])[RESULT]

    def write(self, measurement: Measurement, part: str = RESULT) -> None:
        """Store a part, with what made it."""
        save_measurements(self.path(part), {RESULT: replace(measurement, makers=[self.maker])})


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
        serves: Callable[[Entry], bool] = lambda entry: True,
    ) -> tuple[Entry, bool]:
        """Return the entry to take for a unit and True, or else the one to fill and False.

        `maker` holds the `conditions` of this job. `name` is for the log.
        """
        folder, maker = self.folder / key, {"commit": self.commit, **maker}
        own = Entry(folder, fingerprint(maker["conditions"]), maker)
        finished = sorted(folder.glob(f"[!.]*.{RESULT}.npz"))
        others = [replace(own, name=path.name.partition(".")[0]) for path in finished]
        for entry in [own, *(others if self.reuse == "settings" else ())]:
            if entry.has(RESULT) and serves(entry):
                return entry, True
        if finished:
            differing = min((_differences(path, maker) for path in finished), key=len)
            reason = f"it is stored only with other {' and '.join(differing)}"
            if not differing or self.reuse == "settings":
                reason = "what is stored of it does not suffice"
            logger.info("%s is computed again, as %s.", name, reason)
        return own, False


def _differences(path: Path, maker: Mapping[str, Any]) -> list[str]:
    (theirs,) = describe_measurements(path)[RESULT]["makers"]
    return [
        key for key, ours in maker["conditions"].items() if theirs["conditions"].get(key) != ours
    ]


def index_file(store: Path, request: str) -> Path:
    """Return the file that lists the units behind the output whose provenance has `request`."""
    return store / "outputs" / f"{request}.json"
