"""The entry point of the `ntkvar` command, and `ntkvar run`."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

from ntkvar.cli import estimate, folders, pnc
from ntkvar.errors import InputError, NtkvarError
from ntkvar.layout import WORKFLOW
from ntkvar.pipeline.config_files import check_sources

BAD_INPUT = 2
BROKEN_PIPE = 141  # as a shell reports a command that SIGPIPE ended


class _StoreOnce(argparse.Action):
    """Store an option's value, and refuse a second one, which would silently replace it."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: str | None = None) -> None:
        if (first := vars(self).setdefault("first", value)) != value:
            parser.error(f"{option} takes one value, and is given both {first} and {value}")
        setattr(namespace, self.dest, value)


def main(words: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    words = sys.argv[1:] if words is None else words
    if words and words[0] == "run":  # every further word is Snakemake's, `--help` too
        return _run_workflow(words[1:])
    parser = argparse.ArgumentParser(prog="ntkvar")
    parser.add_argument("--version", action="version", version=f"ntkvar {version('ntkvar')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="run the workflow in this folder; takes Snakemake's arguments")
    for name, add_arguments, summary in (
        ("diff", folders.add_diff_arguments, "compare a run with the paper or with another run"),
        ("estimate", estimate.add_arguments, "predict the hours and memory of a run"),
        ("merge", folders.add_merge_arguments, "gather the best rows of several runs"),
        ("page", folders.add_page_arguments, "rebuild an output folder's comparison and page"),
        ("pnc", pnc.add_arguments, "predict with intervals from CSV files"),
    ):
        command = commands.add_parser(name, help=summary)
        command.register("action", None, _StoreOnce)
        add_arguments(command)
    arguments = parser.parse_args(words)
    try:
        status = int(arguments.run(arguments))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`; Python flushes once more when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except NtkvarError as error:
        print(f"ntkvar: {error}", file=sys.stderr)
        return BAD_INPUT


def _run_workflow(words: Sequence[str]) -> int:
    """Replace this process with Snakemake, so that signals and the exit status are its own.

    Return only if a config is refused.
    """
    try:
        _check_configs(words)
    except InputError as error:
        print(f"ntkvar: {error}", file=sys.stderr)
        return BAD_INPUT
    command = [sys.executable, "-Pm", "snakemake", "--snakefile", str(WORKFLOW / "Snakefile")]
    return os.execv(sys.executable, command + [_find_profile(word) for word in words])


def _check_configs(words: Sequence[str]) -> None:
    """Check what Snakemake would read before the workflow has a say."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="*", action="append", default=[])
    parser.add_argument("--config", "-C", nargs="*", action="append", default=[])
    arguments, _ = parser.parse_known_args(words)
    check_sources(map(Path, chain(*arguments.configfile)), list(chain(*arguments.config)))


def _find_profile(word: str) -> str:
    """Let `profiles/slurm` mean the packaged profile, unless this folder has its own."""
    option, equals, path = word.rpartition("=")
    if path.startswith("profiles/") and not Path(path).exists() and (WORKFLOW / path).is_dir():
        return f"{option}{equals}{WORKFLOW / path}"
    return word
