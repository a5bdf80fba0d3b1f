"""Checks on a config's text, made before a parser can spend minutes on it or lose a part."""

import json
from dataclasses import dataclass, field
from pathlib import Path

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


def check_config_file(path: Path) -> str | None:
    """Return a file's text, unless it is past a limit, repeats a key, or is not YAML or JSON."""
    if not path.is_file():  # A pipe can be read only once, and Snakemake names a missing file.
        return None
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
    return text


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
            check_extent(values, len(blocks) - 1 + height, f"{name}, line {line}")


def check_extent(values: int, nesting: int, where: str) -> None:
    """Refuse a config of so many values, or so deeply nested."""
    if values > MAX_VALUES:
        raise TooLargeError(
            f"{where}: a config may hold {MAX_VALUES:,} keys and values at most, with its aliases "
            "expanded."
        )
    if nesting > MAX_NESTING:
        raise TooLargeError(f"{where}: a config may be nested {MAX_NESTING} deep at most.")
