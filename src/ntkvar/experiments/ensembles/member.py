"""All that a job needs to know of one member."""

from pydantic import Field

from ntkvar.config.base import Settings
from ntkvar.config.data import DataSettings
from ntkvar.config.training import ModelSettings, Regime, Training, Variant


class MemberSpec(Settings):
    """Member `index` of ensemble `repeat` in a table's `row`."""

    row: str
    regime: Regime
    variant: Variant
    repeat: int
    index: int
    model: ModelSettings
    data: DataSettings
    training: Training
    cell: tuple[int, int] | None = Field(default=None, exclude_if=lambda cell: cell is None)
    """In a crossed design, the indices of its initial function and of its batch order."""

    @property
    def name(self) -> str:
        """What the log and the job's file call it."""
        cell = f", function {self.cell[0]}, order {self.cell[1]}" if self.cell else ""
        return f"{self.row}, ensemble {self.repeat}, member {self.index}{cell}"
