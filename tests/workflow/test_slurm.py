"""The shipped profile on a real Slurm: `.ci/slurm pytest tests/workflow/test_slurm.py`."""

import os
import re
import subprocess

import pytest
import yaml

from tests.workflow.project import CHECKOUT

pytestmark = [
    pytest.mark.workflow,
    pytest.mark.skipif(
        "NTKVAR_TEST_SLURM" not in os.environ, reason="needs the private Slurm of .ci/slurm"
    ),
]

PROFILE = ["--profile", CHECKOUT / "profiles/slurm"]
IMPATIENT = ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]


def submitted(result):
    """Return what Slurm knows of each job that a run submitted."""
    jobs = []
    for number in re.findall(r"submitted with SLURM jobid (\d+)", result.text):
        shown = subprocess.check_output(["scontrol", "show", "job", number], text=True)
        jobs.append(dict(re.findall(r"(\S+?)=(\S*)", shown)))
    return jobs


def test_one_table_equals_the_local_run(fresh, reference):
    site = {"slurm_partition": "accelerated", "slurm_account": "lab", "gpu_model": "pretend"}
    (fresh.folder / "site").mkdir()
    (fresh.folder / "site/config.yaml").write_text(yaml.safe_dump({"default-resources": site}))
    fresh.configure_table(members_per_job=2)

    result = fresh.run("table6", *PROFILE, "--profile", "site", *IMPATIENT, cores=None)
    assert fresh.written() == reference.written("table6*")
    jobs = submitted(result)
    assert len(jobs) == 2, "only training is submitted"
    for job in jobs:
        assert job["Comment"].startswith("rule_train_members")
        assert job["JobState"] == "COMPLETED"
        assert job["TresPerJob"] == "gres:gpu:pretend:1"
        assert (job["Partition"], job["Account"]) == ("accelerated", "lab")
        assert "NtasksPerTRES" not in job


def test_a_failed_job_is_retried_with_more_memory_and_time(untrained):
    untrained.configure_table(training={"learning_rate": 1e6})
    result = untrained.fail("table6", *PROFILE, "--retries=1", *IMPATIENT, cores=None)
    first, second = submitted(result)

    def minutes(job):
        hours, minutes, _ = map(int, job["TimeLimit"].split(":"))
        return 60 * hours + minutes

    def megabytes(job):
        return int(job["MinMemoryNode"].removesuffix("M"))

    assert first["TresPerJob"] == second["TresPerJob"] == "gres:gpu:1"
    assert (minutes(second), megabytes(second)) == (2 * minutes(first), 2 * megabytes(first))
    logs = untrained.results.glob("logs/train_members/table6-0.*.log")
    assert any("The loss diverges" in log.read_text() for log in logs)
    assert not untrained.written("table6*")
