"""Settings of the calibration: the candidates, and the cells that they are tried on."""

from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from ntkvar.config.base import Count, NonNegative, Positive, Settings
from ntkvar.config.data import DataSettings
from ntkvar.config.training import ModelSettings, Training
from ntkvar.experiments.ensembles.settings import EnsembleSize
from ntkvar.layout import PUBLISHED
from ntkvar.runtime.contract import Experiment, Job, Step

if TYPE_CHECKING:
    from ntkvar.runtime.config import Config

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


class Candidate(Settings):
    """One network on one table's cells, at every stopping loss."""

    part: str
    probe: Probe
    network: dict[str, Any]
    """Empty for a finalist, until the first seed has shown which network that is."""
    stop_losses: list[float]
    place: int = 0
    """A finalist's rank, from 1."""

    @property
    def data(self) -> DataSettings:
        """The points."""
        return self.probe.data

    @property
    def model(self) -> ModelSettings:
        """The network."""
        return self.probe.model.model_copy(update=self.network)


_HERE = "ntkvar.experiments.calibration"
_COST = "ntkvar.experiments.costs:candidates_cost"
_METRICS = ("ntkvar.evaluation.metrics", "ntkvar.evaluation.points")
CANDIDATES = Step("measure_candidate", f"{_HERE}.compute:candidates", cost=_COST, modules=_METRICS)
FINALISTS = Step(
    "measure_finalist",
    f"{_HERE}.finalists:finalists",
    cost=_COST,
    modules=(*_METRICS, f"{_HERE}.compute", f"{_HERE}.ranking"),
    files=(PUBLISHED,),
)


class Calibration(Experiment):
    """Every combination of the candidates, ranked by its distance from the calibration cells."""

    steps = (CANDIDATES, FINALISTS)
    report = f"{_HERE}.report:write"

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

    def units(self) -> dict[str, Candidate]:
        """Return every network on each table, for the run's own seed."""
        return {
            f"{part}-{name}": self._candidate(part, network)
            for part in PARTS
            for name, network in self.networks().items()
        }

    def jobs(self, name: str, config: "Config") -> list[Job]:
        """Add the finalists at further seeds."""
        jobs = super().jobs(name, config)
        first_seed = tuple(range(len(jobs)))
        for part, place in product(PARTS, range(1, min(self.finalists, len(self.networks())) + 1)):
            for more in range(1, self.probe(part).seeds):
                units = {f"{part}-finalist{place}-{more}": self._candidate(part, {}, place)}
                jobs.append(Job(name, len(jobs), FINALISTS, units, first_seed, seed_offset=more))
        return jobs

    def _candidate(self, part: str, network: dict[str, Any], place: int = 0) -> Candidate:
        probe = self.probe(part).model_copy(update={"seeds": 1})  # more of them change no cell
        stops = self.stop_loss
        return Candidate(part=part, probe=probe, network=network, stop_losses=stops, place=place)

    def outputs(self, name: str) -> list[str]:
        return [f"{name}.json", *(f"{name}{table}.csv" for table in TABLES)]
