"""The shipped profile and the real executor plugin, against stand-ins for Slurm's commands."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ntkvar.errors import InputError
from ntkvar.pipeline.slurm import status_command, watch_jobs_with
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
def test_a_second_cluster_that_takes_only_gres_and_cancels_a_preempted_job(site, fresh):
    (job,) = (job for job in fresh.plan("table6").jobs if job.rule == "train_members")
    stem = f"train_members/table6-0.{job.wildcards['key']}"
    outputs = [f"results/cpu/jobs/{stem}.npz", f"results/cpu/benchmarks/{stem}.tsv"]
    folder = site(rejects_gpus=True, states=["PREEMPTED"], outputs=outputs)
    resources = {"clusters": "second", "gres": "gpu:a100:1", "slurm_partition": "gpu"}
    (fresh.folder / "site").mkdir()
    (fresh.folder / "site/config.yaml").write_text(yaml.safe_dump({"default-resources": resources}))
    profiles = ["--profile", CHECKOUT / "profiles/slurm", "--profile", "site"]
    hurry = ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]
    fresh.launcher = ["timeout", "240"]
    fresh.run(outputs[0], *profiles, *hurry, cores=None)
    jobs = [json.loads(path.read_text()) for path in sorted(folder.glob("job-*.json"))]
    assert [job["state"] for job in jobs] == ["PREEMPTED", "COMPLETED"]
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


def test_a_preempted_job_is_waited_for_only_while_it_is_queued(site):
    site(states=["PREEMPTED", "PREEMPTED", "RUNNING"], requeued=[2])
    for _ in range(3):
        subprocess.run(["sbatch"], check=True)
    watch_jobs_with("sacct", [])
    query = ["sacct", "-X", "--format=JobIdRaw,State", "--endtime", "now", "--name", "run"]
    states = subprocess.check_output(query, text=True, timeout=60)
    assert states.split() == ["1|CANCELLED", "2|PREEMPTED", "3|RUNNING"]
