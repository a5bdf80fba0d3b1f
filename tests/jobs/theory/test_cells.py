import numpy as np
import pytest
import torch

from ntkvar.config.theory import Cell
from ntkvar.data.measurements import load_measurements
from ntkvar.data.prepared import Dataset
from ntkvar.errors import NEARLY_SINGULAR
from ntkvar.jobs.compute import Compute
from ntkvar.jobs.theory.cells import measure_cells
from ntkvar.jobs.theory.decomposition import measure_decomposition


@pytest.mark.parametrize("offset", [0, 1000])
def test_a_result_that_jitter_decides_is_named_in_the_log_and_the_remarks(offset, tmp_path, caplog):
    splits = np.random.default_rng(0).normal(size=(2, 30, 8)).astype(np.float32)
    files = [tmp_path / f"mine-{split}.npz" for split in ("train", "test")]
    for file, x in zip(files, splits, strict=True):
        Dataset("mine", x + offset, x[:, :1]).save(file)
    model = {"architecture": "mlp", "width": 64}
    cell = Cell.parse({"model": model, "data": {"train": "mine"}, "size": 4, "training": {}})
    compute, output = Compute(0, torch.device("cpu"), 1, 64), tmp_path / "cells.npz"
    measure_cells(measure_decomposition, {"a": cell.model_dump()}, files, compute, output)
    remarks = load_measurements([output])["a"].remarks
    assert (NEARLY_SINGULAR.removesuffix(".") in remarks) == bool(offset)
    assert (NEARLY_SINGULAR in caplog.text) == bool(offset)
