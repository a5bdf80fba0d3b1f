"""A checked config, as jobs and reports see it. `ntkvar.pipeline.load` makes one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from ntkvar.config.data import DatasetSource
from ntkvar.config.run import RunSettings
from ntkvar.config.training import DEFAULT_MEMORY_MB
from ntkvar.runtime.contract import Experiment

PAPER_MEMORY_MB = 12 * 1024


@dataclass(frozen=True)
class Config:
    """A checked config. Experiments are keyed by the stem of their files, which is their target."""

    run: RunSettings
    datasets: dict[str, DatasetSource]
    experiments: dict[str, Experiment]
    """Those that are not skipped."""
    skipped: dict[str, str]
    """The others, each with the entry of `skip` that leaves it out; empty if `rows` does."""
    paper: dict[str, Experiment]
    """The paper's own settings of each built-in experiment."""
    stand_ins: frozenset[str]
    """The data sets that embedded images replace. Titles and labels say so, unless `GENUINE`."""
    load: Callable[[Mapping[str, Any]], "Config"] = field(repr=False, compare=False)
    """The function that made it from the user's keys."""

    @property
    def embedded(self) -> bool:
        """Whether this is a scale at which stand-ins replace the paper's data sets."""
        return self.run.embedded

    @property
    def results(self) -> Path:
        """The folder of this scale's intermediate files."""
        return self.run.results_dir / self.run.scale

    @property
    def store(self) -> Path:
        """The folder of computed units, which all scales share."""
        return self.run.results_dir / "store"

    @property
    def outputs(self) -> Path:
        """The folder of this scale's tables and figures."""
        return self.run.output_dir / self.run.scale

    @property
    def cache(self) -> Path:
        """The folder of downloads and environments."""
        return self.run.cache_dir or user_cache_path("ntkvar")

    @property
    def compute(self) -> dict[str, Any]:
        """The settings that a numerical job's bits depend on, beside its experiment's."""
        run, is_paper = self.run, self.run.scale == "paper"
        return {
            "seed": run.seed,
            "device": run.wanted_device,
            "threads": run.threads,
            "memory_mb": run.memory_mb or (PAPER_MEMORY_MB if is_paper else DEFAULT_MEMORY_MB),
        }

    @property
    def appendix(self) -> list[str]:
        """The experiments that the target `all` builds."""
        return [name for name, block in self.experiments.items() if not block.on_request]

    def changed(self, **keys: Any) -> "Config":
        """Return the config that these top-level keys would give."""
        return self.load(self.run.model_dump() | keys)

    def why_skipped(self, name: str) -> str:
        """Return a sentence that names the setting which leaves an experiment out."""
        entry = self.skipped[name]
        setting = f"skip={entry}" if entry else f"rows={','.join(self.run.rows)}"
        return f"{name} is left out by {setting}."

    def resolved(self) -> dict[str, Any]:
        """Return every setting in force, as JSON values."""
        used = {name for block in self.experiments.values() for name, _ in block.datasets()}
        datasets = {name: source for name, source in self.datasets.items() if name in used}
        return self.run.model_dump(mode="json") | {
            key: {name: block.model_dump(mode="json") for name, block in blocks.items()}
            for key, blocks in (("datasets", datasets), ("experiments", self.experiments))
        }
