"""Settings of the calibration: the candidates, and the cells that they are tried on."""

from itertools import product
from typing import Annotated, Any, Literal

from pydantic import Field

from ntkvar.config.base import Count, NonNegative, Positive, Settings
from ntkvar.config.data import DataSettings
from ntkvar.config.ensembles import EnsembleSize
from ntkvar.config.experiment import Experiment
from ntkvar.config.training import ModelSettings, Training

PARTS = ("table6", "table4", "table3")
TABLES = ("", "_best", "_seeds", "_ranking", "_cells")


class Probe(Settings):
    """The calibration cells of one table."""

    model: ModelSettings
    """The network, but for what a candidate sets."""
    data: DataSettings
    """The points."""
    training: Training
    """How to train, but for `stop_loss`."""
    members: Annotated[list[EnsembleSize], Field(min_length=1)]
    """Ensemble sizes. Each of Table 6's is a candidate; the other tables take their largest."""
    seeds: Count = 2
    """Seeds for each finalist, counting up from the run's own."""
    shapes: list[tuple[Count, Count]] = Field(default_factory=list)
    """For Table 3, each cell's depth and width."""


class Calibration(Experiment):
    """Every combination of the candidates, ranked by its distance from the calibration cells."""

    kind: Literal["calibration"]
    on_request: bool = True
    """Build it only when it is named as a target."""
    sharpness: Annotated[list[Positive | Literal["relu"]], Field(min_length=1)]
    """Activations to try: softplus of each sharpness, and `relu`."""
    bias_std: Annotated[list[NonNegative], Field(min_length=1)]
    """Deviations of the initial biases to try."""
    stop_loss: Annotated[list[Positive], Field(min_length=1)]
    """Stopping losses to try. All come from one fit."""
    finalists: Count = 3
    """The best networks of the first seed, which are run with further seeds."""
    table6: Probe
    """The accuracies and AUROCs of its `lin` rows."""
    table4: Probe
    """The variances of its `lin` rows."""
    table3: Probe
    """Its kernel changes."""

    def networks(self) -> dict[str, dict[str, Any]]:
        """Return the model settings of each activation and bias deviation, by a name."""
        networks = {}
        for sharpness, bias_std in product(self.sharpness, self.bias_std):
            is_relu = sharpness == "relu"
            networks[f"{sharpness}_{bias_std}"] = {
                "activation": "relu" if is_relu else "softplus",
                "sharpness": 1.0 if is_relu else sharpness,
                "bias_std": bias_std,
            }
        return networks

    def probe(self, part: str) -> Probe:
        """Return one of `PARTS`."""
        return getattr(self, part)

    def datasets(self) -> list[tuple[str, str]]:
        return sorted({key for part in PARTS for key in self.probe(part).data.datasets()})

    def outputs(self, name: str) -> list[str]:
        return [f"{name}.json", *(f"{name}{table}.csv" for table in TABLES)]
