"""Computing the parts of the study."""

import numpy as np
import torch

from ntkvar.experiments.pnc import coverage, formulas, trained
from ntkvar.experiments.pnc.settings import (
    Diabetes,
    Draws,
    Growth,
    Part,
    Predictors,
    Recovery,
    Routes,
    Shapes,
)
from ntkvar.results.measurements import Measurement
from ntkvar.runtime.device import Compute
from ntkvar.runtime.work import Work


def compute_parts(work: Work) -> dict[str, Measurement]:
    """Return the raw arrays of each of a job's parts."""
    return work.each(measure_part)


def measure_part(part: Part, task: None, compute: Compute) -> Measurement:
    """Return the raw arrays of one part."""
    return Measurement(_compute(part, compute.seed, compute.device))


def _compute(part: Part, seed: int, device: torch.device) -> dict[str, np.ndarray]:
    match part:
        case Growth():
            return formulas.growth(part, seed)
        case Routes():
            return formulas.routes(part, seed)
        case Recovery():
            return formulas.recovery(part, seed)
        case Shapes():
            return coverage.shapes(part, seed)
        case Diabetes():
            return coverage.diabetes(part, seed)
        case Predictors():
            return trained.cost(part, seed, device)
        case Draws():
            return trained.draws(part, seed, device)
    if part.intervals.form == "kernel":
        return coverage.grid_cell(part, seed)
    width = part.intervals.width_per_point * part.points
    return coverage.grid_cell(part, seed, trained.mlp_factory(part.dimension, width, device))
