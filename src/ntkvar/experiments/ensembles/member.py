"""All that a job needs to know of one member."""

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

    @property
    def name(self) -> str:
        """What the log and the job's file call it."""
        return f"{self.row}, ensemble {self.repeat}, member {self.index}"
