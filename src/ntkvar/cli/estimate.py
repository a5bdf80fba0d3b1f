"""Print the hours, memory and operations that a run would need. They come from operation counts
and the rate of one matrix product on this device. Nothing is downloaded or stored."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ntkvar.errors import InputError

if TYPE_CHECKING:
    from ntkvar.runtime.config import Config

EVERYTHING = ("all", "comparison")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.description = __doc__
    parser.set_defaults(run=run)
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
    """Print the estimate."""
    from ntkvar.pipeline.estimate import estimate_run
    from ntkvar.pipeline.load import load_config

    if arguments.tflops is not None and not arguments.tflops > 0:
        raise InputError(f"--tflops should be above 0, not {arguments.tflops:g}.")
    config = load_config(_user_config(arguments.configfile, arguments.config))
    names = _experiments(arguments.targets, config)
    print(estimate_run(config, names, arguments.tflops))
    return 0


def _user_config(files: list[Path], entries: list[str]) -> dict[str, Any]:
    """Read the config with Snakemake's own parsers, so that it means the same as in a run."""
    from snakemake.cli import parse_config  # type: ignore[import-untyped]
    from snakemake.common.configfile import load_configfile  # type: ignore[import-untyped]
    from snakemake.exceptions import WorkflowError  # type: ignore[import-untyped]

    from ntkvar.config.base import merge
    from ntkvar.pipeline.config_files import check_sources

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
