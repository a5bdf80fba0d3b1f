"""Settings of the target that measures what larger steps and bfloat16 do to the tables."""

from typing import Literal

from pydantic import Field

from ntkvar.config.ensembles import EnsembleSize
from ntkvar.config.experiment import Experiment


class Shortcuts(Experiment):
    """Each row that takes a shortcut, beside the same members trained without it."""

    kind: Literal["shortcuts"]
    on_request: bool = True
    """Build it only when it is named as a target."""
    tables: list[str] = Field(min_length=1)
    """The tables to measure. The top-level keys `rows` and `skip` narrow them down."""
    members: EnsembleSize | None = None
    """The most members of each row's first ensemble to compare; by default all."""

    def datasets(self) -> list[tuple[str, str]]:
        return []  # its twins read them

    def outputs(self, name: str) -> list[str]:
        return [f"{name}.json", f"{name}.csv"]
