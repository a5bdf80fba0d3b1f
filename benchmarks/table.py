"""The results as lines of a CSV file, and as the table of docs/speed.md."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from benchmarks.cases import CASES, OURS

if TYPE_CHECKING:
    from benchmarks.compare import Result

BEST_PRODUCT = "the best product"
HEADINGS = ["case", "work", "peer", "CPU: ours / peer", "ratio", "aim"]
HEADINGS += ["GPU: ours / peer", "ratio", "aim"]
COLUMNS = ["case", "peer", "ours_s", "peer_s", "ratio", "aim", "device", "precision", "fault"]


def ratio_lines(
    name: str, device: str, results: list["Result"], gflops: float
) -> Iterator[dict[str, Any]]:
    """Yield a line for each of our precisions. `gflops` is the best product's rate."""
    case = CASES[name]
    peers = [result for result in results if result.side.name != OURS]
    timed = sorted((peer.seconds, peer.side.name) for peer in peers if peer.times)
    for ours in (result for result in results if result.side.name == OURS):
        seconds, peer = next(iter(timed), (math.nan, ""))
        if not case.peers:
            seconds, peer = ours.last.get("flops", math.nan) / gflops / 1e9, BEST_PRODUCT
        aim = case.precisions(device)[ours.side.precision]
        fault = "; ".join(result.fault for result in (ours, *peers) if result.fault)
        values = name, peer, ours.seconds, seconds, seconds / ours.seconds, aim, device
        yield dict(zip(COLUMNS, (*values, ours.side.precision, fault), strict=True))


def as_markdown(lines: pd.DataFrame) -> str:
    """Return a row for each case, and for each further precision. What did not run is empty."""
    rows = [HEADINGS, ["---"] * len(HEADINGS)]
    measured = {(line.case, line.device, line.precision): line for line in lines.itertuples()}
    for name, case in CASES.items():
        precisions = case.precisions("cuda")
        for precision, aim in precisions.items():
            cpu, gpu = (
                measured.get((name, "cpu", "float32")),
                measured.get((name, "cuda", precision)),
            )
            winners = dict.fromkeys(line.peer for line in (cpu, gpu) if line and line.peer)
            peer = "; on a GPU, ".join(winners) or " or ".join(case.peers) or BEST_PRODUCT
            work = f"{case.work}, in `{precision}`" if len(precisions) > 1 else case.work
            form = "{:.3g}×" if case.peers else "{:.0%}"
            cells = _cells(cpu, case.aims.get("cpu", math.nan), form) + _cells(gpu, aim, form)
            rows.append([f"`{name}`", work, peer, *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def duration(seconds: float) -> str:
    """Return three digits and a unit."""
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _cells(line: Any, aim: float, form: str) -> list[str]:
    wanted = "" if math.isnan(aim) else form.format(aim)
    if line is None:
        return ["", "", wanted]
    ratio = f"**{form.format(line.ratio)}**" + (f" ({line.fault})" if line.fault else "")
    return [f"{duration(line.ours_s)} / {duration(line.peer_s)}", ratio, wanted]
