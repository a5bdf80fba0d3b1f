"""Estimates against the real jobs, on a clock that counts operations."""

import math

import pytest
import torch

from benchmarks.flops import Counter
from ntkvar.config.data import DataSettings
from ntkvar.config.training import ModelSettings
from ntkvar.data.stand_ins import stand_in
from ntkvar.experiments.ensembles.compute import train_members
from ntkvar.experiments.pnc.compute import measure_part
from ntkvar.experiments.theory.compute import (
    measure_decomposition,
    measure_kernel_change,
    measure_trained_gap,
)
from ntkvar.pipeline.load import load_config
from ntkvar.results.store import Store
from ntkvar.runtime.cost import Cost, in_turn
from ntkvar.runtime.operations import Operations, Sizes
from ntkvar.runtime.timing.counting import count_operations, sizes_of
from ntkvar.runtime.timing.data import LocalData
from ntkvar.runtime.timing.run import estimate
from ntkvar.runtime.timing.steps import trainer_of
from ntkvar.runtime.work import Work
from ntkvar.training.graphs import ORDINARY_STEPS
from ntkvar.training.stepping import _Run

MODEL = {"architecture": "mlp", "width": 32}
DATA = {"train": "mnist", "size": 64, "eval_size": 32, "classes": [0, 1]}


OPERATIONS_A_SECOND = 1e7


@pytest.fixture
def clock():
    with Counter() as counter:
        yield lambda: counter.total / OPERATIONS_A_SECOND


def estimated(block, meter, name="mine"):
    config = load_config({"scale": "test", "experiments": {name: block}})
    data = LocalData(config)
    return estimate(config, [name], data, meter, Cost())[name], config.experiments[name], data


@pytest.mark.parametrize(
    ("regime", "training", "tolerance"),
    [
        ("sgd", {"epochs": 12, "batch_size": 16}, 0.1),
        ("sgd", {"epochs": 4, "batch_size": 16, "augment": True}, 0.1),
        ("gd", {"learning_rate": 0.02, "step_factor": 2, "stop_loss": 0.01}, 0.5),
        ("lin", {}, 0.3),
    ],
)
def test_a_table_is_near_its_real_jobs(regime, training, tolerance, meter, clock, tmp_path):
    block = {"model": MODEL, "data": DATA, "training": training, "regimes": [regime]}
    costs, table, _ = estimated(block | {"members": 2, "members_per_job": 3}, meter)
    datasets = {key: stand_in(*key) for key in table.datasets()}
    for cost, specs in zip(costs, table.batches(), strict=True):
        start = clock()
        train_members(Work(specs, meter.compute, Store(tmp_path), datasets))
        assert cost.seconds == pytest.approx(clock() - start, rel=tolerance)
        assert not cost.bound


@pytest.mark.parametrize(
    ("model", "regime", "training"),
    [
        ({"architecture": "cnn", "width": 8, "depth": 3}, "sgd", {"epochs": 8, "batch_size": 16}),
        ({"architecture": "wrn", "width": 1, "depth": 10}, "sgd", {"epochs": 6, "augment": True}),
        ({"architecture": "cnn", "width": 16, "depth": 3}, "lin", {"converged": True}),
    ],
)
def test_operations_are_near_those_that_the_jobs_spend(
    model, regime, training, meter, clock, tmp_path
):
    data = DATA | {"size": 32, "eval_size": 4}
    block = {"model": model, "data": data, "training": training, "regimes": [regime], "members": 2}
    (cost,), table, _ = estimated(block | {"variants": ["c"]}, meter)
    datasets, start = {key: stand_in(*key) for key in table.datasets()}, clock()
    train_members(Work(table.units(), meter.compute, Store(tmp_path), datasets))
    assert cost.operations == pytest.approx((clock() - start) * OPERATIONS_A_SECOND, rel=0.3)


def test_a_stopped_fit_of_the_initial_function_is_timed(meter, clock, tmp_path):
    meter.seconds_a_size = math.inf  # this clock is so slow that the sizes would end at 8 points
    training = {"learning_rate": 0.02, "stop_loss": 0.01, "fit_initial": "stopped"}
    block = {"model": MODEL, "data": DATA, "training": training, "regimes": ["gd"], "members": 2}
    (cost,), table, _ = estimated(block | {"variants": ["i"]}, meter)
    datasets, start = {key: stand_in(*key) for key in table.datasets()}, clock()
    train_members(Work(table.units(), meter.compute, Store(tmp_path), datasets))
    assert cost.seconds == pytest.approx(clock() - start, rel=0.5)


def test_larger_steps_are_fewer(meter):
    def operations(step_factor):
        training = {"learning_rate": 0.002, "step_factor": step_factor}
        block = {"model": MODEL, "data": DATA, "training": training, "regimes": ["gd"]}
        return in_turn(estimated(block | {"variants": ["plain"]}, meter)[0]).operations

    assert operations(1) == pytest.approx(4 * operations(4), rel=0.1)


def test_each_variant_is_given_the_steps_of_its_own_linearisation(meter):
    meter.seconds_a_size = math.inf
    training = {"learning_rate": 0.02, "stop_loss": 0.01, "max_steps": 500_000}
    block = {"model": MODEL, "data": DATA, "training": training, "regimes": ["gd"]}
    costs, table, data = estimated(block | {"members": 2, "members_per_job": 2}, meter)
    group = table.regimes["gd"]
    trainer = trainer_of(group.model, data.task(group.data, meter)[0], group.training, 64, meter)
    for cost, (spec, _) in zip(costs, map(dict.values, table.batches()), strict=True):
        assert cost.steps == {trainer.train(spec.variant, "lin", 0, group.training).fit.steps}
        assert not cost.bound
    assert len(in_turn(costs).steps) == 3


def test_the_route_for_a_gpu_leaves_out_the_first_epochs(meter, monkeypatch):
    training = {"epochs": 40, "batch_size": 16, "learning_rate": 0.01, "augment": True}
    block = {"model": MODEL, "data": DATA, "training": training, "regimes": ["sgd"]}
    expected = in_turn(estimated(block, meter)[0]).seconds
    take_epoch, now, delays = _Run.take_epoch, meter.now, []

    def slow_at_first(run, number):
        delays.append(0 < number <= ORDINARY_STEPS)
        take_epoch(run, number)

    monkeypatch.setattr(_Run, "take_epoch", slow_at_first)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: None)
    monkeypatch.setattr(meter, "now", lambda: now() + sum(delays))
    meter.on_gpu = True
    assert in_turn(estimated(block, meter)[0]).seconds == pytest.approx(expected, rel=0.05)


def test_a_threshold_on_cross_entropy_gives_a_bound_from_the_cap(meter):
    def total(**training):
        training |= {"loss": "cross_entropy", "batch_size": 16}
        return in_turn(estimated({"model": MODEL, "data": DATA, "training": training}, meter)[0])

    capped, fixed = total(max_steps=4000), total(epochs=1000)
    assert (capped.bound, fixed.bound) == (True, False)
    assert capped.seconds == pytest.approx(fixed.seconds)


PANEL = {
    "model": MODEL,
    "data": DATA | {"size": 16, "eval_size": 4},
    "training": {"learning_rate": 0.01, "stop_loss": 1e-9, "max_steps": 80},
    "kernels": 6,
    "curves": [{"depth": 2, "size": 3, "widths": [8, 16, 128]}],
}


@pytest.mark.parametrize(
    ("block", "measure"),
    [
        ({"kind": "variance_scaling", "panels": {"p": PANEL}}, measure_decomposition),
        ({"kind": "kernel_change", "panels": {"p": PANEL}}, measure_kernel_change),
        ({"kind": "trained_gap", "panels": {"p": PANEL}}, measure_trained_gap),
        ({"kind": "decomposition", "model": MODEL, "data": DATA, "size": 9}, measure_decomposition),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_the_theory_is_near_its_real_cells(block, measure, meter, clock):
    costs, study, data = estimated(block, meter)
    for cost, cell in zip(costs, study.units().values(), strict=True):
        task, start = data.task(cell.data, meter)[0], clock()
        measure(cell, task, meter.compute)
        assert cost.seconds == pytest.approx(clock() - start, rel=0.3)


def test_the_pnc_study_is_near_its_real_parts(meter, clock):
    intervals = {"form": "trained", "width_per_point": 2, "refits": 2, "max_steps": 12}
    grid = {"points": [16], "runs": 1, "intervals": intervals}
    costs, study, _ = estimated({"parts_per_job": 1, "grid": grid}, meter, "pnc")
    by_name = dict(zip(study.units(), costs, strict=True))
    for name in ("cost", "draws", "grid-d2-n16-run0"):
        start = clock()
        measure_part(study.units()[name], None, meter.compute)
        assert by_name[name].seconds == pytest.approx(clock() - start, rel=0.3)
        assert by_name[name].bound == name.startswith("grid")


@pytest.mark.parametrize(
    "model",
    [
        {"architecture": "mlp", "width": 512, "depth": 3},
        {"architecture": "cnn", "width": 256, "depth": 3},
        {"architecture": "wrn", "width": 10, "depth": 28},
        {"architecture": "alexnet"},
    ],
    ids=lambda model: model["architecture"],
)
def test_the_schedulers_operations_are_near_the_counted_ones(model, meter):
    config = load_config({"scale": "test"})
    data, settings = DataSettings(train="cifar10", size=8, eval_size=8), ModelSettings(**model)
    task = LocalData(config).task(data, meter)[0]
    assert Sizes.rough(data, config.datasets) == sizes_of(task)
    rough, counted = Operations.rough(settings, sizes_of(task)), count_operations(settings, task)
    assert 1 / 2 < rough.gradient / counted.gradient < 4
