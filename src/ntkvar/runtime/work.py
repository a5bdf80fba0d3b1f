"""One job's units, and the means to compute just those that the store lacks."""

import math
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ntkvar.data.prepared import Dataset
from ntkvar.data.task import Task, make_task
from ntkvar.notes import Note
from ntkvar.progress import logger
from ntkvar.results.measurements import Measurement, load_measurements, save_measurements
from ntkvar.results.store import Entry, Store
from ntkvar.runtime.code import function_code, model_code
from ntkvar.runtime.context import result_warnings, versions
from ntkvar.runtime.contract import Job
from ntkvar.runtime.device import Compute
from ntkvar.storage import StrPath, digest_files, fingerprint

# Every job runs under these.
_SURROUNDINGS = ("ntkvar.runtime.device:tune_process", "ntkvar.devices:repeatable")


@dataclass
class Work:
    """What a `Step`'s function is given."""

    units: Mapping[str, Any]
    compute: Compute
    store: Store
    datasets: Mapping[tuple[str, str], Dataset] = field(default_factory=dict)
    earlier: Mapping[str, Measurement] = field(default_factory=dict)
    """The results of the jobs that this one comes after."""
    files: Iterable[Path] = ()
    checkpoint_seconds: float = math.inf
    keep_weights: bool = True
    cache: Path | None = None
    _model_codes: dict[str, str] = field(default_factory=dict, init=False)

    def each(
        self, measure: Callable[[Any, Any, Compute], Measurement], units: Any = None
    ) -> dict[str, Measurement]:
        """Return `measure(unit, task, compute)` of each unit, from the store if it is there.

        The task is None for a unit without `data`. `units` replaces the job's own.
        """
        results = {}
        for name, unit in (self.units if units is None else units).items():
            task = self.task(unit) if hasattr(unit, "data") else None
            entry, is_stored = self._find(measure, name, unit, task)
            if not is_stored:
                logger.info("Computing %s.", name)
                with result_warnings() as warned:
                    result = measure(unit, task, self.compute)
                for text in warned:
                    logger.warning("Warning: %s: %s", name, text)
                remarks = [*result.remarks, *(Note.of("text", text=text) for text in warned)]
                entry.write(replace(result, remarks=remarks))
            results[name] = _on_task(entry, task)
        return results

    def together(
        self, measure: Callable[..., Iterable[Measurement]], *arguments: Any
    ) -> dict[str, Measurement]:
        """As `each`, but call `measure(pairs, seed, *arguments)` once, for a slow start's sake.

        `pairs` holds each unit that the store lacks, with its task.
        """
        pairs = {name: (unit, self.task(unit)) for name, unit in self.units.items()}
        found = {name: self._find(measure, name, *pair) for name, pair in pairs.items()}
        if missing := [name for name, (_, is_stored) in found.items() if not is_stored]:
            logger.info("Computing %s.", ", ".join(missing))
            results = measure([pairs[name] for name in missing], self.compute.seed, *arguments)
            for name, result in zip(missing, results, strict=True):
                found[name][0].write(result)
        return {name: _on_task(found[name][0], task) for name, (_, task) in pairs.items()}

    def task(self, unit: Any) -> Task:
        """Return the points of a unit that has `data`."""
        return make_task(unit.data, self.datasets, self.compute.seed)

    def maker(self, function: Callable[..., Any], unit: Any) -> dict[str, Any]:
        """Return what the store records when `function` computes `unit` here."""
        code = [function_code(f"{function.__module__}:{function.__name__}", *_SURROUNDINGS)]
        if model := getattr(unit, "model", None):
            if model.architecture not in self._model_codes:
                self._model_codes[model.architecture] = model_code(model.architecture)
            code.append(self._model_codes[model.architecture])
        conditions = {"code": fingerprint(code, digest_files(self.files))}
        return {"conditions": conditions | self.compute.conditions(), **self._machine}

    @cached_property
    def _machine(self) -> dict[str, Any]:
        return {"device": self.compute.describe_device(), "versions": versions()}

    def _find(
        self, function: Callable[..., Any], name: str, unit: Any, task: Task | None
    ) -> tuple[Entry, bool]:
        # The data enter by value, so the code that reads them stays out of the conditions.
        points = task and fingerprint(
            *(task.x_train, task.y_train, task.x_test, task.y_test, len(task.classes)),
            *(part for named in task.ood.items() for part in named),
        )
        settings = unit.model_dump(mode="json")
        key = fingerprint(function.__name__, settings, points, self.compute.seed)
        return self.store.find(name, key, self.maker(function, unit))


def run_job(
    job: Job,
    data: Mapping[tuple[str, str], StrPath],
    earlier: Iterable[StrPath],
    output: StrPath,
    **surroundings: Any,
) -> None:
    """Write the results of a job's units to one file. `surroundings` are fields of `Work`."""
    work = Work(
        job.units,
        datasets={key: Dataset.load(path) for key, path in data.items()},
        earlier=load_measurements(earlier),
        files=job.step.files,
        **surroundings,
    )
    results = pkgutil.resolve_name(job.step.function)(work)
    save_measurements(output, {name: results[name] for name in job.units})


def _on_task(entry: Entry, task: Task | None) -> Measurement:
    result = replace(entry.read(), address=entry.address)
    return replace(result, data_notes=task.notes, stand_in=task.stand_in) if task else result
