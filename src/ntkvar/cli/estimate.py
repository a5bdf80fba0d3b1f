"""Time a few real steps of each experiment on this device, and print the hours, memory and
operations that the full run would need. Nothing is downloaded or stored."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ntkvar.errors import InputError, NtkvarError

if TYPE_CHECKING:
    from ntkvar.runtime.config import Config
    from ntkvar.runtime.cost import Cost

EVERYTHING = ("all", "comparison")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="experiments; by default all")
    parser.add_argument("--config", "-C", metavar="KEY=VALUE", help="as for run", **several)
    parser.add_argument(
        "--configfile", "--configfiles", type=Path, metavar="FILE", help="as for run", **several
    )
    parser.add_argument(
        "--tflops",
        type=float,
        metavar="RATE",
        help="add the hours that the operations take at this rate: at a GPU's peak, the least",
    )


def run(arguments: argparse.Namespace) -> int:
    """Print the estimate, with progress on the standard error."""
    from ntkvar.pipeline.load import load_config

    if arguments.tflops is not None and not arguments.tflops > 0:
        raise InputError(f"--tflops should be above 0, not {arguments.tflops:g}.")
    config = load_config(_user_config(arguments.configfile, arguments.config))
    names = _experiments(arguments.targets, config)

    from ntkvar.progress import logger
    from ntkvar.runtime.timing.data import LocalData
    from ntkvar.runtime.timing.meter import Meter
    from ntkvar.runtime.timing.run import as_in_a_job, estimate, start_up
    from ntkvar.runtime.timing.table import as_line, as_text

    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    data, failures = LocalData(config), []
    jobs: dict[str, list[Cost]] = {}
    with as_in_a_job(config) as compute:
        meter = Meter(compute)
        start = start_up(meter)
        for number, name in enumerate(names, start=1):
            logger.info("Timing %s (%d of %d)", name, number, len(names))
            try:
                jobs |= estimate(config, [name], data, meter, start)
            except Exception as error:  # such as a full card, which need not stop the others
                logger.error("Failed: %s", error, exc_info=not isinstance(error, NtkvarError))
                failures.append(name)
            else:
                logger.info("%s", as_line(name, jobs[name]))
    print(f"Scale {config.run.scale} on {compute.device}, {compute.threads} thread(s) a job\n")
    print(as_text(jobs, arguments.tflops))
    if data.missing:
        print(f"Not on this machine, so stand-ins were timed: {', '.join(sorted(data.missing))}.")
        print("A step takes as long on the real data, but the steps to stop may differ.")
    if data.short:
        print(
            f"Too small here for a run, so points were repeated: {', '.join(sorted(data.short))}."
        )
    if config.compute["device"] == "cuda" and compute.device.type != "cuda":
        print("There is no GPU here, and this scale runs without one only with device=cpu.")
    if failures:
        raise NtkvarError(f"The total leaves out what could not be timed: {', '.join(failures)}.")
    return 0


def _user_config(files: list[Path], entries: list[str]) -> dict[str, Any]:
    """Read the config with Snakemake's own parsers, so that it means the same as in a run."""
    from snakemake.cli import parse_config  # type: ignore[import-untyped]
    from snakemake.common.configfile import load_configfile  # type: ignore[import-untyped]
    from snakemake.exceptions import WorkflowError  # type: ignore[import-untyped]

    from ntkvar.config.base import merge
    from ntkvar.config.limits import check_sources

    check_sources(files, entries)
    user: dict[str, Any] = {}
    for file in files:
        try:
            user = merge(user, load_configfile(str(file)))
        except (OSError, WorkflowError) as error:
            raise InputError(f"--configfile {file}: {error}") from error
    if wrong := [entry for entry in entries if "=" not in entry]:
        raise InputError(f"--config takes KEY=VALUE, not '{wrong[0]}'. Put targets before it.")
    try:
        return merge(user, parse_config(entries))
    except ValueError as error:
        raise InputError(f"--config: {error}") from error


def _experiments(targets: list[str], config: "Config") -> list[str]:
    from ntkvar.config.base import suggest

    for name in targets:
        if name in config.skipped:
            raise InputError(config.why_skipped(name))
        if name not in (known := [*config.experiments, *EVERYTHING]):
            raise InputError(f"unknown target {suggest(name, known)}")
    wants_all = not targets or any(name in EVERYTHING for name in targets)
    wanted = [*targets, *(config.appendix if wants_all else [])]
    return [name for name in config.experiments if name in wanted]
