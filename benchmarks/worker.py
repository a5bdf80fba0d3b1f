"""One side's process: `python -m benchmarks.worker MODULE DEVICE`.

Each line on stdin is a JSON request, and gets one line in reply. A side is a function that does
its set-up and returns the work, which ends by bringing its result to the host. This file also runs
in the environment of neural-tangents, so it needs only NumPy.
"""

import gc
import json
import os
import pkgutil
import resource
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, np.ndarray]
Work = Callable[..., np.ndarray]


class Worker:
    """Holds the work of one case at a time."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._work: Work | None = None

    def answer(
        self,
        load: tuple[str, str, str] | None = None,
        options: dict[str, Any] | None = None,
        save: str | None = None,
        count: bool = False,
    ) -> dict[str, float]:
        """Run the work with `options`, after setting up `load`: a side, its file, its precision."""
        if load:
            self._work = None
            with np.load(load[1]) as stored:
                inputs = dict(stored, precision=np.array(load[2]))
            self._work = pkgutil.resolve_name(load[0])(inputs, self._device)
        assert self._work
        reply = {"before_mb": _status_mb("VmRSS")}
        if count:
            from benchmarks.flops import Counter
        with Counter() if count else nullcontext() as counter:
            start = time.perf_counter()
            result = self._work(**(options or {}))
            reply["seconds"] = time.perf_counter() - start
        reply |= {"peak_mb": _status_mb("VmHWM")} | ({"flops": counter.total} if count else {})
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            reply["gpu_peak_mb"] = torch.cuda.max_memory_allocated() / 2**20
            gc.collect()
            torch.cuda.empty_cache()  # the sides share the card
            torch.cuda.reset_peak_memory_stats()
        if save:
            np.save(save, result)
        return reply


def serve(module: str, device: str) -> None:
    """Answer each request, under the module's conditions."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a library prints is no reply
    worker = Worker(device)
    with pkgutil.resolve_name(f"{module}:conditions")(device):
        for line in sys.stdin:
            print(json.dumps(worker.answer(**json.loads(line))), file=replies)


def _status_mb(field: str) -> float:
    # On Linux, `ru_maxrss` starts from the peak of the parent process.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().split(f"{field}:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    serve(*sys.argv[1:])
