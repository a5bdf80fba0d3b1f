"""What jobs ask for, and that they get no more at once than there is."""

import os
import re

import pytest

from ntkvar.pipeline.resources import count_gpus
from tests.workflow.project import CHECKOUT, Project

GPU_RULES = {
    "train_members",
    "measure_decomposition",
    "measure_kernel_change",
    "measure_single_point",
    "measure_trained_gap",
    "compute_pnc",
}


@pytest.fixture
def path_with_two_gpus(tmp_path):
    program = tmp_path / "bin" / "nvidia-smi"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho 'GPU 0: A (UUID: GPU-a)'; echo 'GPU 1: B (UUID: GPU-b)'\n")
    program.chmod(0o755)
    return f"{program.parent}{os.pathsep}{os.environ['PATH']}"


@pytest.mark.workflow
def test_the_paper_scale_is_planned_with_a_gpu_for_each_heavy_job(tmp_path, offline_datasets):
    project = Project(tmp_path, {"cache_dir": "cache", "datasets": offline_datasets})
    slurm = ["--profile", CHECKOUT / "profiles/slurm", "--default-resources", "gpu_model=a100"]
    jobs = project.plan(*slurm, "--config", "scale=paper").jobs
    for job in jobs:
        expected = ("1", "a100") if job.rule in GPU_RULES else ("0", "")
        assert (job.resources["gpu"], job.resources["gpu_model"]) == expected, job
        assert int(job.resources["runtime"]) <= 48 * 60, job
    planned = {name for job in jobs if job.rule in GPU_RULES for name in job.wildcards.values()}
    assert planned >= {f"table{n}" for n in range(3, 9)} | {f"figure{n}" for n in range(4, 8)}

    def minutes(table):
        return max(
            int(j.resources["runtime"]) for j in jobs if j.wildcards.get("experiment") == table
        )

    assert minutes("table7") > 2 * minutes("table8"), "a wide ResNet takes longer than AlexNet"


@pytest.mark.workflow
def test_a_workstation_runs_as_many_jobs_as_it_has_gpus(untrained, path_with_two_gpus):
    untrained.variables = {"PATH": path_with_two_gpus, "CUDA_VISIBLE_DEVICES": None}
    untrained.configure_table(members=3, members_per_job=2, training={"epochs": 1})
    result = untrained.run("--until", "train_members", "--resources", "mem_mb=100000", cores=8)
    assert [job.resources["gpu"] for job in result.jobs] == ["1"] * 3
    running = most = 0
    for event in re.findall(r"^(?:localrule train_members|Finished job)", result.text, re.M):
        running += -1 if event.startswith("Finished") else 1
        most = max(most, running)
    assert most == 2


@pytest.mark.parametrize(
    ("visible", "count"), [(None, 2), ("1", 1), ("0,1,2", 2), ("", 0), ("-1", 0), ("0,-1,1", 1)]
)
def test_only_visible_gpus_count(path_with_two_gpus, monkeypatch, visible, count):
    monkeypatch.setenv("PATH", path_with_two_gpus)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert count_gpus() == count
