import subprocess
import sys

import pytest

from ntkvar.experiments.registry import KINDS
from ntkvar.pipeline.estimate import Estimate, as_text
from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.resources import hours_of, job_cost, job_limits
from ntkvar.runtime.cost import Cost

MEASURED_RATE = 1.3e11


def first_job(name, changes=None, **keys):
    config = load_config({"device": "cpu", "experiments": {name: changes or {}}, **keys})
    return config.experiments[name].jobs(name, config)[0], config


def test_every_step_of_every_kind_has_a_count():
    assert all(step.cost for kind in KINDS.values() for step in kind.steps)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_every_job_of_the_paper_is_known(on_gpu):
    config = load_config({"scale": "paper", "larger_steps": True})
    for name, experiment in config.experiments.items():
        for job in experiment.jobs(name, config):
            cost = job_cost(job, config, on_gpu)
            assert not cost.is_unknown, job.name
            assert cost.operations + cost.work > 0, job.name


# The peaks and the CPU times are those of docs/speed.md, on a core of MEASURED_RATE.
@pytest.mark.parametrize(
    ("name", "changes", "scale", "row", "megabytes", "minutes"),
    [
        ("table6", {}, "paper", "lin", 1918, 3.0),
        ("table5", {"members": 2, "repeats": 1}, "paper", "lin-c", 7402, 5.2),
        ("table8", {}, "cpu", "sgd", 1045, 1.7),
    ],
)
def test_measured_jobs_are_predicted_and_fit_their_limits(
    name, changes, scale, row, megabytes, minutes
):
    job, config = first_job(name, changes, scale=scale, rows=[row])
    assert minutes / 3 < job_cost(job, config, False).seconds(MEASURED_RATE) / 60 < 3 * minutes
    reserved, allowed = job_limits(job, config, False)
    assert megabytes < reserved < 3 * megabytes
    assert allowed > 2 * minutes


def test_a_wider_network_gets_more_memory_and_time():
    small, large = (
        job_limits(*first_job("table7", {"model": {"width": width}}, scale="paper"), False)
        for width in (1, 10)
    )
    assert all(more > 1.5 * less for less, more in zip(small, large, strict=True))


def test_a_wider_cell_gets_more_memory_and_time():
    def limits(width):
        curves = [{"depth": 5, "size": 200, "widths": [width, 2 * width]}]
        figure = {"cells_per_job": 1, "panels": {"mlp_mnist": {"curves": curves}}}
        return job_limits(*first_job("figure4", figure, scale="paper"), False)

    assert all(more > 2 * less for less, more in zip(limits(64), limits(16384), strict=True))


def test_on_a_gpu_the_host_is_not_asked_for_the_working_memory():
    job, config = first_job("table4", scale="paper")
    assert job_limits(job, config, True)[0] < config.compute["memory_mb"]
    assert job_limits(job, config, False)[0] > config.compute["memory_mb"]


def test_a_users_model_is_unknown_and_gets_room_for_the_working_memory():
    mine = {"model": {"architecture": "nets:make"}, "data": {"train": "mnist", "size": 8}}
    job, config = first_job("mine", mine, memory_mb=10_000)
    assert hours_of(job.step, job.units.values(), config.datasets) is None
    assert job_limits(job, config, False)[0] > 20_000


def test_larger_steps_and_skipped_sets_cost_less():
    def work(**keys):
        return job_cost(*first_job("table6", scale="paper", rows=["gd-a"], **keys), False).work

    assert work(larger_steps=True) < work() / 5
    assert work(skip=["emnist"]) < work()


def test_hours_need_no_torch():
    program = """
import sys
from ntkvar.pipeline.resources import hours_of
from ntkvar.pipeline.load import load_config
config = load_config({"scale": "paper"})
for name in config.appendix:
    job = config.experiments[name].jobs(name, config)[0]
    assert min(hours_of(job.step, job.units.values(), config.datasets)) > 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_table_adds_time_takes_the_largest_memory_and_counts_a_shared_job_once():
    shared = Estimate(Cost(steps=frozenset([30, 400, 5000])), 90, 512)
    jobs = {
        "one": {
            "one-0": Estimate(Cost(operations=3.6e18), 7200, 1024),
            "one-1": Estimate(Cost(is_bound=True), 1800, 2048),
        },
        "two": {"two-0": shared},
        "again": {"two-0": shared},
        "mine": {"mine-0": Estimate(Cost(is_unknown=True), 1e6, 1e6)},
    }
    _, one, two, _, mine, total, _, *notes = (
        " ".join(line.split()) for line in as_text(jobs, 400).splitlines()
    )
    assert one == "one 2 ≤ 2.5 2.0 h 2.0 GB 3,600 2.5"
    assert two == "two 1 0.025 1.5 min 0.5 GB 0 30 to 5,000 0.000"
    assert mine == "mine 1 ? ? ? ?"
    assert total == "total 3 ≤ 2.5 2.0 h 2.0 GB 3,600 30 to 5,000 2.5"
    assert [note[0] for note in notes] == ["≤", "?"]
