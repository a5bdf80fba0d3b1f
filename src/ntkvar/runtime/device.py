"""Setting up a numerical job: a device of its own, in deterministic mode."""

import ctypes
import os
import platform
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from ntkvar.devices import repeatable, resolve_device
from ntkvar.progress import logger
from ntkvar.runtime.context import JOBS_PER_GPU, job
from ntkvar.storage import StrPath

SECONDS_BETWEEN_TRIES = 2.0
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Compute:
    """Where and how a job computes."""

    seed: int
    device: torch.device
    threads: int
    memory_mb: int

    def conditions(self) -> dict[str, Any]:
        """Return what a result's last bits depend on, beside its code."""
        limits = {"threads": self.threads, "memory_mb": self.memory_mb}
        return {"device": self.device.type, "torch": str(torch.__version__), **limits}

    def describe_device(self) -> dict[str, str]:
        """Return the device's name and arithmetic, for the provenance."""
        if self.device.type == "cuda":
            return {
                "device": torch.cuda.get_device_name(self.device),
                "cuda": str(torch.version.cuda),
                "float32": torch.backends.cuda.matmul.fp32_precision,
            }
        instructions = torch.backends.cpu.get_cpu_capability()
        return {"device": f"{platform.machine()} CPU with {instructions}", "float32": "ieee"}


@contextmanager
def numerical_job(log: StrPath, settings: Mapping[str, Any]) -> Iterator[Compute]:
    """Run a job with `Config.compute` as its settings."""
    with job(log, settings["threads"]), ExitStack() as stack:
        tune_process(settings["threads"])
        sys.path.append(str(Path.cwd()))  # for a user's own `module:function`
        device = resolve_device(settings["device"])
        if device.type == "cuda":
            gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
            uuids = [str(gpu.uuid) for gpu in gpus]
            # On the node itself: a cluster's home folder may be read-only, or lack locks.
            locks = Path(tempfile.gettempdir(), f"ntkvar-gpus-{os.getuid()}")
            shares = range(int(os.environ.get(JOBS_PER_GPU, 1)))
            slots = [f"{uuid}-{share}" for share in shares for uuid in uuids]
            device = torch.device("cuda", stack.enter_context(claim_one(slots, locks)) % len(uuids))
            torch.cuda.set_device(device)
        stack.enter_context(repeatable(device))
        yield Compute(settings["seed"], device, settings["threads"], settings["memory_mb"])


@contextmanager
def claim_one(names: list[str], folder: Path) -> Iterator[int]:
    """Hold the first of `names` that no other process holds, waiting for one if need be.

    Snakemake counts GPUs but does not say which is whose. A lock dies with its process.
    """
    folder.mkdir(parents=True, exist_ok=True)
    waited = False
    while True:
        for index, name in enumerate(names):
            lock = FileLock(folder / f"{name}.lock")
            with suppress(Timeout):
                lock.acquire(blocking=False)
            if lock.is_locked:
                try:
                    yield index
                finally:
                    lock.release()
                return
        if not waited:
            logger.info("Waiting for a free GPU.")
            waited = True
        time.sleep(SECONDS_BETWEEN_TRIES)


def tune_process(threads: int) -> None:
    """Set what a library must leave to the program: threads, denormals and the allocator."""
    torch.set_num_threads(threads)
    # Momentum in dead units decays into denormal numbers, on which a CPU is far slower.
    torch.set_flush_denormal(True)
    # glibc hands each large tensor back to the system, and the next step faults it in again.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
