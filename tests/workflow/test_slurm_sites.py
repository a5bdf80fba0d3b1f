"""The shipped profile and the real executor plugin, against stand-ins for Slurm's commands."""

import asyncio
import json
import logging
import os
import sys
from pathlib import Path

import pytest
import yaml
from snakemake_executor_plugin_slurm import job_status_query

from ntkvar.errors import InputError
from ntkvar.pipeline.resources import status_command, watch_jobs_with
from tests.workflow.project import CHECKOUT

COMMANDS = ("sbatch", "sacct", "squeue", "scontrol", "sinfo", "scancel", "sacctmgr", "sshare")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Put the stand-ins first on the path, so that no real Slurm is ever reached."""
    folder = tmp_path / "slurm"
    folder.mkdir()
    source = Path(__file__).with_name("pretend_slurm.py").read_text()
    for name in COMMANDS:
        (folder / name).write_text(f"#!{sys.executable} -IS\n{source}")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PRETEND_SLURM", str(folder))

    def set_up(**traits):
        (folder / "site.json").write_text(json.dumps({"outputs": []} | traits))
        return folder

    return set_up


@pytest.mark.workflow
def test_a_second_cluster_that_takes_only_gres_and_cancels_a_job_twice(site, fresh):
    (job,) = (job for job in fresh.plan("table6").jobs if job.rule == "train_members")
    stem = f"train_members/table6-0.{job.wildcards['key']}"
    outputs = [f"results/cpu/jobs/{stem}.json", f"results/cpu/benchmarks/{stem}.tsv"]
    ends = ["PREEMPTED", "CANCELLED by 1234"]
    folder = site(rejects_gpus=True, states=ends, outputs=outputs)
    resources = {"clusters": "second", "gres": "gpu:a100:1", "slurm_partition": "gpu"}
    (fresh.folder / "site").mkdir()
    (fresh.folder / "site/config.yaml").write_text(yaml.safe_dump({"default-resources": resources}))
    profiles = ["--profile", CHECKOUT / "profiles/slurm", "--profile", "site"]
    hurry = ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]
    fresh.launcher = ["timeout", "240"]
    fresh.run(outputs[0], *profiles, *hurry, cores=None)
    jobs = [json.loads(path.read_text()) for path in sorted(folder.glob("job-*.json"))]
    assert [job["state"] for job in jobs] == [*ends, "COMPLETED"]
    for job in jobs:
        assert job["cluster"] == "second"
        assert {"--gres=gpu:a100:1", "--requeue"} <= set(job["words"])


def test_squeue_serves_only_without_accounting_and_never_for_another_cluster(site):
    site()
    assert status_command() == "sacct"
    site(accounting=False)
    assert status_command() == "squeue"
    watch_jobs_with("squeue", ["slurm_partition"])
    with pytest.raises(InputError, match="`clusters` sends jobs to another cluster"):
        watch_jobs_with("squeue", ["clusters"])


def reported_states(site, command, states, **traits):
    """Ask as the plugin does, with its own command line and parser."""
    folder = site(**traits)
    for at, (number, state) in enumerate(states):
        job = {"number": number, "state": state, "cluster": None}
        (folder / f"job-{at:02}.json").write_text(json.dumps(job))
    watch_jobs_with(command, [])
    query = getattr(job_status_query, f"query_job_status_{command}")("run")
    found, _ = asyncio.run(job_status_query.query_job_status(query, logging.getLogger()))
    return list(found.values())


@pytest.mark.parametrize(
    ("command", "accounting"), [("sacct", True), ("sacct", False), ("squeue", False)]
)
def test_every_final_state_is_one_that_the_plugin_acts_on(site, command, accounting):
    known = [
        "COMPLETED",
        "BOOT_FAIL",
        "CANCELLED",
        "DEADLINE",
        "FAILED",
        "OUT_OF_MEMORY",
        "TIMEOUT",
    ]
    stopped = ["PREEMPTED", "NODE_FAIL", "REVOKED", "LAUNCH_FAILED", "RECONFIG_FAIL"]
    active = ["PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "REQUEUED", "RESIZING"]
    expected = (
        {state: state for state in known + active}
        | dict.fromkeys(stopped, "FAILED")
        | dict.fromkeys(["CANCELLED by 1234", "CANCELLED by 0", "CANCELLED+"], "CANCELLED")
    )
    found = reported_states(site, command, enumerate(expected), accounting=accounting)
    assert dict(zip(expected, found, strict=True)) == expected


@pytest.mark.parametrize("state", ["PREEMPTED", "NODE_FAIL", "REVOKED", "SPECIAL_EXIT"])
def test_a_stopped_job_is_waited_for_only_while_it_is_queued(site, state):
    found = reported_states(site, "sacct", [(1, state), (11, state)], requeued=[11])
    assert found == ["FAILED", state]


def test_a_revoked_copy_does_not_hide_the_job_that_ran(site):
    states = [(1, "COMPLETED"), (1, "REVOKED"), (2, "REVOKED"), (2, "RUNNING")]
    assert reported_states(site, "sacct", states) == ["COMPLETED", "RUNNING"]
