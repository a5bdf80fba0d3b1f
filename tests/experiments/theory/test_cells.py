import numpy as np
import pytest
import torch

from ntkvar.data.prepared import Dataset
from ntkvar.errors import NEARLY_SINGULAR
from ntkvar.experiments.theory.compute import decompositions
from ntkvar.experiments.theory.settings import Cell
from ntkvar.results.notes import describe
from ntkvar.results.store import Store
from ntkvar.runtime.device import Compute
from ntkvar.runtime.work import Work


@pytest.mark.parametrize("offset", [0, 1000])
def test_a_result_that_jitter_decides_is_named_in_the_log_and_the_remarks(offset, tmp_path, caplog):
    splits = np.random.default_rng(0).normal(size=(2, 30, 8)).astype(np.float32)
    pairs = zip(("train", "test"), splits, strict=True)
    datasets = {("mine", split): Dataset("mine", x + offset, x[:, :1]) for split, x in pairs}
    model = {"architecture": "mlp", "width": 64}
    cell = Cell.parse({"model": model, "data": {"train": "mine"}, "size": 4, "training": {}})
    work = Work({"a": cell}, Compute(0, torch.device("cpu"), 1, 64), Store(tmp_path), datasets)
    remarks = decompositions(work)["a"].remarks
    assert any(NEARLY_SINGULAR in describe(note) for note in remarks) == bool(offset)
    assert (NEARLY_SINGULAR in caplog.text) == bool(offset)
