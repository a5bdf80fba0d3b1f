"""Run the parts of the study. Those that train networks are computed here."""

from functools import partial

import numpy as np
import torch
from torch import nn

from ntkvar.adapters.factory import ModelFactory
from ntkvar.experiments.pnc import coverage, formulas
from ntkvar.experiments.pnc.problems import standardised_sines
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
from ntkvar.models.parameterised import mlp
from ntkvar.pnc.intervals import Sample
from ntkvar.pnc.networks import Networks
from ntkvar.pnc.ridge import KernelFits
from ntkvar.progress import track
from ntkvar.results.store import Measurement
from ntkvar.runtime.device import Compute
from ntkvar.runtime.work import Work
from ntkvar.seeds import derive_seed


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
            return _predictors(part, seed, device)
        case Draws():
            return _draws(part, seed, device)
    if part.intervals.form == "kernel":
        return coverage.grid_cell(part, seed)
    width = part.intervals.width_per_point * part.points
    return coverage.grid_cell(part, seed, _mlp_factory(part.dimension, width, device))


def _mlp_factory(dimension: int, width: int, device: torch.device) -> ModelFactory:
    """Return the factory of the study's network, which has one hidden layer."""
    return partial(_mlp, dimension, width, device)


def _predictors(part: Predictors, seed: int, device: torch.device) -> dict[str, np.ndarray]:
    """Return the predictions of `ĥ` and of `h*`, each `(training sets, networks, queries)`."""
    make_model = _mlp_factory(part.dimension, part.width, device)
    single, corrected = np.empty((2, part.training_sets, part.networks, part.queries))
    converged = np.empty(single.shape[:2], dtype=bool)
    for at in track(list(np.ndindex(converged.shape)), "Pairs of networks"):
        data = standardised_sines(part.points, part.dimension, part.queries, seed, at[0])
        networks = Networks(make_model, data.x, derive_seed(seed, "cost", *at))
        fitted = networks.train_pairs(
            data.x, [Sample.whole(data.y)], np.zeros(part.points), part.ridge, part.max_steps
        )
        (pair,) = fitted.pairs
        single[at] = pair.offset + pair.base(data.queries)
        corrected[at] = fitted.corrections(data.queries)[:, 0]
        converged[at] = fitted.converged
    return {
        "single": single,
        "pnc": corrected,
        "truth": data.truth,
        "noise_variance": np.array(data.noise_variance),
        "converged": converged,
    }


def _draws(part: Draws, seed: int, device: torch.device) -> dict[str, np.ndarray]:
    """Return `h*` as `(runs, values of m and then ŝ = 0, queries)`, and what predicts its variance.

    Each run draws `θ_b` and `ŝ` anew. The kernel form at the same `θ_b` gives the floor, `V^c`.
    """
    make_model = _mlp_factory(part.dimension, part.width, device)
    data = standardised_sines(part.points, part.dimension, part.queries, seed)
    n, y = part.points, data.y - data.y.mean()
    corrected = np.empty((part.runs, len(part.mean_networks) + 1, part.queries))
    linearised = np.empty((part.runs, part.queries))
    converged = np.empty(part.runs, dtype=bool)
    for run in track(range(part.runs), "Draws of ŝ"):
        networks = Networks(make_model, data.x, derive_seed(seed, "draws", run))
        train = partial(networks.train, data.x, ridge=part.ridge, max_steps=part.max_steps)
        base = train(y)
        inputs = np.vstack([data.x, data.queries])
        functions = networks.initial_functions(inputs, max(part.mean_networks))
        priors = [*(functions[:m].mean(axis=0) for m in part.mean_networks), np.zeros(len(inputs))]
        for column, prior in enumerate(priors):
            auxiliary = train(prior[:n])
            corrected[run, column] = base(data.queries) - auxiliary(data.queries) + prior[n:]
        fits = KernelFits.of(networks.kernel(data.x), part.ridge, [Sample.whole(y)])
        linearised[run] = fits.corrections(networks.kernel(data.queries, data.x))[:, 0]
        converged[run] = base.converged
    return {
        "pnc": corrected,
        "linearised": linearised,
        "bracket": formulas.exact_terms(data, part.ridge).total,
        "converged": converged,
    }


def _mlp(dimension: int, width: int, device: torch.device) -> nn.Module:
    return mlp([dimension], 1, width=width, depth=2).to(device)
