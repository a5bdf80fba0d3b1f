"""Limits on what a config may ask for, far above any real run, so that a slip stops at once."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ntkvar.errors import TooLargeError
from ntkvar.pipeline.config_files import LOADER, check_config_file, check_config_text, check_extent

_KEYS_BY_LIMIT = {
    1000: "depth repeats refits threads jobs_per_gpu width_per_point resolution",
    10_000: "members networks training_sets",
    100_000: "kernels runs functions mean_networks queries dimension dimensions",
    2**20: "width widths size",
    10**12: "max_steps epochs warmup_steps batch_size memory_mb",
}
LIMITS = {key: limit for limit, keys in _KEYS_BY_LIMIT.items() for key in keys.split()}
# The data's `size` is bounded by the data, and `arguments` are for the user's own code.
_UNLIMITED_BLOCKS = {"data", "arguments"}


def check_sources(files: Iterable[Path], entries: Iterable[str]) -> None:
    """Check `--configfile` and `--config` before Snakemake, which takes seconds to start."""
    for file in files:
        if text := check_config_file(file):
            with suppress(yaml.YAMLError):  # JSON that is no YAML is checked in the workflow.
                if isinstance(values := yaml.load(text, LOADER), Mapping):
                    check_values(values)
    for key, _, value in (entry.partition("=") for entry in entries):
        with suppress(yaml.YAMLError):  # Snakemake takes such a value as text.
            check_config_text(value, f"--config {key}")
            check_values({key: yaml.load(value, yaml.BaseLoader)})


def check_values(user: Mapping[str, Any]) -> None:
    """Refuse a config that is past a limit, before anything copies or validates it."""
    pending: list[tuple[tuple[str, ...], int, Any]] = [((), 0, user)]
    count = 0
    while pending:
        keys, nesting, value = pending.pop()
        where = ".".join(keys)
        if isinstance(value, Mapping):
            count += 2 * len(value)
            pending += [((*keys, str(key)), nesting + 1, inner) for key, inner in value.items()]
        elif isinstance(value, list | tuple):
            count += len(value)
            pending += [(keys, nesting + 1, inner) for inner in value]
        elif keys[-1] in LIMITS and not _UNLIMITED_BLOCKS & set(keys[2:]):
            _check_number(value, LIMITS[keys[-1]], where)
        check_extent(count, nesting, where)


def _check_number(value: Any, limit: int, where: str) -> None:
    if isinstance(value, str):  # as `--config` passes nested values
        with suppress(ValueError):
            value = float(value)
    if isinstance(value, int | float) and value > limit:
        raise TooLargeError(f"{where}: the limit is {limit:,}.")
