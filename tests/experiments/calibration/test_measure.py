"""The calibration's cells, which share their fits, against members trained one by one."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from ntkvar.adapters.factory import model_factory
from ntkvar.data.stand_ins import stand_in
from ntkvar.data.task import make_task
from ntkvar.experiments.calibration.compute import measure_candidate
from ntkvar.experiments.calibration.settings import Candidate
from ntkvar.experiments.theory.compute import measure_kernel_change
from ntkvar.experiments.theory.settings import Cell
from ntkvar.pipeline.load import load_config
from ntkvar.results.notes import describe
from ntkvar.runtime.device import Compute
from ntkvar.seeds import derive_seed
from ntkvar.training.members import MemberTrainer

STUDY = load_config({"scale": "test"}).experiments["calibration"]
NETWORK = {"activation": "softplus", "sharpness": 3.0, "bias_std": 0.5}
COMPUTE = Compute(1, torch.device("cpu"), 1, 256)
STOPS = [0.02, 0.05]


def measured(part, **training):
    probe = STUDY.probe(part)
    probe = probe.model_copy(update={"training": probe.training.model_copy(update=training)})
    datasets = {key: stand_in(*key) for key in probe.data.datasets()}
    task = make_task(probe.data, datasets, COMPUTE.seed)
    candidate = Candidate(part=part, probe=probe, network=NETWORK, stop_losses=STOPS)
    found = measure_candidate(candidate, task, COMPUTE)
    cells = {tuple(line[:-1]): line[-1] for line in found.details["lines"]}
    return probe, task, cells, " ".join(map(describe, found.remarks))


def ensemble(probe, task, variant, stop, size, x):
    make_model = model_factory(probe.model.model_copy(update=NETWORK), x.shape[1:], 10)
    seed = derive_seed(COMPUTE.seed, "ensemble", 0)
    trainer = MemberTrainer(make_model, task.x_train, task.y_train, seed=seed)
    training = probe.training.model_copy(update={"stop_loss": stop})
    members = [trainer.train(variant, "lin", index, training) for index in range(size)]
    return np.array([member.predict(torch.from_numpy(x)).numpy() for member in members])


def test_table6_at_each_stopping_loss_and_size():
    probe, task, cells, _ = measured("table6")
    x, count = np.concatenate([task.x_test, task.ood["kmnist"]]), len(task.x_test)
    for stop, size, variant in [(0.02, 3, "a"), (0.05, 2, "c")]:
        outputs = ensemble(probe, task, variant, stop, size, x)
        auroc = roc_auc_score(np.arange(len(x)) >= count, outputs.var(axis=0).sum(axis=1))
        accuracy = 100 * np.mean(outputs.mean(axis=0)[:count].argmax(axis=1) == task.y_test)
        assert cells[stop, size, f"lin-{variant}", "kmnist"] == pytest.approx(auroc)
        assert cells[stop, size, f"lin-{variant}", "accuracy"] == pytest.approx(accuracy)


def test_table4_fits_the_initial_function_to_each_stopping_loss():
    probe, task, cells, _ = measured("table4")
    for stop in STOPS:
        outputs = ensemble(probe, task, "i", stop, 2, task.x_test)
        variance = outputs.var(axis=0, ddof=1).sum(axis=1).mean()
        assert cells[stop, 2, "lin-i", "variance"] == pytest.approx(variance, rel=1e-4)


def test_table3_going_on_from_one_stopping_loss_is_near_one_descent():
    probe, task, cells, _ = measured("table3")
    model = probe.model.model_copy(update=NETWORK | {"depth": 2, "width": 512})
    training = probe.training.model_copy(update={"stop_loss": 0.02})
    cell = Cell(model=model, data=probe.data, training=training, size=2)
    change = measure_kernel_change(cell, task, COMPUTE).arrays["change"].mean()
    assert cells[0.02, 2, "L2", "512"] == pytest.approx(change, rel=0.03)


def test_a_network_that_diverges_has_a_remark_and_no_cells():
    _, _, cells, remark = measured("table6", learning_rate=1e3)
    assert not cells
    assert "diverge" in remark
