"""Writing the table or the figure of any kind on the theory."""

from collections.abc import Callable
from typing import Any

from ntkvar.experiments.theory.curves import Run
from ntkvar.experiments.theory.maps import write_maps
from ntkvar.experiments.theory.scaling import draw_scaling, write_scaling
from ntkvar.experiments.theory.settings import KernelChange, Study, VarianceScaling
from ntkvar.experiments.theory.sweeps import (
    KERNEL_CHANGE,
    TRAINED_GAP,
    draw_sweep,
    write_kernel_change,
    write_trained_gap,
)
from ntkvar.report.outputs import Merged
from ntkvar.runtime.finished import ExperimentResults

_WRITERS: dict[str, Callable[[Run[Any]], None]] = {
    "variance_scaling": write_scaling,
    "kernel_change": write_kernel_change,
    "trained_gap": write_trained_gap,
    "single_point": write_maps,
}


def write(run: ExperimentResults[Study]) -> None:
    """Write the files of `outputs`, and judge the claims."""
    study = run.experiment
    _WRITERS[study.kind](Run(run.stem, study, run.paper, dict(run.results), run.config.run.seed))


def merge_curves(merged: Merged) -> None:
    """Render the table or the figure of curves from several runs."""
    study = merged.experiment
    if study.row_names():
        merged.write_table()
    elif merged.is_copy:
        return
    elif isinstance(study, VarianceScaling):
        draw_scaling(merged)
    else:
        draw_sweep(merged, KERNEL_CHANGE if isinstance(study, KernelChange) else TRAINED_GAP)
