"""The record of what a run used: commit, config, data, versions and devices, but no local path."""

import json
import os
import subprocess
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ntkvar.config.load import Config
from ntkvar.errors import DataError
from ntkvar.layout import WORKFLOW
from ntkvar.report.folder import record_names
from ntkvar.report.provenance import Origin, Provenance, command_for, write_compactly
from ntkvar.storage import FORMAT_VERSION, damaged_file, file_stem, load_arrays

_FOLDERS = ("data_dir", "cache_dir", "results_dir", "output_dir")
_CODE = ("Snakefile", "config", "envs", "scripts", "src", "workflow")


def describe_run(config: Config, given: Collection[str], name: str) -> dict[str, Any]:
    """Return the arguments of `record_origin`. `given` holds the config keys that the user set."""
    experiment, run = config.experiments[name], config.run.model_dump(mode="json")
    splits = experiment.datasets()
    keys = {"scale", "seed", *given} - {*_FOLDERS, "datasets", "experiments"}
    options = {key: value for key, value in run.items() if key in keys}
    if run["data_dir"]:
        options["data_dir"] = "DATA"
    used = {dataset for dataset, _ in splits}
    if sources := {key: source for key, source in run["datasets"].items() if key in used}:
        options["datasets"] = _without_paths(sources)
    # A study such as `shortcuts` runs on the settings of other experiments.
    blocks = run["experiments"].items()
    if changes := {k: v for k, v in blocks if file_stem(k) == name or experiment.on_request}:
        options["experiments"] = changes
    return {
        "splits": [f"{file_stem(dataset)}-{split}" for dataset, split in splits],
        "device": config.compute["device"],
        "command": command_for(name, options),
        "commit": _own_commit(),
        "scale": run["scale"],
        "seed": run["seed"],
        "settings": experiment.model_dump(mode="json"),
    }


def record_origin(
    folder: Path, name: str, results: Path, splits: Iterable[str], device: str, **known: Any
) -> None:
    """Write `<name>.provenance.json`, adding to `known` what the experiment's jobs left."""
    devices = [
        used
        for used in _distinct(results / "logs", "device", name)
        # Logs outlive their jobs: an earlier run may have had more of them, on another device.
        if device == "auto" or ("cuda" in used) == (device == "cuda")
    ]
    data = _data(path for split in splits if (path := results / f"data/{split}.npz").is_file())
    versions = _distinct(results / "logs", "versions", name)
    origin = Origin(devices=devices, versions=versions, data=data, **known)
    Provenance(runs=[origin]).save(folder, name)


def write_provenance(config: Config) -> None:
    """Write `provenance.json`: the last run in full, and which runs made each output."""
    folder, resolved = config.outputs, config.resolved()
    outputs = {}
    for name in record_names(folder):
        try:
            provenance = Provenance.load(folder, name)
        except DataError:  # a stray file, which is no reason to fail a finished run
            continue
        # In a folder of the first release, the file that is about to be replaced was all there was.
        if provenance.runs[0].settings and not provenance.digest:
            provenance.save(folder, name)
        outputs[name] = [run.model_dump(include={"commit", "seed"}) for run in provenance.runs]
    resolved["datasets"] = _without_paths(resolved["datasets"])
    last_run = {
        "format_version": FORMAT_VERSION,
        "outputs": outputs,
        "commit": commit_of(WORKFLOW),
        "config": {key: value for key, value in resolved.items() if key not in _FOLDERS},
        "data": _data(config.results.glob("data/[!.]*.npz")),
        "snakemake": version("snakemake"),
        "versions": _distinct(config.results / "logs", "versions"),
        "devices": _distinct(config.results / "logs", "device"),
    }
    write_compactly(folder / "provenance.json", last_run)


def commit_of(root: Path) -> str | None:
    """Return a checkout's commit, with `-dirty` if its code or config differs.

    A copy without its history is at the commit in `NTKVAR_COMMIT`, or else at None.
    """

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, check=True).stdout.decode("latin-1")

    # An installed wheel may lie inside some other project's checkout.
    if not (root / ".git").exists():
        return os.environ.get("NTKVAR_COMMIT") or None
    try:
        commit, changes = git("rev-parse", "HEAD"), git("status", "--porcelain", "--", *_CODE)
    except (OSError, subprocess.CalledProcessError):
        return None
    return commit.strip() + ("-dirty" if changes else "")


@cache
def _own_commit() -> str | None:
    return commit_of(WORKFLOW)


def _without_paths(datasets: Mapping[str, Any]) -> dict[str, Any]:
    """Keep only the last part of each path to a user's data."""

    def shorten(paths: Any) -> Any:
        if isinstance(paths, Mapping):
            return {key: shorten(path) for key, path in paths.items()}
        return Path(paths).name if isinstance(paths, str) else paths

    return {
        name: source | {key: shorten(source[key]) for key in ("train", "test") if key in source}
        for name, source in datasets.items()
    }


def _data(prepared: Iterable[Path]) -> dict[str, Any]:
    headers = {path.stem: load_arrays(path, header_only=True)[1] for path in sorted(prepared)}
    keys = ("name", "origin", "checksums")
    return {stem: {key: header[key] for key in keys} for stem, header in headers.items()}


def _distinct(logs: Path, subject: str, experiment: str = "") -> list[Any]:
    """Return each different record that the jobs, or one experiment's, wrote beside their logs."""
    records = {}
    for path in logs.glob(f"**/[!.]*.{subject}.json"):
        # A log is named `<experiment>.log` or `<experiment>-<job>.log`.
        if experiment in ("", path.name.replace("-", ".").partition(".")[0]):
            content = path.read_bytes()
            try:
                records[content] = json.loads(content)
            except ValueError as error:
                raise damaged_file(path, error) from error
    return [records[content] for content in sorted(records)]
