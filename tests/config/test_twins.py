import numpy as np
import pandas as pd
import pytest

from ntkvar.config.load import load_config
from ntkvar.config.twins import row_settings, twins_of, with_twins
from ntkvar.data.measurements import Measurement, save_measurements
from ntkvar.errors import InputError
from ntkvar.report.shortcuts import write_shortcuts

LARGER = {"training": {"step_factor": 8, "warmup_steps": 50}}


def configured(shortcuts, tables=None, **run):
    experiments = {"shortcuts": shortcuts, **(tables or {})}
    return with_twins(load_config({"scale": "paper", "experiments": experiments, **run}))


def members_of(table):
    return [spec for job in table.jobs() for spec in job]


def test_true_twins_train_members_of_the_table_without_shortcuts():
    study, tables = {"tables": ["table5"], "members": 2}, {"table5": {"regimes": {"sgd": LARGER}}}
    config = configured(study, tables, rows="sgd,sgd-a", precision="bfloat16")
    true, fast = (config.experiments[name] for name in twins_of(config, "shortcuts")["table5"])
    plain = load_config({"scale": "paper"})
    assert len(members_of(true)) == 4
    assert all(spec in members_of(plain.experiments["table5"]) for spec in members_of(true))
    assert all(spec in members_of(config.experiments["table5"]) for spec in members_of(fast))
    assert not [name for name in config.appendix if "shortcuts" in name]


def test_wrong_choices_are_named():
    with pytest.raises(InputError, match=r"shortcuts\.tables: .*did you mean 'table6'"):
        configured({"tables": ["tabel6"]})
    with pytest.raises(InputError, match="nothing to measure"):
        twins_of(configured({"tables": ["table7"]}), "shortcuts")


def test_an_effect_is_set_against_half_the_published_tolerance(tmp_path):
    tables = {"table3": {"panels": {"shallow": LARGER}}}
    config = configured({"tables": ["table3"], "members": 2}, tables, rows="L2")
    twins = [config.experiments[name] for name in twins_of(config, "shortcuts")["table3"]]
    files = [[tmp_path / "true.npz"], [tmp_path / "fast.npz"]]
    for (file,), change in zip(files, ([0.2, 0.4], [0.3, 0.32]), strict=True):
        cell = Measurement({"change": np.array(change)})
        save_measurements(file, dict.fromkeys(twins[0].cells(), cell))
    table = {
        "files": files,
        "rows": list(map(row_settings, twins)),
        "paper": row_settings(config.paper["table3"]),
        "settings": twins[0].model_dump(mode="json"),
    }
    write_shortcuts(tmp_path / "shortcuts", config.experiments["shortcuts"], {"table3": table})
    line = pd.read_csv(tmp_path / "shortcuts.csv").iloc[0].tolist()
    assert line[:5] == ["table3", "L2", 512, "step_factor 8; warmup_steps 50", 2]
    assert line[5:] == pytest.approx([0.3, 0.31, 0.01, 0.15 * 0.2214 / 2])
