"""The processes that the sides run in, and asking them to work. Needs no torch."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from benchmarks.cases import OURS, Case
from ntkvar.errors import NtkvarError
from ntkvar.layout import PACKAGE, WORKFLOW
from ntkvar.runtime.environment import environment_python

JAX_MODULE = "benchmarks.jax_peers"


@dataclass(frozen=True)
class Side:
    """One contestant in a case."""

    name: str
    function: str
    """As `module:function`."""
    precision: str = "float32"

    @property
    def module(self) -> str:
        """The module, whose `conditions` hold in the side's process."""
        return self.function.partition(":")[0]


@dataclass(frozen=True)
class Machine:
    """What every side runs on."""

    device: str
    threads: int
    jax_python: Path | None = None
    """An interpreter with neural-tangents, in place of the pinned one, which has no CUDA."""

    def sides(self, case: Case) -> list[Side]:
        """Return ours in each precision, and then the peers whose library can use the device."""
        ours = [Side(OURS, case.ours, precision) for precision in case.precisions(self.device)]
        peers = [Side(*peer) for peer in case.peers.items()]
        has_jax = self.device == "cpu" or self.jax_python
        return ours + [peer for peer in peers if has_jax or peer.module != JAX_MODULE]

    def python(self, side: Side) -> Path:
        """Return the interpreter that has the side's library."""
        if side.module != JAX_MODULE:
            return Path(sys.executable)
        return self.jax_python or environment_python(WORKFLOW / "envs/neural-tangents.txt")


@dataclass
class Workers:
    """A `benchmarks.worker` for each side, which later cases reuse until `close`."""

    machine: Machine
    _running: dict[tuple[str, ...], subprocess.Popen[str]] = field(default_factory=dict)

    def start(self, sides: Iterable[Side]) -> None:
        """Start the missing processes together, and wait for none."""
        limits = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        environment = os.environ | dict.fromkeys(limits, str(self.machine.threads))
        paths = [WORKFLOW, PACKAGE.parent, os.environ.get("PYTHONPATH")]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        for side in sides:
            if _key(side) not in self._running:
                # The packages on the caller's path are not for the environment of neural-tangents.
                own = paths[:2] if side.module == JAX_MODULE else filter(None, paths)
                worker = ["-m", "benchmarks.worker", side.module, self.machine.device]
                self._running[_key(side)] = subprocess.Popen(
                    [self.machine.python(side), *worker],
                    env=environment | {"PYTHONPATH": os.pathsep.join(map(str, own))},
                    **pipes,
                )

    def send(self, side: Side, **request: Any) -> None:
        """Ask for one run, with the arguments of `Worker.answer`."""
        self.start([side])
        stdin = self._running[_key(side)].stdin
        assert stdin
        with suppress(BrokenPipeError):  # `receive` then says how it ended
            os.write(stdin.fileno(), f"{json.dumps(request)}\n".encode())

    def receive(self, side: Side) -> dict[str, float]:
        """Return the run's seconds and the peak memory so far."""
        process = self._running[_key(side)]
        assert process.stdout
        if line := process.stdout.readline():
            return json.loads(line)
        self._running.pop(_key(side)).communicate()
        raise NtkvarError(f"{side.name} ended with the status {process.returncode}")

    def run(self, side: Side, **request: Any) -> dict[str, float]:
        """Send a request, and wait for its reply."""
        self.send(side, **request)
        return self.receive(side)

    def close(self) -> None:
        """End every process."""
        for process in self._running.values():
            process.kill()
        while self._running:
            self._running.popitem()[1].communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _key(side: Side) -> tuple[str, ...]:
    return side.name, side.module, side.precision
