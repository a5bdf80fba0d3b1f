"""One job's units, and the means to compute just those that the store lacks."""

import math
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ntkvar.config.base import Settings
from ntkvar.config.training import Training
from ntkvar.data.prepared import Dataset
from ntkvar.data.task import Task, make_task
from ntkvar.notes import Note
from ntkvar.progress import logger
from ntkvar.results.store import Entry, Measurement, ModelIdentity, Store
from ntkvar.runtime.code import step_hash
from ntkvar.runtime.context import result_warnings, versions
from ntkvar.runtime.contract import Job, Step, users_model
from ntkvar.runtime.device import Compute
from ntkvar.runtime.finished import Results, write_listing
from ntkvar.runtime.identity import PROBE_POINTS, identify
from ntkvar.storage import StrPath, fingerprint


@dataclass
class Work:
    """What a `Step`'s function is given."""

    units: Mapping[str, Any]
    compute: Compute
    store: Store
    datasets: Mapping[tuple[str, str], Dataset] = field(default_factory=dict)
    earlier: Mapping[str, Measurement] = field(default_factory=dict)
    """The results of the jobs that this one comes after."""
    step: Step | None = None
    checkpoint_seconds: float = math.inf
    keep_weights: bool = True
    cache: Path | None = None
    _identities: dict[str, ModelIdentity] = field(default_factory=dict, init=False)

    def each(
        self,
        measure: Callable[[Any, Any, Compute], Measurement],
        units: Any = None,
        stops: bool = True,
        is_usable: Callable[[Entry], bool] = lambda entry: True,
    ) -> dict[str, Measurement]:
        """Return `measure(unit, task, compute)` of each unit, from the store if it is there.

        The task is None for a unit without `data`. `units` replaces the job's own. `stops` is false
        for a measurement that reads no `stop_loss`, whose default then stays out of the key.
        A stored entry is taken only if it `is_usable`.
        """
        results = {}
        for name, unit in (self.units if units is None else units).items():
            task = self.task(unit) if hasattr(unit, "data") else None
            key = self._key(measure, unit, task, stops)
            entry, is_stored = self.store.find(name, key, self.maker(unit, task), is_usable)
            if not is_stored:
                logger.info("Computing %s.", name)
                with result_warnings() as warned:
                    result = measure(unit, task, self.compute)
                for text in warned:
                    logger.warning("Warning: %s: %s", name, text)
                remarks = [*result.remarks, *(Note.of("text", text=text) for text in warned)]
                entry.write(replace(result, remarks=remarks))
            results[name] = _read(entry, task)
        return results

    def together(
        self, measure: Callable[..., Iterable[Measurement]], *arguments: Any
    ) -> dict[str, Measurement]:
        """As `each`, for a measurement that is slow to start: call it once for all units.

        It is called as `measure(pairs, seed, *arguments)`, with each missing unit and its task.
        """
        pairs = {name: (unit, self.task(unit)) for name, unit in self.units.items()}
        found = {
            name: self.store.find(name, self._key(measure, *pair, False), self.maker(*pair))
            for name, pair in pairs.items()
        }
        if missing := [name for name, (_, is_stored) in found.items() if not is_stored]:
            logger.info("Computing %s.", ", ".join(missing))
            results = measure([pairs[name] for name in missing], self.compute.seed, *arguments)
            for name, result in zip(missing, results, strict=True):
                found[name][0].write(result)
        return {name: _read(found[name][0], task) for name, (_, task) in pairs.items()}

    def task(self, unit: Any) -> Task:
        """Return the points of a unit that has `data`."""
        return make_task(unit.data, self.datasets, self.compute.seed)

    def maker(self, unit: Any, task: Task | None) -> dict[str, Any]:
        """Return what the store records when `unit` is computed here."""
        if not (task and (model := users_model(unit))):
            return self._maker
        key = fingerprint(model.architecture, repr(model.arguments), task.x_train[:PROBE_POINTS])
        if key not in self._identities:
            self._identities[key] = identify(model, task.x_train, self.compute.device)
        identity = self._identities[key]
        conditions = self._maker["conditions"] | {"model": identity["digest"]}
        return self._maker | {"conditions": conditions, "model": identity}

    @cached_property
    def _maker(self) -> dict[str, Any]:
        return {
            "conditions": {"code": step_hash(self.step)} | self.compute.conditions(),
            "device": self.compute.describe_device(),
            "versions": versions(),
        }

    def _key(self, function: Callable[..., Any], unit: Any, task: Task | None, stops: bool) -> str:
        # The data enter by value, so the code that reads them stays out of the conditions.
        points = task and fingerprint(
            *(task.x_train, task.y_train, task.x_test, task.y_test, len(task.classes)),
            *(value for named in task.ood.items() for value in named),
        )
        settings = key_settings(unit, task, stops)
        return fingerprint(function.__name__, settings, points, self.compute.seed)


def key_settings(unit: Settings, task: Task | None, stops: bool = True) -> dict[str, Any]:
    """Return a unit's settings as they enter its key in the store."""
    if isinstance(unit, Training):
        return unit.identity(regression=bool(task and not task.classes), stops=stops)
    blocks = {key: value for key, value in unit if isinstance(value, Settings)}
    dump = unit.model_dump(mode="json")
    return dump | {key: key_settings(blocks[key], task, stops) for key in blocks.keys() & dump}


def run_job(
    job: Job,
    data: Mapping[tuple[str, str], StrPath],
    earlier: Iterable[StrPath],
    listing: StrPath,
    store: Store,
    **options: Any,
) -> None:
    """Compute a job's units, and list their entries. `options` are further fields of `Work`."""
    work = Work(
        job.units,
        store=store,
        datasets={key: Dataset.load(path) for key, path in data.items()},
        earlier=Results(map(Path, earlier), store.folder),
        step=job.step,
        **options,
    )
    results = pkgutil.resolve_name(job.step.function)(work)
    write_listing(Path(listing), {name: results[name] for name in job.units}, store.folder)


def _read(entry: Entry, task: Task | None) -> Measurement:
    result = replace(entry.read(), address=entry.address)
    return replace(result, data_notes=task.notes, stand_in=task.stand_in) if task else result
