"""What differs between Slurm sites, and would leave the executor plugin waiting for ever."""

import os
import subprocess
from collections.abc import Collection

from ntkvar.errors import InputError
from ntkvar.layout import WORKFLOW

_CLUSTER_KEYS = {"cluster", "clusters", "slurm_cluster"}


def status_command() -> str:
    """Return `sacct` where accounting answers, since only it sees other clusters; else `squeue`."""
    probe = ["sacct", "-X", "--noheader", "--format=JobIdRaw", "--name", "ntkvar-probe"]
    try:
        answered = subprocess.run(probe, capture_output=True, timeout=30).returncode == 0
    except subprocess.TimeoutExpired:  # A database that is busy is still there.
        answered = True
    except OSError:
        answered = False
    return "sacct" if answered else "squeue"


def watch_jobs_with(command: str | None, resources: Collection[str]) -> None:
    """Make sure that the status `command` sees the end of jobs that ask for these resources."""
    if command == "squeue" and (keys := _CLUSTER_KEYS.intersection(resources)):
        raise InputError(
            f"The resource `{min(keys)}` sends jobs to another cluster, where squeue would never "
            "see them end. Check that sacct works, and do not set slurm-status-command."
        )
    if command:
        wrappers = WORKFLOW / "profiles" / "slurm" / "bin"
        os.environ["PATH"] = f"{wrappers}{os.pathsep}{os.environ['PATH']}"
