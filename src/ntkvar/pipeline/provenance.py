"""The record of what a run used: commit, config, data, versions and devices, but no local path."""

import json
from collections.abc import Collection, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ntkvar.config.data import DatasetSource
from ntkvar.errors import DataError
from ntkvar.layout import WORKFLOW, commit_of, own_commit
from ntkvar.results.folder import record_names
from ntkvar.results.provenance import Origin, Provenance, command_for, write_compactly
from ntkvar.runtime.config import Config
from ntkvar.runtime.finished import ExperimentResults, read_listing
from ntkvar.storage import FORMAT_VERSION, file_stem, load_arrays

_FOLDERS = ("data_dir", "cache_dir", "results_dir", "output_dir")


def describe_run(config: Config, given: Collection[str], name: str) -> dict[str, Any]:
    """Return the arguments of `record_origin`. `given` holds the config keys that the user set."""
    experiment, run = config.experiments[name], config.run.model_dump(mode="json")
    keys = {"scale", "seed", *given} - {*_FOLDERS, "datasets", "experiments"}
    options = {key: value for key, value in run.items() if key in keys}
    if run["data_dir"]:
        options["data_dir"] = "DATA"
    used = {dataset for dataset, _ in experiment.datasets()}
    if sources := {key: source for key, source in run["datasets"].items() if key in used}:
        options["datasets"] = _without_paths(sources)
    # A study such as `shortcuts` runs on the settings of other experiments.
    blocks = run["experiments"].items()
    if changes := {k: v for k, v in blocks if file_stem(k) == name or experiment.on_request}:
        options["experiments"] = changes
    return {
        "command": command_for(name, options),
        "commit": own_commit(),
        "scale": run["scale"],
        "seed": run["seed"],
        "settings": experiment.model_dump(mode="json"),
    }


def record_origin(
    folder: Path,
    name: str,
    makers: Iterable[Mapping[str, Any]] = (),
    request: str = "",
    **known: Any,
) -> None:
    """Write `<name>.provenance.json`, adding to `known` what made the experiment's units."""
    makers = _distinct(makers)
    origin = Origin(
        request=request,
        devices=_distinct(maker["device"] for maker in makers if "device" in maker),
        versions=_distinct(maker["versions"] for maker in makers),
        units=_distinct({"commit": maker["commit"], **maker["conditions"]} for maker in makers),
        **known,
    )
    Provenance(request=request, runs=[origin]).save(folder, name)


def record_report_origin(
    run: ExperimentResults[Any], request: str, data: Iterable[Path], **known: Any
) -> None:
    """Record the origin of an output that has just been written from the prepared `data`."""
    jobs = run.experiment.jobs(run.name, run.config)
    # A job that never takes a GPU does not make its output a mixture of devices.
    makers = (
        {key: value for key, value in maker.items() if job.step.gpu or key != "device"}
        for file, job in zip(run.files, jobs, strict=True)
        for unit in read_listing(file).values()
        for maker in unit["makers"]
    )
    headers = {path.name.partition(".")[0]: load_arrays(path, header_only=True)[1] for path in data}
    used = {
        split: _describe_split(header, run.config.datasets[header["name"]])
        for split, header in sorted(headers.items())
    }
    record_origin(run.folder, run.name, makers, request, data=used, **known)


def write_provenance(config: Config, folder: Path | None = None) -> None:
    """Write `provenance.json`: the last run in full, and which runs made each output."""
    folder, resolved = folder or config.outputs, config.resolved()
    outputs, runs = {}, []
    for name in record_names(folder):
        try:
            provenance = Provenance.load(folder, name)
        except DataError:  # a stray file, which is no reason to fail a finished run
            continue
        # In a folder of the first release, the file that is about to be replaced was all there was.
        if provenance.runs[0].settings and not provenance.digest:
            provenance.save(folder, name)
        outputs[name] = [run.model_dump(include={"commit", "seed"}) for run in provenance.runs]
        runs += provenance.runs
    resolved["datasets"] = _without_paths(resolved["datasets"])
    last_run = {
        "format_version": FORMAT_VERSION,
        "outputs": outputs,
        "commit": commit_of(WORKFLOW),
        "config": {key: value for key, value in resolved.items() if key not in _FOLDERS},
        "data": {split: read for run in runs for split, read in run.data.items()},
        "snakemake": version("snakemake"),
        "versions": _distinct(used for run in runs for used in run.versions),
        "devices": _distinct(used for run in runs for used in run.devices),
    }
    write_compactly(folder / "provenance.json", last_run)


def _describe_split(header: Mapping[str, Any], source: DatasetSource) -> dict[str, Any]:
    """Return what was read, and for a user's own data the settings that say how."""
    read = {key: header[key] for key in ("name", "origin", "checksums")} | {"credit": source.credit}
    if source.official:
        return read
    others = {"title", "label", "credit", "train", "test"}
    settings = source.model_dump(mode="json", exclude=others, exclude_defaults=True)
    return read | {"settings": settings}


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


def _distinct(records: Iterable[Any]) -> list[Any]:
    texts = {json.dumps(record, sort_keys=True): record for record in records}
    return [texts[text] for text in sorted(texts)]
