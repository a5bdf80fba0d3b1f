"""An experiment whose jobs are done, as its report sees it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from ntkvar.results.measurements import Measurement, describe_measurements, load_measurements
from ntkvar.runtime.config import Config
from ntkvar.runtime.contract import Experiment

E = TypeVar("E", bound=Experiment)


class Results(Mapping[str, Measurement]):
    """The units of some jobs. One job's are held at a time, as all may exceed the memory."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._files = {name: file for file in files for name in describe_measurements(file)}
        self._load = lru_cache(1)(lambda file: load_measurements([file]))

    def __getitem__(self, name: str) -> Measurement:
        return self._load(self._files[name])[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


@dataclass(frozen=True)
class ExperimentResults(Generic[E]):
    """What an experiment's `report` is given."""

    name: str
    experiment: E
    config: Config
    files: list[Path]
    """The results of each job, in the order of `jobs`."""
    request: str
    """A hash of all that the outputs are asked to be made from."""

    @property
    def stem(self) -> Path:
        """The outputs' path, without a suffix."""
        return self.config.outputs / self.name

    @property
    def paper(self) -> E | None:
        """The paper's settings; None for a user's own experiment."""
        paper = self.config.paper.get(self.name)
        return paper if isinstance(paper, type(self.experiment)) else None

    @cached_property
    def results(self) -> Results:
        """Each unit's result, by its name."""
        return Results(self.files)
