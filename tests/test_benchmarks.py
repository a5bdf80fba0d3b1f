"""Each case at a tiny size: its sides must do the same work. Nothing here depends on a timing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks import shares
from benchmarks.__main__ import main, run_cases
from benchmarks.cases import CASES, OURS
from benchmarks.compare import Result, compare
from benchmarks.flops import Counter
from benchmarks.inputs import inputs_of
from benchmarks.sides import Machine, Workers
from benchmarks.table import as_markdown, ratio_lines
from ntkvar.errors import InputError


@pytest.fixture(scope="module")
def workers():
    with Workers(Machine("cpu", threads=1)) as running:
        yield running


def tiny(name):
    case = CASES[name]
    problem = case.problem
    size = {"width": 1, "depth": 10} if problem.model.architecture == "wrn" else {"width": 8}
    few_steps = {"batch_size": 4, "epochs": 300 if problem.regime == "lin" else 2}
    small = replace(
        problem,
        model=problem.model.model_copy(update=size),
        training=problem.training.model_copy(update=few_steps | {"learning_rate": 0.01}),
        points=8,
        test_points=4,
        members=min(2, problem.members),
    )
    return replace(case, problem=small, rounds=min(1, case.rounds))


# The cases left out have no side that these lack.
@pytest.mark.parametrize(
    "name",
    [
        "ntk_trace",
        "ntk_cnn10",
        "lin_ensemble",
        "gd_mlp",
        "sgd_mlp",
        "sgd_wrn",
        "step_wrn",
        "step_alexnet",
    ],
)
def test_every_peer_gives_our_result(name, workers):
    case = tiny(name)
    results = compare(case, workers)
    assert [result.side.name for result in results] == [OURS, *case.peers]
    for result in results:
        assert result.difference <= case.tolerance
        assert (result.fault, len(result.times)) == ("", 1)


@pytest.mark.parametrize("name", ["shares_lin", "shares_adam"])
def test_a_design_gives_the_shares_of_its_members_alone(name):
    inputs = inputs_of(replace(tiny(name).problem, members=3)) | {"precision": np.array("float32")}
    ours, alone = (side(inputs, "cpu")() for side in (shares.design, shares.members_alone))
    assert np.linalg.norm(ours - alone) < CASES[name].tolerance * np.linalg.norm(alone)


@pytest.mark.parametrize("name", ["product_mlp", "kernel_cnn"])
def test_a_case_without_a_peer_counts_its_operations(name, workers):
    (result,) = compare(tiny(name), workers)
    assert result.last["flops"] > 0


def test_a_disagreement_is_a_fault(workers):
    crops_of_its_own = replace(tiny("sgd_wrn"), checked_with={})
    assert "ntkvar and DataLoader differ" in compare(crops_of_its_own, workers)[0].fault
    too_short = replace(tiny("lin_ensemble"), peers={}, checked_with={"epochs": 200})
    assert "ntkvar and float64 differ" in compare(too_short, workers)[0].fault


def test_a_side_that_fails_loses_no_other_result(workers, tmp_path, monkeypatch, capsys):
    case = tiny("gd_small")
    monkeypatch.setitem(CASES, "gd_mlp", replace(case, peers=case.peers | {"vmap": "absent:peer"}))
    monkeypatch.setitem(CASES, "gd_small", case)
    monkeypatch.setattr(workers, "close", lambda: None)
    assert run_cases(["gd_mlp", "gd_small"], workers, tmp_path)[1] == ["gd_mlp"]
    lines = pd.read_csv(tmp_path / "benchmarks.csv")
    assert lines["ratio"].notna().tolist() == [True, True]
    assert "vmap ended with the status 1" in capsys.readouterr().out


def test_the_table_sets_each_precision_against_the_fastest_peer():
    def lines(name, times):
        sides = Machine("cuda", 1).sides(CASES[name])
        results = [Result(side, [t], {"flops": 3e9}) for side, t in zip(sides, times, strict=True)]
        return list(ratio_lines(name, "cuda", results, gflops=2))

    measured = lines("gd_mlp", [0.002, 0.06, 0.005]) + lines("step_wrn", [0.03, 0.012, 0.036])
    table = as_markdown(pd.DataFrame(measured + lines("kernel_cnn", [2.0])))
    assert "| vmap |  |  | 1.2× | 2 ms / 5 ms | **2.5×** | 10× |" in table
    assert "in `bfloat16` | torch.optim |  |  |  | 12 ms / 36 ms | **3×** | 2× |" in table
    assert "| 2 s / 1.5 s | **75%** | 50% |" in table


def test_products_in_place_and_with_vectors_are_counted():
    matrix = torch.ones(3, 5)
    with Counter() as counter:
        torch.ones(3, 3).addmm_(matrix, matrix.T) @ torch.ones(3)
    assert counter.total == 90 + 18


def test_an_unknown_case_is_named():
    with pytest.raises(InputError, match="ntk_mpl"):
        main(["ntk_mpl"])
