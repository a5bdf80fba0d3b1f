import numpy as np
import pandas as pd
import pytest

from ntkvar.errors import InputError
from ntkvar.experiments.shortcuts.report import write
from ntkvar.experiments.shortcuts.settings import twins_of
from ntkvar.pipeline.load import load_config
from ntkvar.results.store import Measurement, Store, StoredArrays
from ntkvar.runtime.finished import ExperimentResults, write_listing

LARGER = {"training": {"step_factor": 8, "warmup_steps": 50}}


def configured(shortcuts, tables=None, **run):
    experiments = {"shortcuts": shortcuts, **(tables or {})}
    return load_config({"scale": "paper", "experiments": experiments, **run})


def twins(config):
    return twins_of(config.experiments["shortcuts"], "shortcuts", config)


def members_of(table):
    return list(table.units().values())


def test_true_twins_train_members_of_the_table_without_shortcuts():
    study, tables = {"tables": ["table5"], "members": 2}, {"table5": {"regimes": {"sgd": LARGER}}}
    config = configured(study, tables, rows="sgd,sgd-a", precision="bfloat16")
    true, fast = twins(config)["table5"]
    plain = load_config({"scale": "paper"})
    assert len(members_of(true)) == 4
    assert all(spec in members_of(plain.experiments["table5"]) for spec in members_of(true))
    assert all(spec in members_of(config.experiments["table5"]) for spec in members_of(fast))
    assert not [name for name in config.appendix if "shortcuts" in name]


def test_wrong_choices_are_named():
    with pytest.raises(InputError, match=r"shortcuts\.tables: .*did you mean 'table6'"):
        twins(configured({"tables": ["tabel6"]}))
    with pytest.raises(InputError, match="nothing to measure"):
        twins(configured({"tables": ["table7"]}))


def test_an_effect_is_set_against_half_the_published_tolerance(tmp_path):
    tables = {"table3": {"panels": {"shallow": LARGER}}}
    config = configured(
        {"tables": ["table3"], "members": 2}, tables, rows="L2", results_dir=tmp_path
    )
    files, store = [tmp_path / "true.json", tmp_path / "fast.json"], Store(config.store)
    for file, change in zip(files, ([0.2, 0.4], [0.3, 0.32]), strict=True):
        cell = Measurement(StoredArrays({"change": store.keep(np.array(change))}))
        write_listing(file, dict.fromkeys(twins(config)["table3"][0].units(), cell), config.store)
    write(ExperimentResults("shortcuts", config.experiments["shortcuts"], config, files, tmp_path))
    line = pd.read_csv(tmp_path / "shortcuts.csv").iloc[0].tolist()
    assert line[:5] == ["table3", "L2", 512, "step_factor 8; warmup_steps 50", 2]
    assert line[5:] == pytest.approx([0.3, 0.31, 0.01, 0.15 * 0.2214 / 2])
