"""The most memory that a piece of work takes: the card's on a GPU, else the process's."""

import ctypes
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
import torch

HOST_PROBE_BYTES = 2.5 * 2**30
SECONDS_BETWEEN_LOOKS = 0.02


def in_use(device: torch.device) -> float:
    """Return the bytes that this process holds, after giving back what it has freed."""
    if device.type == "cuda":
        return torch.cuda.memory_allocated(device)
    # The jobs' allocator keeps freed memory, in which later work would not show.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    return float(psutil.Process().memory_info().rss)


def probe_limit(device: torch.device) -> float:
    """Return the bytes that a timed piece may take."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory / 2
    return float(min(HOST_PROBE_BYTES, psutil.virtual_memory().available / 2))


@contextmanager
def peak_memory(device: torch.device) -> Iterator[Callable[[], float]]:
    """Yield a function that gives the most bytes in use so far, above those at the start."""
    start = most = in_use(device)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        yield lambda: torch.cuda.max_memory_allocated(device) - start
        return
    process, done = psutil.Process(), threading.Event()

    def watch() -> None:
        nonlocal most
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            most = max(most, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield lambda: max(process.memory_info().rss, most) - start
    finally:
        done.set()
        watcher.join()
