"""What the workflow asks of every kind of experiment."""

from abc import abstractmethod
from collections.abc import Collection
from typing import Self

from ntkvar.config.base import Settings


class Experiment(Settings):
    """One block under `experiments`: a table, a figure or a study."""

    kind: str
    """Which settings the block takes, and which rules build it."""
    title: str = ""
    """Heading of the output."""
    caption: str = ""
    """Text under the heading."""
    on_request: bool = False
    """Build it only when it is named as a target, and leave it out of the appendix."""

    def row_names(self) -> list[str]:
        """Return the rows that can run by themselves; none unless it is a table."""
        return []

    def only(self, rows: Collection[str]) -> Self:
        """Return the experiment with just those of its rows that are among `rows`."""
        return self

    @abstractmethod
    def datasets(self) -> list[tuple[str, str]]:
        """Return each `(name, split)` that the experiment reads."""

    @abstractmethod
    def outputs(self, name: str) -> list[str]:
        """Return the names of the files that it writes to the output folder, `<name>.json` too."""
