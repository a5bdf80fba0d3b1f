"""Time ntkvar beside its peers, and write benchmarks.csv with its details."""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from benchmarks.cases import CASES
from benchmarks.sides import Machine, Workers
from benchmarks.table import COLUMNS, as_markdown, duration, ratio_lines
from ntkvar.config.base import suggest
from ntkvar.errors import InputError, NtkvarError
from ntkvar.pipeline.resources import count_gpus
from ntkvar.results.frames import read_csv, write_csv

GROWTH = "growth"


def main(words: Sequence[str] | None = None) -> None:
    """Run the chosen cases, and save the results after each."""
    known = [*CASES, GROWTH]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(known)}; by default the device's")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--threads", type=int, default=1, help="for each side; a job's default")
    parser.add_argument("--jax-python", type=Path, help="has neural-tangents and a CUDA jax")
    parser.add_argument("--folder", type=Path, default=Path("results"), help="for the CSV files")
    parser.add_argument("--beside", type=Path, help="an earlier benchmarks.csv, to show as well")
    arguments = parser.parse_args(words)
    if unknown := [name for name in arguments.cases if name not in known]:
        raise InputError(f"Unknown case {suggest(unknown[0], known)}.")
    earlier = _read_lines(arguments.beside) if arguments.beside else []
    device = arguments.device
    if device == "auto":
        device = "cuda" if count_gpus() else "cpu"
    if device == "cpu":
        _keep_to_cores(arguments.threads)
    machine = Machine(device, arguments.threads, arguments.jax_python)
    chosen = arguments.cases or [name for name, case in CASES.items() if case.has_aim(device)]

    failed = []
    if names := [name for name in chosen if name != GROWTH]:
        with Workers(machine) as workers:
            lines, failed = run_cases(names, workers, arguments.folder)
        print(f"\n{as_markdown(pd.DataFrame(earlier + lines, columns=COLUMNS))}")
    if GROWTH in chosen:
        from benchmarks.growth import measure_growth

        growth = pd.DataFrame(measure_growth(machine))
        write_csv(arguments.folder / "benchmarks_growth.csv", growth)
        print(growth.to_string(index=False, float_format="{:.1f}".format))
    if failed:
        raise NtkvarError(f"These cases failed: {', '.join(failed)}.")


def run_cases(names: list[str], workers: Workers, folder: Path) -> tuple[list[dict], list[str]]:
    """Return the lines of benchmarks.csv, and the cases that failed."""
    machine, began = workers.machine, time.monotonic()
    # On a GPU all processes start at once, while this one imports torch, and serve every case.
    # On a CPU each case gets new ones, whose peak memory is then the case's.
    keep = machine.device == "cuda"
    workers.start(side for name in names if keep for side in machine.sides(CASES[name]))
    from benchmarks.compare import best_gflops, compare
    from ntkvar.devices import resolve_device

    if keep:
        resolve_device(machine.device)  # says so if there is none
    best = cache(lambda: best_gflops(workers))
    lines, details, failed = [], [], []
    for name in names:
        try:
            results = compare(CASES[name], workers)
            gflops = 0 if CASES[name].peers else best()
            new = list(ratio_lines(name, machine.device, results, gflops))
        except Exception:
            traceback.print_exc()
            failed.append(name)
            workers.close()
            continue
        if not keep:
            workers.close()
        print(f"{name}, {time.monotonic() - began:.0f} s into the run")
        for result in results:
            side = f"{result.side.name} {result.side.precision}".removesuffix(" float32")
            off = "" if pd.isna(result.difference) else f", off by {result.difference:.1e}"
            print(f"  {side}: {duration(result.seconds)}{off}. {result.fault}".rstrip())
            memory = {key: result.last.get(key) for key in ("peak_mb", "gpu_peak_mb")}
            details.append(
                {"case": name, "side": side, "seconds": result.seconds}
                | memory
                | {"difference": result.difference}
            )
        for line in new:
            rate = f" of {gflops:,.0f} GFLOP/s" if gflops else ""
            print(f"  ratio in {line['precision']}: {line['ratio']:.2f}{rate} (aim: {line['aim']})")
        if limits := CASES[name].limits:
            print(f"  peak memory: {results[0].last.get('peak_mb', 0):,.0f} MB (aims: {limits})")
        sys.stdout.flush()
        lines += new
        failed += [name] if any(result.fault for result in results) else []
        write_csv(folder / "benchmarks.csv", pd.DataFrame(lines, columns=COLUMNS))
        write_csv(folder / "benchmarks_sides.csv", pd.DataFrame(details))
    return lines, failed


def _read_lines(path: Path) -> list[dict]:
    lines, numbers = read_csv(path, COLUMNS), ["ours_s", "peer_s", "ratio", "aim"]
    lines[numbers] = lines[numbers].apply(pd.to_numeric, errors="coerce")
    return lines.to_dict("records")


def _keep_to_cores(count: int) -> None:
    """Hold every side to the same cores: jax has no other limit on its threads."""
    if not hasattr(os, "sched_getaffinity"):
        print("This system cannot pin processes, so jax uses every core.", file=sys.stderr)
        return
    cores = sorted(os.sched_getaffinity(0))
    if not 1 <= count <= len(cores):
        raise InputError(f"--threads should be from 1 to {len(cores)}, not {count}.")
    os.sched_setaffinity(0, cores[-count:])


if __name__ == "__main__":
    try:
        main()
    except NtkvarError as error:
        sys.exit(f"benchmarks: {error}")
