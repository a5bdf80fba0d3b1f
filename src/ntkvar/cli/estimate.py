"""Time a few real steps of each experiment on this device, and print the hours and memory that
the full run would need. Nothing is downloaded or stored."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ntkvar.errors import InputError

if TYPE_CHECKING:
    from ntkvar.config.load import Config

EVERYTHING = ("all", "comparison")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="experiments; by default all")
    parser.add_argument("--config", "-C", metavar="KEY=VALUE", help="as for run", **several)
    parser.add_argument(
        "--configfile", "--configfiles", type=Path, metavar="FILE", help="as for run", **several
    )


def run(arguments: argparse.Namespace) -> int:
    """Print the estimate, with progress on the standard error."""
    from ntkvar.config.load import load_config

    config = load_config(_user_config(arguments.configfile, arguments.config))
    names = _experiments(arguments.targets, config)

    from ntkvar.estimate.data import LocalData
    from ntkvar.estimate.meter import Meter
    from ntkvar.estimate.run import as_in_a_job, estimate, start_up
    from ntkvar.estimate.table import as_text
    from ntkvar.progress import logger

    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    data = LocalData(config)
    with as_in_a_job(config) as compute:
        meter = Meter(compute)
        jobs = estimate(config, names, data, meter, start_up(meter))
    print(f"Scale {config.run.scale} on {compute.device}, {compute.threads} thread(s) a job\n")
    print(as_text(jobs))
    if data.missing:
        print(f"Not on this machine, so stand-ins were timed: {', '.join(sorted(data.missing))}.")
    if data.short:
        print(
            f"Too small here for a run, so points were repeated: {', '.join(sorted(data.short))}."
        )
    if config.compute["device"] == "cuda" and compute.device.type != "cuda":
        print("There is no GPU here, and this scale runs without one only with device=cpu.")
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
            raise InputError(f"{name} is left out by skip={config.skipped[name]}.")
        if name not in (known := [*config.experiments, *EVERYTHING]):
            raise InputError(f"unknown target {suggest(name, known)}")
    wants_all = not targets or any(name in EVERYTHING for name in targets)
    return [name for name in config.experiments if wants_all or name in targets]
