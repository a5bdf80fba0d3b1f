"""The top-level config keys."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from ntkvar.config.base import Count, Integer, NonNegative, Settings, SmallCount
from ntkvar.config.training import Precision

Scale = Literal["test", "demo", "cpu", "paper"]
Reuse = Literal["exact", "settings"]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]


class RunSettings(Settings):
    """One run of the workflow. The defaults are in `config/config.yaml`."""

    scale: Scale
    """`test` and `demo` use embedded data, `cpu` and `paper` the real sets."""
    seed: Annotated[Integer, Field(ge=0)]
    """Root of every random stream."""
    device: Literal["auto", "cpu", "cuda"]
    """`auto` takes a GPU if there is one; at the scale `paper` it insists on one."""
    data_dir: Folder | None
    """Searched first for data sets, and never written to."""
    cache_dir: Folder | None
    """Holds downloads and the neural-tangents environment; by default the user's cache."""
    results_dir: Folder
    """Holds the store, and in a subfolder for each scale the prepared data and the logs."""
    output_dir: Folder
    """Holds the tables and figures, in a subfolder for each scale."""
    skip: list[str]
    """Data sets, experiments or `neural_tangents` to leave out: a list, or `a,b,c`."""
    rows: list[str] = Field(default_factory=list)
    """Run only these rows of the tables: a list, or `lin,lin-c`. A table with none is left out."""
    precision: Precision | None = None
    """For all training that does not set its own; by default `tf32` on a GPU at the scale
    `paper`, and else `float32`."""
    larger_steps: bool = False
    """Train Tables 3 to 6 in fewer, larger steps. The target `shortcuts` measures the effect."""
    jobs_per_gpu: SmallCount = 1
    """Jobs that share a GPU, so that one computes while another starts."""
    threads: SmallCount
    """Threads of each numerical job. Results depend on this in their last bits."""
    memory_mb: Count | None
    """Working memory of each numerical job; by default 1,024, and 12,288 at the scale `paper`."""
    checkpoint_minutes: NonNegative
    """Time between the checkpoints of a member in training."""
    reuse: Reuse = "exact"
    """`exact` takes a stored unit only if its code, kind of device, torch, `threads` and
    `memory_mb` are this run's. `settings` takes any with the same settings, data and seed."""
    keep_weights: bool = True
    """Store the weights of tables' members, to load them or to add a data set without training."""
    datasets: dict[str, Any] = Field(default_factory=dict)
    """Your own data sets by name, or changes to the built-in ones."""
    experiments: dict[str, Any] = Field(default_factory=dict)
    """Your own experiments by name, or changes to the paper's."""

    @property
    def embedded(self) -> bool:
        """Whether this is a scale at which embedded images replace the paper's data sets."""
        return self.scale in ("test", "demo")

    @property
    def wanted_device(self) -> str:
        """`device`, but weeks of training must not start on a CPU because a driver is missing."""
        return "cuda" if (self.scale, self.device) == ("paper", "auto") else self.device

    @field_validator("skip", "rows", mode="before")
    @classmethod
    def _split_commas(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [name.strip() for name in value.split(",") if name.strip()]
        return [] if value is None else value

    @field_validator("datasets", "experiments", mode="before")
    @classmethod
    def _allow_empty(cls, value: Any) -> Any:
        return {} if value is None else value

    @field_validator("data_dir", "cache_dir", "results_dir", "output_dir", mode="before")
    @classmethod
    def _allow_numeric_names(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value
