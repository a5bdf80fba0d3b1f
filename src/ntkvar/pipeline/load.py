"""Merging the defaults, the scale and the user's config, and checking the result."""

from collections.abc import Iterator, Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any, get_args

import yaml

from ntkvar.config.architectures import ARCHITECTURES
from ntkvar.config.base import Settings, merge, suggest
from ntkvar.config.data import DatasetSource
from ntkvar.config.run import RunSettings, Scale
from ntkvar.config.training import ModelSettings, Precision, Training
from ntkvar.data.prepare import local_files
from ntkvar.data.stand_ins import GENUINE, STAND_INS
from ntkvar.errors import InputError, TooLargeError
from ntkvar.experiments.registry import DEFAULT_KIND, KINDS
from ntkvar.layout import WORKFLOW
from ntkvar.pipeline.config_files import LOADER, check_config_file, check_size
from ntkvar.runtime.config import Config
from ntkvar.runtime.contract import Experiment
from ntkvar.storage import file_stem

OPTIONAL_PARTS = ("neural_tangents",)
WILDCARD_CHARACTERS = frozenset("{}<>")
RESERVED_NAMES = ("all", "appendix", "claims", "comparison", "provenance", "setup")
MAX_NETWORKS = 200_000
"""Members, initialisations and runs of all the experiments together."""
MAX_WEIGHTS = 10**10


def load_config(user: Mapping[str, Any], root: Path = WORKFLOW) -> Config:
    """Lay `user` over the files in `root/config`. Raise InputError naming whatever is wrong."""
    folder = root / "config"
    check_size(user)
    run = RunSettings.parse(merge(_read(folder / "config.yaml"), user))
    if run.data_dir and not run.data_dir.is_dir():
        raise InputError(f"data_dir: there is no folder {run.data_dir.absolute()}")
    for key in ("results_dir", "output_dir"):
        if WILDCARD_CHARACTERS.intersection(str(getattr(run, key))):
            raise InputError(f"{key}: Snakemake cannot write to a path that holds {{, }}, < or >")
    sources = merge(_read(folder / "datasets.yaml"), run.datasets)
    datasets = {name: DatasetSource.parse(s, f"datasets.{name}") for name, s in sources.items()}

    built_in = {file.stem: _scales(file) for file in sorted(folder.glob("experiments/*.yaml"))}
    layers = ["paper", *["larger_steps"] * run.larger_steps, run.scale]
    at_scale = {
        name: reduce(merge, (scales.get(layer) or {} for layer in dict.fromkeys(layers)))
        for name, scales in built_in.items()
    }
    blocks = merge(at_scale, run.experiments)
    for name in run.skip:
        if name not in (known := [*datasets, *blocks, *OPTIONAL_PARTS]):
            raise InputError(f"skip: unknown name {suggest(name, known)}")

    parsed = {name: _experiment(name, block, list(built_in)) for name, block in blocks.items()}
    _check_work(parsed)
    rows = list(dict.fromkeys(row for block in parsed.values() for row in block.row_names()))
    if unknown := [row for row in run.rows if row not in rows]:
        raise InputError(f"rows: unknown row {suggest(unknown[0], rows)}")
    precision = run.precision or (
        "tf32" if (run.scale, run.wanted_device) == ("paper", "cuda") else None
    )

    experiments, skipped = {}, {}
    for name, experiment in parsed.items():
        if precision:
            experiment = _with_precision(experiment, precision)
        for dataset, _ in experiment.datasets():
            if dataset not in datasets:
                problem = f"unknown data set {suggest(dataset, list(datasets))}"
                raise InputError(f"experiments.{name}: {problem}")
        needs = [name, *(dataset for dataset, split in experiment.datasets() if split == "train")]
        if reasons := [need for need in needs if need in run.skip]:
            skipped[file_stem(name)] = reasons[0]
        elif not run.rows or not experiment.row_names():
            experiments[file_stem(name)] = experiment
        elif set(run.rows) & set(experiment.row_names()):
            experiments[file_stem(name)] = experiment.only(run.rows)
        else:
            skipped[file_stem(name)] = ""
    _refuse_shared_outputs(experiments)
    paper = {name: _experiment(name, scales["paper"], []) for name, scales in built_in.items()}
    own = [block for name, block in experiments.items() if name not in built_in]
    stand_ins = _stand_ins(run, datasets, own)
    for name in stand_ins - GENUINE:
        title = datasets[name].title or name
        names = {"title": title, "label": datasets[name].label or title}
        marked = {key: f"{text} stand-in" for key, text in names.items()}
        datasets[name] = datasets[name].model_copy(update=marked)
    load = partial(load_config, root=root)
    return Config(run, datasets, experiments, skipped, paper, stand_ins, load)


def _stand_ins(
    run: RunSettings, datasets: Mapping[str, DatasetSource], own: list[Experiment]
) -> frozenset[str]:
    """Return the built-in sets, but those that the user's `own` experiments find in `data_dir`."""
    if not run.embedded:
        return frozenset()
    replaceable = {name for name in STAND_INS if name in datasets and datasets[name].official}
    used = {key for experiment in own for key in experiment.datasets() if key[0] in replaceable}
    lacking = {n for n, split in used if not local_files(n, split, datasets[n], run.data_dir)}
    return frozenset(replaceable - {name for name, _ in used} | lacking)


def _with_precision(value: Any, precision: Precision) -> Any:
    """Give `precision` to every `Training` within `value` that does not state its own."""
    if isinstance(value, Training) and "precision" not in value.model_fields_set:
        return value.model_copy(update={"precision": precision})
    if isinstance(value, Settings):
        return value.model_copy(update=_with_precision(dict(value), precision))
    if isinstance(value, dict):
        return {key: _with_precision(inner, precision) for key, inner in value.items()}
    return value


def _experiment(name: str, block: Any, built_in: list[str]) -> Experiment:
    where = f"experiments.{name}"
    if name in RESERVED_NAMES:
        raise InputError(f"{where}: the workflow has a target or an output of that name")
    if not isinstance(block, Mapping):
        raise InputError(f"{where}: should be a block of settings (got {block!r})")
    if not block.keys() & {"kind", "model"}:
        raise InputError(f"experiments: {suggest(name, built_in)} is new, and so needs a model")
    kind = str(block.get("kind", DEFAULT_KIND))
    if kind not in KINDS:
        raise InputError(f"{where}.kind: unknown kind {suggest(kind, list(KINDS))}")
    return KINDS[kind].parse({"title": name, **block}, where)


def _check_work(experiments: Mapping[str, Experiment]) -> None:
    """Refuse settings that are each within their limit, and together too much."""
    networks = {name: experiment.networks_drawn() for name, experiment in experiments.items()}
    if (total := sum(networks.values())) > MAX_NETWORKS:
        raise TooLargeError(
            f"experiments.{max(networks, key=networks.__getitem__)}: the run would take {total:,} "
            f"networks, and the limit is {MAX_NETWORKS:,}."
        )
    for name, experiment in experiments.items():
        for model in _models(experiment.models()):
            entry = ARCHITECTURES.get(model.architecture)
            if entry and (weights := entry.hidden_weights(model.width, model.depth)) > MAX_WEIGHTS:
                raise TooLargeError(
                    f"experiments.{name}: at width {model.width:,} and depth {model.depth} the "
                    f"model has about {weights:.0e} weights, and the limit is {MAX_WEIGHTS:.0e}."
                )


def _models(value: Any) -> Iterator[ModelSettings]:
    if isinstance(value, ModelSettings):
        yield value
    elif isinstance(value, Settings | Mapping):
        for inner in dict(value).values():
            yield from _models(inner)


def _refuse_shared_outputs(experiments: Mapping[str, Experiment]) -> None:
    writers: dict[str, str] = {}
    for name, experiment in experiments.items():
        for file in experiment.outputs(name):
            # Some file systems ignore case.
            if (other := writers.setdefault(file.lower(), name)) != name:
                raise InputError(f"experiments: {other} and {name} would both write {file}")


def _scales(file: Path) -> dict[str, Any]:
    scales = _read(file)
    if "paper" not in scales or not scales.keys() <= {*get_args(Scale), "larger_steps"}:
        raise InputError(
            f"{file}: the top-level keys are paper, and any of larger_steps, cpu, demo and test"
        )
    return scales


def _read(file: Path) -> dict[str, Any]:
    check_config_file(file)
    try:
        values = yaml.load(file.read_bytes(), LOADER)
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {error}") from error
    if not isinstance(values, dict):
        raise InputError(f"{file} should hold keys and values.")
    return values
