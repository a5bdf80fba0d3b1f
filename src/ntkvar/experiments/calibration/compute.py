"""One network's calibration cells in one table, at every stopping loss and ensemble size."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ntkvar.adapters.factory import model_factory
from ntkvar.config.training import ModelSettings, Training, Variant
from ntkvar.data.task import Task
from ntkvar.errors import NumericalError
from ntkvar.evaluation.metrics import auroc
from ntkvar.evaluation.points import predicted_labels
from ntkvar.experiments.calibration.settings import Candidate, Probe
from ntkvar.kernels.empirical import kernel_change
from ntkvar.notes import Note
from ntkvar.progress import logger, track
from ntkvar.results.store import Measurement
from ntkvar.runtime.device import Compute
from ntkvar.runtime.work import Work
from ntkvar.seeds import derive_seed
from ntkvar.training.functions import Fit, predict_together
from ntkvar.training.members import MemberRequest, MemberTrainer
from ntkvar.training.networks import train_networks

Line = tuple[float, int, str, str, float]
"""A stopping loss, an ensemble size, a row, a column and its value."""

_VARIANTS: dict[str, list[Variant]] = {
    "table6": ["plain", "c", "a"],
    "table4": ["plain", "c", "a", "i"],
}


def candidates(work: Work) -> dict[str, Measurement]:
    """Return the cells of each of a job's candidates."""
    return work.each(measure_candidate, stops=False)


def measure_candidate(candidate: Candidate, task: Task, compute: Compute) -> Measurement:
    """Return the cells as `details`. A network that cannot be trained has none."""
    part, probe, model = candidate.part, candidate.probe, candidate.model
    stops = sorted(set(candidate.stop_losses), reverse=True)
    trainings = [probe.training.model_copy(update={"stop_loss": stop}) for stop in stops]
    fits: list[Fit] = []
    measure = _kernel_changes if part == "table3" else _ensembles
    try:
        lines = list(measure(part, probe, model, trainings, task, compute, fits))
        capped = sum(not fit.converged for fit in fits)
        remarks = [Note.of("not_converged", count=capped, total=len(fits))] if capped else []
    except NumericalError as error:
        lines, remarks = [], [Note.of("text", text=str(error))]
    found = {"table": part, "network": candidate.network, "seed": compute.seed, "lines": lines}
    return Measurement({}, remarks, details=found)


def _trainer(model: ModelSettings, task: Task, seed: int, compute: Compute) -> MemberTrainer:
    make_model = model_factory(model, task.x_train.shape[1:], task.count_outputs())
    options: dict[str, Any] = {"device": compute.device, "memory_mb": compute.memory_mb}
    return MemberTrainer(make_model, task.x_train, task.y_train, seed=seed, **options)


def _ensembles(
    part: str,
    probe: Probe,
    model: ModelSettings,
    trainings: list[Training],
    task: Task,
    compute: Compute,
    fits: list[Fit],
) -> Iterator[Line]:
    """Yield the cells of the very members that the table's first ensemble has."""
    trainer = _trainer(model, task, derive_seed(compute.seed, "ensemble", 0), compute)
    sets = [torch.from_numpy(x).to(trainer.x) for x in (task.x_test, *task.ood.values())]
    wanted = [
        MemberRequest(variant, index, training)
        for index in range(max(probe.members))
        for variant in _VARIANTS[part]
        for training in trainings
    ]
    outputs, steps = defaultdict(list), defaultdict(list)
    for block in track(trainer.blocks(wanted, "lin"), "blocks of members"):
        members = trainer.train_block(block, "lin")
        found = torch.cat([predict_together(list(members.values()), x) for x in sets], dim=1)
        for (one, member), values in zip(members.items(), found.numpy(force=True), strict=True):
            row = "lin" if one.variant == "plain" else f"lin-{one.variant}"
            outputs[one.training.loss_threshold, row].append(values)
            steps[one.training.loss_threshold, row].append(member.fit.steps or 0)
            fits.append(member.fit)
    starts = np.cumsum([len(x) for x in sets])
    for (stop, row), values in outputs.items():
        logger.info("%s takes %.0f steps to a loss of %g.", row, np.mean(steps[stop, row]), stop)
        for size in probe.members if part == "table6" else [len(values)]:
            ensemble = np.array(values[:size], np.float64)
            inside, *outside = np.split(ensemble.var(axis=0, ddof=1).sum(axis=1), starts[:-1])
            if part == "table4":
                yield stop, size, row, "variance", float(inside.mean())
                continue
            labels = predicted_labels(ensemble[:, : starts[0]].mean(axis=0))
            yield stop, size, row, "accuracy", 100 * float(np.mean(labels == task.y_test))
            for name, variances in zip(task.ood, outside, strict=True):
                yield stop, size, row, name, float(auroc(inside, variances))


def _kernel_changes(
    part: str,
    probe: Probe,
    model: ModelSettings,
    trainings: list[Training],
    task: Task,
    compute: Compute,
    fits: list[Fit],
) -> Iterator[Line]:
    """Yield the mean changes. Past each stopping loss, the networks go on from rest to the next."""
    size = max(probe.members)
    for depth, width in track(probe.shapes, "networks' shapes"):
        shaped = model.model_copy(update={"depth": depth, "width": width})
        trainer = _trainer(shaped, task, compute.seed, compute)
        networks = starts = [trainer.initial(index).model for index in range(size)]
        for training in trainings:
            objective = trainer.objective("gd", 0, training)
            if networks is not starts:
                warm = training.model_copy(update={"warmup_steps": 0})
                objective = replace(objective, training=warm)
            rate = trainer.step_size(training, None)
            trained = train_networks([(n, objective) for n in networks], rate, compute.memory_mb)
            networks = [network for network, _ in trained]
            fits += [fit for _, fit in trained]
            pairs = zip(starts, networks, strict=True)
            change = np.mean([kernel_change(*pair, trainer.x, compute.memory_mb) for pair in pairs])
            yield training.loss_threshold, size, f"L{depth}", str(width), float(change)
