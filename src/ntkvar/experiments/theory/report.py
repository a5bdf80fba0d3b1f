"""Writing the table or the figure of any kind on the theory."""

from collections.abc import Callable
from typing import Any

from ntkvar.experiments.theory.maps import write_maps
from ntkvar.experiments.theory.run import Run
from ntkvar.experiments.theory.scaling import write_scaling
from ntkvar.experiments.theory.settings import Study
from ntkvar.experiments.theory.sources import write_decomposition
from ntkvar.experiments.theory.sweeps import write_kernel_change, write_trained_gap
from ntkvar.runtime.finished import ExperimentResults

_WRITERS: dict[str, Callable[[Run[Any]], None]] = {
    "decomposition": write_decomposition,
    "variance_scaling": write_scaling,
    "kernel_change": write_kernel_change,
    "trained_gap": write_trained_gap,
    "single_point": write_maps,
}


def write(run: ExperimentResults[Study]) -> None:
    """Write the files of `outputs`, and judge the claims."""
    study = run.experiment
    _WRITERS[study.kind](Run(run.stem, study, run.paper, dict(run.results), run.config.run.seed))
