import numpy as np
import torch

from ntkvar.adapters.factory import model_factory
from ntkvar.data.prepared import Dataset
from ntkvar.data.task import make_task
from ntkvar.experiments.theory.compute import measure_decomposition
from ntkvar.experiments.theory.settings import Cell
from ntkvar.runtime.device import Compute
from ntkvar.variance.sampling import Sampler

CPU = torch.device("cpu")


def test_a_cell_that_rounding_would_decide_gives_the_terms_of_a_float64_model():
    splits = np.random.default_rng(0).normal(size=(2, 30, 8)).astype(np.float32)
    pairs = zip(("train", "test"), splits, strict=True)
    datasets = {("mine", split): Dataset("mine", x + 1000, x[:, :1]) for split, x in pairs}
    model = {"architecture": "mlp", "width": 64}
    cell = Cell.parse({"model": model, "data": {"train": "mine"}, "size": 4, "training": {}})
    task = make_task(cell.data, datasets, 0)
    arrays = measure_decomposition(cell, task, Compute(0, CPU, 1, 64)).arrays

    make_model = model_factory(cell.model, (8,), 1)
    sampler = Sampler(
        lambda: make_model().double(), task.x_train, task.x_test, seed=0, device=CPU, memory_mb=64
    )
    expected, _ = sampler.decompose(task.y_train, cell.size, cell.training, groups=4)
    for term in ("c", "i"):
        np.testing.assert_allclose(arrays[term], expected[term], rtol=1e-6)
