"""`ntkvar run`: Snakemake on the packaged workflow, in the current folder."""

import argparse
import os
import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from ntkvar.errors import InputError
from ntkvar.layout import WORKFLOW
from ntkvar.pipeline.config_files import check_sources


def run(words: Sequence[str]) -> int:
    """Become Snakemake, so that signals and the exit status need no passing on.

    Return only if a config is refused.
    """
    try:
        _check_configs(words)
    except InputError as error:
        print(f"ntkvar: {error}", file=sys.stderr)
        return 2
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
