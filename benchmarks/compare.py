"""Timing the sides of one case in turn, and checking that their results agree."""

import math
import statistics
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from benchmarks.cases import OURS, Case
from benchmarks.inputs import inputs_of, stored
from benchmarks.sides import JAX_MODULE, Side, Workers
from ntkvar.errors import NtkvarError

MATRIX_SIDES = {"cpu": (1024, 2048), "cuda": (8192,)}
# Products keep 11 bits in TF32 and 8 in bfloat16, and the steps magnify what they lose.
ROUNDING = {"float32": 0.0, "tf32": 5e-2, "bfloat16": 2e-1}
# A GPU's timings are steady, and its minutes dear.
GPU_ROUNDS = 1
# By then every kind of step has its CUDA graph, so both runs pay for the same captures.
EPOCHS_TO_CAPTURE = 4


@dataclass
class Result:
    """What became of one side."""

    side: Side
    times: list[float] = field(default_factory=list)
    last: dict[str, float] = field(default_factory=dict)
    """Its worker's latest replies."""
    difference: float = math.nan
    """From the float64 solution if the case has one, and else from the other party's result."""
    fault: str = ""

    @property
    def seconds(self) -> float:
        """The median time; NaN if there is none."""
        return statistics.median(self.times or [math.nan])


def compare(case: Case, workers: Workers) -> list[Result]:
    """Return a result for each side, ours first. A side that fails does not stop the others."""
    machine = workers.machine
    results = [Result(side) for side in machine.sides(case)]
    rounds = case.rounds if machine.device == "cpu" else min(case.rounds, GPU_ROUNDS)
    with_weights = any(result.side.module == JAX_MODULE for result in results)
    workers.start(result.side for result in results)
    with stored(inputs_of(case.problem, with_weights)) as inputs:
        # Our sides warm up together, and then the peers, for which cuDNN times its algorithms.
        parties = [list(party) for _, party in groupby(results, lambda r: r.side.name == OURS)]
        for group in parties if rounds else [[result] for result in results]:
            for result in group:
                workers.send(
                    result.side,
                    load=[result.side.function, str(inputs), result.side.precision],
                    options=case.checked_with,
                    save=str(_saved(inputs, result.side)),
                    count=not case.peers,
                )
            for result in group:
                try:
                    result.last = workers.receive(result.side)
                    result.times += [] if rounds else [result.last["seconds"]]
                except NtkvarError as error:
                    result.fault = str(error)
        for result in results * rounds:
            try:
                result.times += [] if result.fault else [_timed(case, result, workers)]
            except NtkvarError as error:
                result.fault = str(error)
        _check(case, [result for result in results if result.last], inputs, workers)
    return results


def best_gflops(workers: Workers) -> float:
    """Return the best rate of a float32 matrix product."""
    side, rates = Side(OURS, "benchmarks.ours:matrix_product"), []
    for size in MATRIX_SIDES[workers.machine.device]:
        with stored({"size": np.array(size)}) as inputs:
            workers.run(side, load=[side.function, str(inputs), side.precision])
        rates += [2 * size**3 / workers.run(side)["seconds"] / 1e9 for _ in range(10)]
    return max(rates)


def _timed(case: Case, result: Result, workers: Workers) -> float:
    """Return the seconds of the whole work, or of one of the steps that a longer run adds."""
    more = case.more_epochs.get(workers.machine.device, {}).get(result.side.name)
    if not more:
        result.last |= workers.run(result.side)
        return result.last["seconds"]
    few = case.checked_with.get("epochs", case.problem.training.epochs)
    if workers.machine.device == "cuda" and result.side.name == OURS:
        few = max(few, EPOCHS_TO_CAPTURE)
    long, short = (workers.run(result.side, options={"epochs": n}) for n in (few + more, few))
    result.last |= long
    return (long["seconds"] - short["seconds"]) / (more * case.problem.steps_per_epoch)


def _check(case: Case, results: list[Result], inputs: Path, workers: Workers) -> None:
    values = {result.side: np.load(_saved(inputs, result.side)) for result in results}
    ours = [side for side in values if side.name == OURS]
    peers = [side for side in values if side.name != OURS]
    if case.exact:
        exact = Side("float64", case.exact)
        file = _saved(inputs, exact)
        workers.run(exact, load=[exact.function, str(inputs), exact.precision], save=str(file))
        values[exact] = np.load(file)
    elif not ours or not peers:
        return
    for result in results:
        side = result.side
        other = exact if case.exact else peers[0] if side in ours else ours[0]
        expected = values[other].astype(np.float64)
        gap = values[side][: len(expected)] - expected
        result.difference = float(np.linalg.norm(gap) / np.linalg.norm(expected))
        allowed = max(case.tolerance, ROUNDING[side.precision], ROUNDING[other.precision])
        # A peer's own distance from the float64 solution is reported, and is no fault of ours.
        if not result.difference <= allowed and (side in ours or not case.exact):
            result.fault = f"{side.name} and {other.name} differ by {result.difference:.1e}"


def _saved(inputs: Path, side: Side) -> Path:
    return inputs.with_name(f"{side.name}-{side.precision}.npy")
