"""Units of any kind are stored one by one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ntkvar.data.stand_ins import stand_in
from ntkvar.errors import NumericalError
from ntkvar.experiments.pnc.compute import compute_parts
from ntkvar.experiments.theory.compute import jackknives, kernel_changes
from ntkvar.pipeline.load import load_config
from ntkvar.results.store import Store
from ntkvar.runtime.device import Compute
from ntkvar.runtime.work import Work

EXPERIMENTS = load_config({"scale": "test"}).experiments
COMPUTE = Compute(0, torch.device("cpu"), 1, 64)


@pytest.fixture
def work(tmp_path):
    def of(name, *chosen):
        units, keys = EXPERIMENTS[name].units(), EXPERIMENTS[name].datasets()
        units = {key: units[key] for key in chosen or list(units)[:2]}
        return Work(units, COMPUTE, Store(tmp_path), {key: stand_in(*key) for key in keys})

    return of


@pytest.fixture
def computed(caplog):
    """Returns the units that were computed since it was last asked."""
    caplog.set_level("INFO", "ntkvar")

    def since():
        names = [r.args[0] for r in caplog.records if r.msg.startswith("Computing")]
        caplog.clear()
        return names

    return since


def test_a_figure_resumes_after_the_last_cell_that_was_finished(work, computed):
    whole = work("table3")
    (first, _), (second, cell) = whole.units.items()
    unstable = cell.training.model_copy(update={"learning_rate": 1e9})
    failing = whole.units | {second: cell.model_copy(update={"training": unstable})}
    with pytest.raises(NumericalError):
        kernel_changes(replace(whole, units=failing))
    assert computed() == [first, second]
    assert kernel_changes(whole).keys() == {first, second}
    assert computed() == [second]


def test_the_pnc_study_resumes_and_another_seed_takes_nothing(work, computed):
    first = compute_parts(work("pnc", "terms"))["terms"].arrays
    both = work("pnc", "terms", "routes")
    np.testing.assert_equal(compute_parts(both)["terms"].arrays, first)
    assert computed() == ["terms", "routes"]
    other = compute_parts(replace(both, compute=replace(COMPUTE, seed=1)))
    assert (other["terms"].arrays["terms"] != first["terms"]).any()


@pytest.mark.parametrize("reuse", ["exact", "settings"])
def test_other_data_or_another_measurement_of_a_cell_is_never_taken(work, computed, reuse):
    cells = work("table3")
    cells.store = replace(cells.store, reuse=reuse)
    kernel_changes(cells)
    assert all("a" in cell.arrays for cell in jackknives(cells).values())
    flipped = {k: replace(d, inputs=d.inputs[..., ::-1]) for k, d in cells.datasets.items()}
    kernel_changes(replace(cells, datasets=flipped))
    assert computed() == 3 * list(cells.units)
