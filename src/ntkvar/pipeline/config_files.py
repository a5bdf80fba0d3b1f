"""Checks on a config's files and options, where a parser would stall or silently drop a value."""

import argparse
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from ntkvar.errors import InputError, TooLargeError

MAX_BYTES = 2**20
MAX_VALUES = 50_000
"""Keys and values, with each alias counted as all that it stands for."""
MAX_NESTING = 32
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass
class _Block:
    """A list or a mapping that is being read."""

    anchor: str | None
    is_mapping: bool
    values_before: int
    children: int = 0
    height: int = 0
    lines_of_keys: dict[str, int] = field(default_factory=dict)


def check_sources(files: Iterable[Path], entries: Sequence[str]) -> None:
    """Check the files of `--configfile` and the entries of `--config`, before they are parsed."""
    for file in files:
        check_config_file(file)
    given: dict[str, str] = {}
    for key, _, value in (entry.partition("=") for entry in entries):
        with suppress(yaml.YAMLError):  # Snakemake takes such a value as text.
            check_config_text(value, f"--config {key}")
        earlier = given.setdefault(key, value)
        if earlier != value and not (earlier.startswith("{") and value.startswith("{")):
            raise InputError(
                f"--config has both {key}={earlier} and {key}={value}, and only the later would "
                "count. Give the key once."
            )


def check_command_line(words: Sequence[str], started_in: Path) -> None:
    """Refuse a Snakemake command in which one list of values would silently replace another."""
    from snakemake.cli import get_argument_parser  # type: ignore[import-untyped]

    collector, lists = argparse.ArgumentParser(add_help=False), {}
    for option in get_argument_parser()._actions:
        names, key = option.option_strings, option.dest
        if names and option.nargs == 0:
            collector.add_argument(*names, dest=key, action="count")
        elif names:
            collector.add_argument(
                *names, dest=key, nargs=option.nargs, action="append", default=[]
            )
            if option.nargs in ("*", "+") and isinstance(option, argparse._StoreAction):
                lists[key] = names[0]
    given = collector.parse_known_args(words)[0]
    for key, name in lists.items():
        *earlier, last = getattr(given, key) or [[]]
        if key != "quiet" and (lost := [value for value in chain(*earlier) if value not in last]):
            raise InputError(
                f"{name} is given more than once, and Snakemake would ignore '{' '.join(lost)}'. "
                f"Put all of its values after one {name}."
            )
    entries = list(chain(*given.config))
    check_sources([], entries)
    with chdir(started_in):
        if (entries or given.configfile) and (profiles := _profiles(given)):
            _check_profiles(get_argument_parser(profiles).parse_args([]), entries, given.configfile)


def _profiles(given: argparse.Namespace) -> list[str]:
    """Return the profiles that Snakemake reads, but for the packaged default."""
    profiles = given.profile or [os.environ.get("SNAKEMAKE_PROFILE")]
    name = given.workflow_profile[-1] if given.workflow_profile else "default"
    local = [path for path in (name, f"profiles/{name}") if Path(path).exists()]
    return [profile for profile in (*profiles, *local[:1]) if profile not in (None, "", "none")]


def _check_profiles(
    preset: argparse.Namespace, entries: Sequence[str], file_lists: Iterable[Sequence[str]]
) -> None:
    keys = {entry.partition("=")[0] for entry in entries}
    lost = [e for e in preset.config or () if entries and e.partition("=")[0] not in keys]
    if files := set(map(Path, chain(*file_lists))):
        lost += [str(file) for file in preset.configfile or () if Path(file) not in files]
    if lost:
        raise InputError(
            "The command's --config or --configfile replaces the profile's, so Snakemake would "
            f"ignore '{' '.join(lost)}'. Add that to the command."
        )


def check_size(user: Mapping[str, Any]) -> None:
    """Refuse parsed values that are too many or too deep, before anything copies them."""
    pending, count = [(str(key), 1, value) for key, value in user.items()], 2 * len(user)
    while pending:
        where, nesting, value = pending.pop()
        if isinstance(value, Mapping):
            count += 2 * len(value)
            pending += [(f"{where}.{key}", nesting + 1, inner) for key, inner in value.items()]
        elif isinstance(value, list | tuple):
            count += len(value)
            pending += [(where, nesting + 1, inner) for inner in value]
        _check_extent(count, nesting, where)


def check_config_file(path: Path) -> None:
    """Refuse a file that is past a limit, repeats a key, or is neither YAML nor JSON."""
    if not path.is_file():  # A pipe can be read only once, and Snakemake names a missing file.
        return
    if path.stat().st_size > MAX_BYTES:
        raise TooLargeError(f"{path} is larger than {MAX_BYTES // 2**20} MB, a config's limit.")
    try:
        text = path.read_text("utf-8")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it in that encoding.") from None
    try:
        check_config_text(text, str(path))
    except yaml.YAMLError as error:
        try:
            json.loads(text)  # It may hold escapes that YAML lacks.
        except (ValueError, RecursionError):
            problem = str(error).replace('in "<unicode string>", ', "in ")
            raise InputError(f"{path} is not valid YAML: {problem}") from None


def check_config_text(text: str, name: str) -> None:
    """Follow the parser's events, which neither expand aliases nor recurse."""
    blocks, values = [_Block(None, False, 0)], 0
    anchored: dict[str | None, tuple[int, int]] = {}  # the values and the height of each
    for event in yaml.parse(text, LOADER):
        line = event.start_mark.line + 1 if event.start_mark else 0
        if isinstance(event, yaml.CollectionEndEvent):
            ended = blocks.pop()
            anchored[ended.anchor] = values - ended.values_before, ended.height + 1
            blocks[-1].height = max(blocks[-1].height, ended.height + 1)
        elif isinstance(event, yaml.NodeEvent):
            parent, count, height = blocks[-1], 1, 0
            is_key = parent.is_mapping and parent.children % 2 == 0
            parent.children += 1
            if isinstance(event, yaml.AliasEvent):
                count, height = anchored.get(event.anchor, (1, 0))
                parent.height = max(parent.height, height)
            elif isinstance(event, yaml.CollectionStartEvent):
                anchored[event.anchor] = 1, MAX_NESTING  # Until it ends, an alias would be a loop.
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                blocks.append(_Block(event.anchor, is_mapping, values))
            elif is_key and isinstance(event, yaml.ScalarEvent) and event.value != "<<":
                if first := parent.lines_of_keys.get(event.value):
                    raise InputError(
                        f"{name}, line {line}: the key '{event.value}' is in line {first} too, "
                        "and only the later would count. Join the two."
                    )
                parent.lines_of_keys[event.value] = line
            values += count
            _check_extent(values, len(blocks) - 1 + height, f"{name}, line {line}")


def _check_extent(values: int, nesting: int, where: str) -> None:
    """Refuse a config of so many values, or so deeply nested."""
    if values > MAX_VALUES:
        raise TooLargeError(
            f"{where}: a config may hold {MAX_VALUES:,} keys and values at most, with its aliases "
            "expanded."
        )
    if nesting > MAX_NESTING:
        raise TooLargeError(f"{where}: a config may be nested {MAX_NESTING} deep at most.")
