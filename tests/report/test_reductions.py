import pytest

from ntkvar.pipeline.load import load_config
from ntkvar.report.reductions import differences, shortcut_of
from ntkvar.results.notes import list_settings


def reduced(scale, table, regime, **changes):
    config = load_config({"scale": scale, "experiments": {table: changes}})
    ours, paper = (blocks[table].regimes[regime] for blocks in (config.experiments, config.paper))
    return [list_settings([d]) for d in differences(ours.model_dump(), paper.model_dump())]


def test_the_linearised_rows_of_table_6_run_at_the_papers_settings_on_a_cpu():
    assert reduced("cpu", "table6", "lin") == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"data": {"eval_size": 2000, "ood": ["kmnist"]}, "repeats": 4}, []),
        ({"data": {"eval_size": 1999}}, ["data.eval_size 1,999 (paper: unset)"]),
        ({"repeats": 2}, []),
        ({"members": 6}, ["members 6 (paper: 5)"]),
        ({"model": {"width": 512}}, ["model.width 512 (paper: 1,024)"]),
        ({"training": {"step_factor": 20}}, ["training.step_factor 20 (paper: 1)"]),
    ],
)
def test_what_counts_as_reduced(changes, expected):
    assert reduced("paper", "table5", "sgd", **changes) == expected


PAPER = {"members": 20, "training": {"step_factor": 1.0, "warmup_steps": 0, "precision": "float32"}}


@pytest.mark.parametrize(
    ("name", "members", "counts"),
    [("table6", 30, False), ("table6", 10, True), ("table5", 30, True)],
)
def test_more_members_are_harmless_only_where_their_number_is_assumed(name, members, counts):
    assert bool(differences(PAPER | {"members": members}, PAPER, name)) == counts


@pytest.mark.parametrize(
    ("members", "training", "expected"),
    [
        (20, {}, None),
        (20, {"precision": "tf32"}, None),
        (20, {"precision": "bfloat16"}, "bfloat16"),
        (20, {"step_factor": 8.0, "precision": "tf32"}, "step_factor 8"),
        (20, {"warmup_steps": 1500, "step_factor": 2.5}, "step_factor 2.5; warmup_steps 1500"),
        (10, {"step_factor": 8.0}, None),
    ],
)
def test_a_shortcut_is_larger_steps_or_bfloat16_and_nothing_else(members, training, expected):
    ours = {"members": members, "training": PAPER["training"] | training}
    assert shortcut_of(ours, PAPER) == expected


@pytest.mark.parametrize("key", ["kernels", "draws", "eval_size"])
def test_more_than_the_assumed_number_is_no_reduction(key):
    assert differences({key: 400}, {key: 200}) == []
    assert differences({key: 100}, {key: 200}) == [(key, 100, 200)]
