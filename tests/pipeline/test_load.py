import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.config.base import merge
from ntkvar.errors import InputError
from ntkvar.layout import WORKFLOW
from ntkvar.pipeline.load import load_config
from ntkvar.report.comparison import published_cells

OWN = {"model": {"architecture": "mlp"}, "data": {"train": "mnist"}}


def table6(**changes):
    return {"experiments": {"table6": changes}}


@pytest.mark.parametrize("scale", ["test", "demo", "cpu", "paper"])
def test_each_scale_plans_every_published_cell_of_the_ensemble_tables(scale):
    config = load_config({"scale": scale})
    planned = {
        (name, row, column)
        for name, table in config.experiments.items()
        if table.kind == "ensembles"
        for row in table.rows()
        for column in ["variance"] * table.show_variance + ["accuracy", *table.data.ood]
    }
    published = published_cells().query("table != 'table3'")
    assert planned == set(published[["table", "row", "column"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"sclae": "cpu"}, "unknown key 'sclae' .did you mean 'scale'"),
        ({"scale": "huge"}, "scale: .*'huge'"),
        ({"seed": -1}, "seed: .*-1"),
        ({"seed": True}, "seed: should be a number"),
        ({"threads": 0}, "threads"),
        ({"device": "tpu"}, "device"),
        ({"data_dir": "no such folder"}, "data_dir: .*no such folder"),
        ({"skip": "svhn,lsnu"}, "skip: .*'lsnu' .did you mean 'lsun'"),
        (table6(members=1), "experiments.table6.members"),
        (table6(training={"momentum": 1.5}), "table6.training.momentum"),
        (table6(training={"learning_rate": float("nan")}), "learning_rate"),
        (table6(regimes={"gd": {"model": {"widht": 3}}}), "regimes.gd.model: unknown key 'widht'"),
        (table6(regimes=["adam"]), "unknown regime 'adam'"),
        (table6(variants=["c", "c"]), "repeat"),
        (table6(training={"converged": True}), "regime lin"),
        (table6(data={"ood": ["kmnits"]}), "unknown data set 'kmnits'"),
        (table6(kind="nothing"), "unknown kind"),
        ({"experiments": {"tabel6": {"members": 3}}}, "did you mean 'table6'"),
        ({"experiments": {"table6": 3}}, "block of settings"),
        ({"experiments": {"all": OWN}}, "target or an output"),
        ({"experiments": {"table6_detection": OWN}}, "both write table6_detection.csv"),
        ({"experiments": {"Table6": OWN}}, "both write"),
        ({"datasets": {"mine": {"trian": "x.npz"}}}, "datasets.mine: unknown key"),
    ],
)
def test_a_wrong_setting_is_named_once(user, message):
    with pytest.raises(InputError, match=message) as error:
        load_config(user)
    assert "\n" not in str(error.value)


def test_a_scale_file_is_checked_after_merging(tmp_path):
    shutil.copytree(WORKFLOW / "config", tmp_path / "config")
    file = tmp_path / "config/experiments/table8.yaml"
    file.write_text(file.read_text().replace("{width: 2}", "{architecture: wrn}"))
    with pytest.raises(InputError, match=r"table8\.model: the depth of a wrn"):
        load_config({"scale": "test"}, tmp_path)


def test_command_line_strings_mean_what_they_say():
    table = load_config(
        table6(members="7", show_variance="true", regimes={"gd": "false"})
    ).experiments["table6"]
    assert table.show_variance is True
    assert {key: group.members for key, group in table.regimes.items()} == dict.fromkeys(
        ["sgd-lin", "sgd", "lin"], 7
    )


def test_a_regime_overrides_its_table():
    groups = load_config({"scale": "paper"}).experiments["table4"].regimes
    assert (groups["gd"].data.size, groups["sgd"].data.size) == (1000, 50_000)
    assert groups["sgd"].data.ood == groups["gd"].data.ood


def test_skipping_a_training_set_leaves_its_experiments_out():
    config = load_config({"skip": "cifar100, table5"})
    assert config.skipped == {"table5": "table5", "table7": "cifar100"}
    assert "table4" in config.experiments


def test_any_name_becomes_a_safe_target():
    config = load_config({"experiments": {"50% <b>_x": OWN, "50$ <b>_x": OWN}})
    own = {name: e.title for name, e in config.experiments.items() if name not in config.paper}
    assert list(own.values()) == ["50% <b>_x", "50$ <b>_x"]
    assert all(name.isidentifier() for name in own)


def test_the_scale_paper_does_not_fall_back_to_a_cpu():
    assert load_config({"scale": "paper"}).compute["device"] == "cuda"
    assert load_config({"scale": "paper", "device": "cpu"}).compute["device"] == "cpu"


blocks = st.recursive(
    st.integers() | st.lists(st.integers(), max_size=2),
    lambda inner: st.dictionaries(st.sampled_from("abc"), inner),
).filter(lambda value: isinstance(value, dict))


@given(base=blocks, overlay=blocks)
def test_merging_keeps_the_overlay_and_whatever_it_does_not_name(base, overlay):
    merged = merge(base, overlay)
    assert merge(merged, overlay) == merged
    assert all(merged[key] == base[key] for key in base.keys() - overlay.keys())
    assert all(merged[k] == v for k, v in overlay.items() if not isinstance(v, dict))


@pytest.mark.parametrize("scale", ["test", "paper"])
def test_rows_keeps_those_rows_and_their_members(scale):
    whole, some = (load_config({"scale": scale, "rows": rows}) for rows in ([], "lin-a, gd"))
    assert list(some.experiments["table6"].rows()) == ["lin-a", "gd"]
    assert list(some.experiments["table5"].rows()) == ["lin-a"]
    assert some.why_skipped("table8") == "table8 is left out by rows=lin-a,gd."
    members = [
        {m.model_dump_json() for m in c.experiments["table6"].units().values() if m.row == "gd"}
        for c in (whole, some)
    ]
    assert members[0] == members[1] != set()


def test_an_unknown_row_is_named():
    with pytest.raises(InputError, match=r"unknown row 'lin_c' \(did you mean 'lin-c'"):
        load_config({"rows": "lin,lin_c"})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"scale": "paper"}, "tf32"),
        ({"scale": "paper", "device": "cpu"}, "float32"),
        ({"scale": "cpu", "device": "cuda"}, "float32"),
        ({"scale": "paper", "precision": "bfloat16"}, "bfloat16"),
    ],
)
def test_the_precision_reaches_all_training_that_states_none(settings, expected):
    stated = {**OWN, "training": {"precision": "float32"}}
    found = load_config({**settings, "experiments": {"own": OWN, "stated": stated}}).experiments
    assert found["own"].regimes["sgd"].training.precision == expected
    assert found["table3"].panels["deep"].training.precision == expected
    assert found["stated"].regimes["sgd"].training.precision == "float32"
