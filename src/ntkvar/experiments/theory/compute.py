"""Measuring the cells of Figures 4 to 7 and Table 3."""

from functools import partial

import numpy as np
import torch

from ntkvar.adapters.factory import ModelFactory, model_factory
from ntkvar.config.training import Training, Variant
from ntkvar.data.task import Task
from ntkvar.errors import InputError
from ntkvar.experiments.theory.settings import JACKKNIFE_GROUPS, Cell, Plane
from ntkvar.kernels.empirical import kernel_change
from ntkvar.models.parameterised import ACTIVATIONS, mlp
from ntkvar.notes import Note
from ntkvar.progress import Progress, track
from ntkvar.results.store import Measurement
from ntkvar.runtime.device import Compute
from ntkvar.runtime.work import Work
from ntkvar.training.functions import Fit
from ntkvar.training.members import MemberTrainer
from ntkvar.variance.one_hidden_layer import relu_moments, sampled_moments, single_point_variances
from ntkvar.variance.sampling import Sampler

VARIANTS: tuple[Variant, ...] = ("a", "c")
_LOG2_SAMPLES = 13  # a tenth of the error of an ensemble of 100, or less


def jackknives(work: Work) -> dict[str, Measurement]:
    """Return the terms of the decomposition in each of a job's cells."""
    # A `decomposition` of the same cell has the same key, and `details` in place of the
    # pseudo-values, which the intervals need.
    return work.each(measure_decomposition, stops=False, is_usable=lambda e: not e.read().details)


def kernel_changes(work: Work) -> dict[str, Measurement]:
    """Return the kernel's change in each of a job's cells."""
    return work.each(measure_kernel_change)


def trained_gaps(work: Work) -> dict[str, Measurement]:
    """Return the ingredients of `R(f)` in each of a job's cells."""
    return work.each(measure_trained_gap)


def single_points(work: Work) -> dict[str, Measurement]:
    """Return the maps of a job's planes."""
    return work.each(measure_single_point, stops=False)


def measure_decomposition(
    cell: Cell, task: Task, compute: Compute, groups: int = JACKKNIFE_GROUPS
) -> Measurement:
    """Return each term's `(groups, points)` pseudo-values, or with no groups its plain estimates.

    The test points come first and then each OOD set's; `sets` names the set of each point.
    """
    sets = {cell.data.train: task.x_test, **task.ood}
    sampler = Sampler(
        factory_of(cell, task),
        task.x_train,
        np.concatenate(list(sets.values())),
        seed=compute.seed,
        device=compute.device,
        memory_mb=compute.memory_mb,
    )
    terms, jitter = sampler.decompose(task.y_train, cell.size, cell.training, groups)
    arrays = {name: values.numpy() for name, values in terms.items()}
    arrays["sets"] = np.repeat(list(sets), [len(x) for x in sets.values()])
    return Measurement(arrays, [Note.of("jitter", jitter=jitter)] if jitter else [])


def measure_kernel_change(cell: Cell, task: Task, compute: Compute) -> Measurement:
    """Return each network's relative `change` in full-batch training, and its `steps`."""
    if cell.training.learning_rate is None:
        raise InputError("The kernel change depends on the step size, so set learning_rate.")
    trainer = trainer_of(cell, task, compute)
    changes, fits = [], []
    wanted: list[tuple[Variant, int]] = [("plain", index) for index in range(cell.size)]
    progress = Progress("networks", cell.size)
    for (_, index), member in trainer.train_many(wanted, "gd", cell.training):
        start, trained = trainer.initial(index).model, member.terms[-1].model
        changes.append(kernel_change(start, trained, trainer.x, compute.memory_mb))
        fits.append(member.fit)
        progress.report(len(fits))
    arrays = {"change": np.array(changes), "steps": np.array([fit.steps for fit in fits])}
    return Measurement(arrays, convergence_notes(fits))


def measure_trained_gap(cell: Cell, task: Task, compute: Compute) -> Measurement:
    """Return the `(members, points, outputs)` predictions `gd` and `lin`, and `V^c + V^i`.

    Each network takes exactly as many steps as its linearisation needed to stop.
    """
    trainer = trainer_of(cell, task, compute)
    x_test = torch.from_numpy(task.x_test).to(trainer.x)
    predictions: dict[str, list[np.ndarray]] = {"gd": [], "lin": []}
    fits = []
    for index in track(range(cell.size), "members"):
        linearised = network = trainer.train("plain", "lin", index, cell.training)
        if steps := linearised.fit.steps:
            as_far = cell.training.model_copy(update={"epochs": steps})
            network = trainer.train("plain", "gd", index, as_far)
        predictions["gd"].append(network.predict(x_test).cpu().numpy())
        predictions["lin"].append(linearised.predict(x_test).cpu().numpy())
        fits.append(linearised.fit)

    # The plain estimates are positive, as a denominator must be.
    of_kernels = cell.model_copy(update={"size": cell.kernels})
    terms = measure_decomposition(of_kernels, task, compute, groups=0)
    arrays = {regime: np.array(members, np.float64) for regime, members in predictions.items()}
    arrays["kernel_noise"] = terms.arrays["c"] + terms.arrays["i"]
    return Measurement(arrays, convergence_notes(fits) + terms.remarks)


def measure_single_point(plane: Plane, task: None, compute: Compute) -> Measurement:
    """Return the `queries`, and for each variant its members' predictions and its theory."""
    axis = np.linspace(-plane.extent, plane.extent, plane.resolution)
    queries = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    pairs = np.stack([np.broadcast_to(plane.point, queries.shape), queries], axis=1)
    width, bias_std = plane.width, plane.bias_std
    if plane.activation == "relu":
        moments = relu_moments(pairs, width=width, bias_std=bias_std)
    else:
        activation = ACTIVATIONS[plane.activation]()
        moments = sampled_moments(
            pairs, activation, width=width, bias_std=bias_std, log2_samples=_LOG2_SAMPLES
        )
    theory = single_point_variances(moments, plane.target)

    trainer = MemberTrainer(
        partial(mlp, [2], 1, width=width, depth=2, activation=plane.activation, bias_std=bias_std),
        [plane.point],
        [plane.target],
        seed=compute.seed,
        device=compute.device,
        memory_mb=compute.memory_mb,
    )
    x, converged = torch.from_numpy(queries).to(trainer.x), Training(converged=True)
    arrays = {"queries": queries}
    for variant in VARIANTS:
        members = (trainer.train(variant, "lin", index, converged) for index in range(plane.size))
        predictions = torch.stack([member.predict(x)[:, 0] for member in members])
        arrays[f"members_{variant}"] = predictions.double().cpu().numpy()
        arrays[f"theory_{variant}"] = theory[variant]
    return Measurement(arrays)


def trainer_of(cell: Cell, task: Task, compute: Compute) -> MemberTrainer:
    """Return the trainer of the cell's members."""
    return MemberTrainer(
        factory_of(cell, task),
        task.x_train,
        task.y_train,
        seed=compute.seed,
        device=compute.device,
        memory_mb=compute.memory_mb,
    )


def convergence_notes(fits: list[Fit]) -> list[Note]:
    """Return the note on members that reached `max_steps`, if any did."""
    losses = [fit.loss for fit in fits if not fit.converged]
    if not losses:
        return []
    return [Note.of("not_converged", count=len(losses), total=len(fits), loss=float(max(losses)))]


def factory_of(cell: Cell, task: Task) -> ModelFactory:
    """Return the factory of the cell's model, with as many outputs as the task needs."""
    return model_factory(cell.model, task.x_train.shape[1:], task.count_outputs())
