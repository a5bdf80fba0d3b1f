"""Pinned environments: that of neural-tangents, built once into the user's cache, and conda's."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from filelock import FileLock
from platformdirs import user_cache_path

from ntkvar.errors import NtkvarError
from ntkvar.progress import logger
from ntkvar.storage import StrPath, fingerprint, write_text

_PYTHON = Path("Scripts/python.exe" if os.name == "nt" else "bin/python")
_INSTALL = ["-m", "pip", "install", "--no-deps", "--no-input", "--disable-pip-version-check"]
_LINES_QUOTED = 20


def environment_python(pins: StrPath, cache: StrPath | None = None) -> Path:
    """Return the interpreter of an environment with exactly `pins`, building it if need be.

    It is built aside and then renamed, so an interrupted build is never taken for a whole one.
    A second caller waits for the first.
    """
    pins = Path(pins)
    lines = (line.strip() for line in pins.read_text(encoding="utf-8").splitlines())
    requirements = sorted(line for line in lines if line and not line.startswith("#"))
    key = fingerprint(requirements, sys.version, sys.base_prefix, platform.machine())[:12]
    home = Path(cache or user_cache_path("ntkvar")) / "environments" / f"{pins.stem}-{key}"
    if (home / _PYTHON).exists():
        return home / _PYTHON
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{home}.lock"):
            if not (home / _PYTHON).exists():
                _build(pins, home)
    except OSError as error:
        raise NtkvarError(f"Cannot build {home}: {error.strerror or error}.") from error
    return home / _PYTHON


def run_or_explain(command: list[StrPath], failure: str) -> None:
    """Run `command`. If it fails, raise `failure` with the end of what it printed."""
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if result.returncode:
        ending = "\n".join(result.stdout.strip().splitlines()[-_LINES_QUOTED:])
        raise NtkvarError(f"{failure}\n{ending}")


def inline_pins(environment: Path, folder: Path) -> Path:
    """Copy a conda file into `folder`, with the pins that `-r FILE` names in that line's place.

    Snakemake installs from a copy of the file, where `-r` would find nothing, and notices only
    changes to the file itself.
    """
    content = yaml.safe_load(environment.read_bytes())
    for entry in content["dependencies"]:
        if isinstance(entry, dict):
            entry["pip"] = [pin for line in entry["pip"] for pin in _pins(line, environment.parent)]
    copy = folder.absolute() / environment.name
    write_text(copy, yaml.safe_dump(content, sort_keys=False))
    return copy


def _pins(requirement: str, folder: Path) -> list[str]:
    if not requirement.startswith("-r "):
        return [requirement]
    lines = (folder / requirement.removeprefix("-r ")).read_text("utf-8").splitlines()
    return [pin for line in lines if (pin := line.partition("#")[0].strip())]


def _build(pins: Path, home: Path) -> None:
    logger.info("Installing %s into %s. This happens once.", pins.name, home)
    for leftover in home.parent.glob(f"{home.name}.partial-*"):
        shutil.rmtree(leftover, ignore_errors=True)
    shutil.rmtree(home, ignore_errors=True)
    # A new name each time: the pip of a killed run may still be writing to the last one.
    scratch = Path(tempfile.mkdtemp(prefix=f"{home.name}.partial-", dir=home.parent))
    failure = (
        f"Cannot install {pins}. It needs a package index and Python 3.11 to 3.13. "
        "To run without it, add skip=neural_tangents to --config."
    )
    try:
        run_or_explain([sys.executable, "-I", "-m", "venv", scratch], failure)
        run_or_explain([scratch / _PYTHON, "-I", *_INSTALL, "--requirement", pins], failure)
        scratch.rename(home)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
