import numpy as np
import pytest
import torch

from ntkvar.data.task import Task
from ntkvar.experiments.theory.compute import (
    measure_kernel_change,
    measure_single_point,
    measure_trained_gap,
)
from ntkvar.experiments.theory.settings import Cell, Plane
from ntkvar.runtime.device import Compute

COMPUTE = Compute(seed=0, device=torch.device("cpu"), threads=1, memory_mb=64)
X = np.random.default_rng(0).normal(size=(16, 10)).astype(np.float32)
LABELS = np.arange(8) % 2
TASK = Task(X[:8], LABELS, X[8:], LABELS, {}, ["no", "yes"], [], stand_in=False)


def cell(width, **training):
    return Cell.parse(
        {
            "model": {"architecture": "mlp", "width": width},
            "data": {"train": "own"},
            "training": {"learning_rate": 0.05, "stop_loss": 0.01, **training},
            "size": 3,
            "kernels": 4,
        }
    )


def test_trained_networks_approach_their_linearisations_as_they_widen():
    narrow, wide = (measure_trained_gap(cell(h), TASK, COMPUTE).arrays for h in (16, 1024))
    distances = [np.abs(arrays["gd"] - arrays["lin"]).mean() for arrays in (narrow, wide)]
    assert 0 < distances[1] < distances[0] / 8
    assert wide["kernel_noise"].mean() < narrow["kernel_noise"].mean() / 20


def test_the_kernel_moves_less_in_wider_networks():
    narrow, wide = (measure_kernel_change(cell(h), TASK, COMPUTE).arrays for h in (16, 1024))
    assert 0 < wide["change"].mean() < narrow["change"].mean() / 10


@pytest.mark.parametrize("measure", [measure_kernel_change, measure_trained_gap])
def test_reaching_the_cap_on_steps_is_remarked(measure):
    (remark,) = measure(cell(16, max_steps=2), TASK, COMPUTE).remarks
    assert (remark.kind, remark.values["count"], remark.values["total"]) == ("not_converged", 3, 3)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_ensembles_on_one_point_have_the_predicted_variance(activation):
    settings = {"point": (1, 0.5), "target": 2, "extent": 2, "resolution": 4, "bias_std": 0.5}
    plane = Plane(width=512, size=120, activation=activation, **settings)
    arrays = measure_single_point(plane, None, COMPUTE).arrays
    for term in "ac":
        ratios = arrays[f"members_{term}"].var(axis=0, ddof=1) / arrays[f"theory_{term}"]
        assert 0.7 < np.median(ratios) < 1.4
