import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from ntkvar.config.base import merge
from ntkvar.errors import InputError
from ntkvar.experiments.pnc.compute import measure_part
from ntkvar.experiments.pnc.report import measure_claims, write_study
from ntkvar.experiments.pnc.settings import (
    Grid,
    GridCell,
    Intervals,
    PncStudy,
)
from ntkvar.experiments.pnc.tables import make_tables
from ntkvar.report.criteria import judge_findings
from ntkvar.results.record import Record
from ntkvar.runtime.device import Compute
from tests.rejudge import rejudge

CPU = Compute(0, torch.device("cpu"), 1, 1024)
SCALES = yaml.safe_load((Path(__file__).parents[3] / "config/experiments/pnc.yaml").read_bytes())


def settings(scale="test", **changes):
    return PncStudy.parse(merge(merge(SCALES["paper"], SCALES[scale]), changes))


def computed(study):
    return {name: measure_part(part, None, CPU).arrays for name, part in study.units().items()}


def write(study, results, folder):
    write_study("pnc", study, results, folder)
    return folder


@pytest.fixture(scope="module")
def first_results():
    return computed(settings())


@pytest.fixture(scope="module")
def outputs(first_results, tmp_path_factory):
    return write(settings(), first_results, tmp_path_factory.mktemp("study"))


@pytest.fixture
def results(first_results):
    return copy.deepcopy(first_results)


def test_writes_what_it_declares_and_says_what_was_reduced(outputs):
    assert {path.name for path in outputs.iterdir()} == set(settings().outputs("pnc"))
    record = Record.load(outputs / "pnc.json")
    assert {f"{stem}.csv" for stem in record.tables} | {"pnc_evidence.csv"} == {
        p.name for p in outputs.glob("*.csv")
    }
    assert record.setting is None
    assert record.notes[0].kind == "kernel_form"
    assert [claim.number for claim in record.claims][-3:] == [8, 8, 9]
    assert rejudge(outputs, record) == record.claims


def test_the_grouping_into_jobs_changes_no_byte(outputs, tmp_path):
    study = settings(parts_per_job=1, grid={"runs_per_part": 1})
    again = write(study, computed(study), tmp_path)
    for path in outputs.iterdir():
        assert (again / path.name).read_bytes() == path.read_bytes(), path.name


def test_exact_routes_and_full_recovery_have_no_error(outputs):
    routes = pd.read_csv(outputs / "pnc_routes.csv")
    exact = (routes["size"] == settings().routes.functions) & (routes["route"] != "diagonal")
    assert ((routes["relative error"] < 1e-9) == exact).all()
    recovery = pd.read_csv(outputs / "pnc_recovery.csv")
    enough = recovery["residuals"] >= settings().recovery.points
    assert ((recovery["relative error"] < 1e-9) == enough).all()


def test_coverage_and_width_are_counted_for_each_ridge_and_interval(results):
    results["grid-d2-n16-run0"]["ends"][:, 1, 2] = [[-1, 2], [1, 2]]
    table = make_tables(settings(), results)["grid"].set_index(["n", "ridge", "interval"])
    assert table.loc[(16, "chosen", "batching"), ["coverage", "width"]].tolist() == [0.5, 2]


def test_ensembles_average_disjoint_groups(results):
    single = np.broadcast_to(np.array([3.0, 1, -1, 1])[:, None], (2, 4, 1))
    results["cost"] |= {"single": single, "pnc": single / 2, "truth": np.zeros(1)}
    table = make_tables(settings(), results)["cost"]
    assert table["networks trained"].tolist() == [1, 2, 4, 2]
    assert table["squared error"].tolist() == [3, 2, 1, 0.75]


def made_up_claims(procedural=0.05, observed=1.0, terms=0.0, bracket=16.0, formula=1.0):
    """Judge results whose floor is 1, and whose formula is `formula` times the true `bracket`."""

    def noise(variance, *shape):
        # Of exactly that variance, but unevenly over the first axis, which the bootstrap resamples.
        values = np.random.default_rng([*shape, int(100 * variance)]).normal(size=shape)
        return values * np.sqrt(variance / values.var(axis=len(shape) - 2, ddof=1).mean())

    ones, spread, sizes = np.ones(64), np.linspace(-0.1, 0.1, 64), [1, 4, 1024]
    results = {
        "cost": {"single": noise(1, 20, 4, 8), "pnc": noise(procedural, 20, 4, 8)},
        "draws": {
            "bracket": np.array([formula * bracket]),
            "linearised": noise(1, 50, 8),
            "pnc": np.stack([noise(observed * (bracket / m + 1), 50, 8) for m in sizes], axis=1),
        },
        "terms": {"terms": np.array([[ones] * 4, [ones, ones, terms + spread - 1, ones]])},
    }
    study = settings(cost={"training_sets": 20}, draws={"runs": 50, "mean_networks": sizes})
    return judge_findings(measure_claims(study, results))


@pytest.mark.parametrize(
    ("procedural", "observed", "terms", "verdict"),
    [(0.05, 1.0, 0.0, "holds"), (0.5, 2.0, -1.0, "fails"), (0.2, 0.7, 0.1, "inconclusive")],
)
def test_claims_are_judged_by_their_intervals(procedural, observed, terms, verdict):
    claims = made_up_claims(procedural, observed, terms)
    assert [claim.verdict for claim in claims] == [verdict] * 4
    assert [claim.subject[-5:] for claim in claims[1:3]] == ["m = 1", "m = 4"]


@pytest.mark.parametrize("formula", [0, 0.5, 2])
def test_a_wrong_formula_fails_wherever_it_is_judged(formula):
    assert {claim.verdict for claim in made_up_claims(formula=formula)[1:-1]} == {"fails"}


def test_a_formula_that_the_floor_hides_does_not_hold():
    (claim,) = made_up_claims(bracket=0.1)[1:-1]
    assert claim.verdict == "inconclusive"
    assert "the floor hides the formula" in claim.measured


def test_too_few_repeats_decide_nothing(outputs):
    claims = Record.load(outputs / "pnc.json").claims
    assert {(c.number, c.verdict) for c in claims} == {(8, "inconclusive"), (9, "fails")}


def test_the_grid_runs_on_trained_networks_and_records_those_cut_short():
    intervals = Intervals(form="trained", refits=2, width_per_point=4, max_steps=15)
    cell = GridCell(intervals=intervals, dimension=2, points=8, runs=(0, 1))
    arrays = measure_part(cell, None, CPU).arrays
    assert (np.diff(arrays["ends"]) > 0).all()
    assert not arrays["converged"][:, 0].any()


def test_more_batches_than_points_are_refused():
    with pytest.raises(InputError, match="refits"):
        Grid.parse({"dimensions": [2], "points": [4], "runs": 1, "intervals": {"refits": 5}})
