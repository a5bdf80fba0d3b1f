"""The conda environment of the workflow's jobs."""

from pathlib import Path

import yaml

from ntkvar.storage import write_text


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
