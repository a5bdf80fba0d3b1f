"""What this machine has to share among jobs, found without importing torch."""

import os
import subprocess
from itertools import takewhile

import psutil

# The environment variable that tells a job how many may share its card.
JOBS_PER_GPU = "NTKVAR_JOBS_PER_GPU"


def count_gpus() -> int:
    """Return how many CUDA devices a job would see."""
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    present = sum(line.startswith("GPU ") for line in listing.stdout.splitlines())
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return present
    # CUDA reads the list up to its first invalid entry, such as -1.
    named = takewhile(lambda name: name and not name.startswith("-"), visible.split(","))
    return min(present, len(list(named)))


def total_megabytes() -> int:
    """Return the machine's memory."""
    return int(psutil.virtual_memory().total // 2**20)
