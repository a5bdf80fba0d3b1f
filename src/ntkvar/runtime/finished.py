"""What finished jobs hand to a report: a listing of each job's entries in the store."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from ntkvar.results.store import Measurement, StoredArrays
from ntkvar.runtime.config import Config
from ntkvar.runtime.contract import Experiment
from ntkvar.storage import damaged_file, write_text

E = TypeVar("E", bound=Experiment)


def write_listing(path: Path, units: Mapping[str, Measurement], store: Path) -> None:
    """Write a job's output: all of each unit's result, with its arrays' places for its arrays."""
    listing = {}
    for name, unit in units.items():
        if not isinstance(unit.arrays, StoredArrays):
            raise TypeError(f"The arrays of {name} are not in the store. Use `Work.each`.")
        places = {
            array: (file.relative_to(store).as_posix(), key)
            for array, (file, key) in unit.arrays.places.items()
        }
        listing[name] = asdict(replace(unit, arrays={})) | {"arrays": places}
    write_text(path, json.dumps(listing))


def read_listing(path: Path) -> dict[str, dict[str, Any]]:
    """Return what `write_listing` wrote of each unit."""
    try:
        return dict(json.loads(path.read_bytes()))
    except ValueError as error:
        raise damaged_file(path, error) from error


class Results(Mapping[str, Measurement]):
    """The units of some jobs. Each is read when it is asked for, as all may exceed the memory."""

    def __init__(self, listings: Iterable[Path], store: Path) -> None:
        self._store = store
        self.listed = {name: unit for path in listings for name, unit in read_listing(path).items()}

    def __getitem__(self, name: str) -> Measurement:
        unit = self.listed[name]
        places = {array: (self._store / file, key) for array, (file, key) in unit["arrays"].items()}
        return Measurement.restore(unit, StoredArrays(places))

    def __iter__(self) -> Iterator[str]:
        return iter(self.listed)

    def __len__(self) -> int:
        return len(self.listed)


@dataclass(frozen=True)
class ExperimentResults(Generic[E]):
    """What an experiment's `report` is given."""

    name: str
    experiment: E
    config: Config
    files: list[Path]
    """The listing of each job, in the order of `jobs`."""
    folder: Path
    """Where to write. The workflow moves the files to the output folder once all are complete."""

    @property
    def stem(self) -> Path:
        """The outputs' path, without a suffix."""
        return self.folder / self.name

    @property
    def paper(self) -> E | None:
        """The paper's settings; None for a user's own experiment."""
        paper = self.config.paper.get(self.name)
        return paper if isinstance(paper, type(self.experiment)) else None

    @cached_property
    def results(self) -> Results:
        """Each unit's result, by its name."""
        return Results(self.files, self.config.store)
