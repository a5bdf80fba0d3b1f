"""The target `shortcuts`, in the real workflow."""

import pandas as pd
import pytest

from ntkvar.results.frames import read_tidy
from ntkvar.results.record import Record
from tests.workflow.project import Project

pytestmark = pytest.mark.workflow


def test_a_side_that_a_table_has_run_gives_its_numbers_and_is_not_trained_again(tmp_path):
    project = Project(tmp_path, {"scale": "test", "rows": "gd-c,L2"})
    true_steps = {"step_factor": 1, "warmup_steps": 0}
    project.configure(experiments={"table6": {"regimes": {"gd": {"training": true_steps}}}})
    project.build("table6")
    store = project.store
    before = {file: file.stat().st_mtime_ns for file in store.glob("*/*.result.npz")}

    project.configure(experiments={"table6": {"regimes": {"gd": {"training": {"step_factor": 4}}}}})
    project.configure(experiments={"shortcuts": {"tables": ["table3", "table6"]}})
    project.run("shortcuts", "table3")
    after = {file: file.stat().st_mtime_ns for file in store.glob("*/*.result.npz")}
    assert before.items() < after.items()
    assert len(after) == 2 * len(before) + 2 * 2, "both sides of two members, and of two cells"
    assert len(list(project.results.glob("jobs/measure_kernel_change/*"))) == 2

    lines = pd.read_csv(project.outputs / "shortcuts.csv", index_col="table")
    for name, side in (("table6", "true"), ("table3", "fast")):
        table = read_tidy(project.outputs / f"{name}.csv")
        assert lines.loc[name, side].tolist() == pytest.approx(table["mean"].tolist())
        assert lines.loc[name, "effect"].any()
    assert set(lines.loc["table6", "shortcut"]) == {"step_factor 4 (at another size)"}
    assert Record.load(project.outputs / "shortcuts.json").name == "shortcuts"
    assert not list(project.outputs.glob("shortcuts-*.csv"))
