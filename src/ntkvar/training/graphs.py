"""Replaying training steps as CUDA graphs, so that a step costs the host one launch."""

import random
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ntkvar.training.batches import Draw

Step = Callable[[Draw], None]

# The first steps of a kind load libraries and choose algorithms, which a graph cannot hold.
ORDINARY_STEPS = 2
# A replay runs the same kernels, so even this much is generous.
AGREEMENT = 1e-4


class Graphs:
    """Runs steps that change nothing but `state`, and read nothing that changes but their draw."""

    def __init__(self, state: list[Tensor]) -> None:
        self._state, self._device = state, state[0].device
        self._seen: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Draw]] = {}
        self._is_on = self._device.type == "cuda"

    def run(self, step: Step, draw: Draw, kind: Hashable) -> None:
        """Take `step(draw)`. Steps of one `kind` do the same work on draws of the same shapes."""
        if kind in self._graphs:
            graph, inputs = self._graphs[kind]
            for held, new in zip(inputs, draw, strict=True):
                held.copy_(new)
            graph.replay()
        elif self._is_on and self._seen[kind] >= ORDINARY_STEPS:
            self._try_graph(step, draw, kind)
        else:
            self._seen[kind] += 1
            step(draw)

    def _try_graph(self, step: Step, draw: Draw, kind: Hashable) -> None:
        before, host = self._snapshot(), _host_random_state()
        inputs = tuple(part.clone() for part in draw)
        try:
            with _on_side_stream(self._device):
                with _refusing_waits():
                    step(inputs)
                if _host_random_state() != host:
                    raise RuntimeError("it draws random numbers on the host")
                expected = self._snapshot()[0]
                graph = self._capture(step, inputs)
                self._restore(*before)
                graph.replay()
                if not _agree(self._state, expected):
                    raise RuntimeError("its replay differs from an ordinary step")
            self._graphs[kind] = graph, inputs
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[0]
            warnings.warn(f"Training goes on without CUDA graphs: {cause}.", stacklevel=1)
            self._is_on = False
            self._restore(*before)
            _set_host_random_state(host)
            step(draw)

    def _capture(self, step: Step, inputs: Draw) -> "torch.cuda.CUDAGraph":
        graph = torch.cuda.CUDAGraph()
        # No step leaves anything in its scratch memory, so all graphs can share it.
        pool = next((other.pool() for other, _ in self._graphs.values()), None)
        torch.cuda.synchronize(self._device)
        torch.cuda.empty_cache()
        graph.capture_begin(pool=pool)
        try:
            step(inputs)
        finally:
            graph.capture_end()
        return graph

    def _snapshot(self) -> tuple[list[Tensor], Tensor]:
        return [t.detach().clone() for t in self._state], torch.cuda.get_rng_state(self._device)

    def _restore(self, tensors: list[Tensor], random_state: Tensor) -> None:
        for tensor, saved in zip(self._state, tensors, strict=True):
            tensor.detach().copy_(saved)
        torch.cuda.set_rng_state(random_state, self._device)


def _agree(ours: list[Tensor], expected: list[Tensor]) -> bool:
    pairs = ((a.detach().double(), b.double()) for a, b in zip(ours, expected, strict=True))
    return not torch.stack([(a - b).norm() > AGREEMENT * b.norm() for a, b in pairs]).any()


@cache
def _side_stream(device: torch.device) -> "torch.cuda.Stream":
    return torch.cuda.Stream(device)


@contextmanager
def _on_side_stream(device: torch.device) -> Iterator[None]:
    torch.cuda.synchronize(device)
    try:
        with torch.cuda.stream(_side_stream(device)):
            yield
    finally:
        torch.cuda.synchronize(device)


@contextmanager
def _refusing_waits() -> Iterator[None]:
    """Raise where the host waits for the device. A capture would too, but less recoverably."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)


def _host_random_state() -> tuple:
    name, keys, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), (name, list(keys), *rest), torch.get_rng_state().tolist()


def _set_host_random_state(state: tuple) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])  # noqa: NPY002
    torch.set_rng_state(torch.tensor(state[2], dtype=torch.uint8))
