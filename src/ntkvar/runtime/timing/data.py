"""The data to time on: the real sets where this machine has them, and never a download."""

import math
from dataclasses import replace

import numpy as np

from ntkvar.config.data import DataSettings
from ntkvar.data.prepare import local_files, prepare
from ntkvar.data.prepared import Dataset
from ntkvar.data.stand_ins import STAND_INS, stand_in
from ntkvar.data.task import Task, make_task
from ntkvar.errors import DataError
from ntkvar.runtime.config import Config
from ntkvar.runtime.cost import Cost
from ntkvar.runtime.timing.meter import Meter


class LocalData:
    """Reads each data set once."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._read: dict[tuple[str, str], Dataset] = {}
        self._latest: dict[str, tuple[Task, Cost]] = {}
        self.missing: set[str] = set()
        """The sets that a run would download, for which stand-ins were timed."""
        self.short: set[str] = set()
        """The published sets of which this machine has fewer points than a run needs."""

    def task(self, settings: DataSettings, meter: Meter) -> tuple[Task, Cost]:
        """Return the task at its full size, and what making and holding it costs a job."""
        if (key := settings.model_dump_json()) not in self._latest:
            self._latest.clear()  # before the next one is made
            self._latest[key] = self._make(settings, meter)
        return self._latest[key]

    def _make(self, settings: DataSettings, meter: Meter) -> tuple[Task, Cost]:
        keys = [key for key in settings.datasets() if key[0] not in self._config.run.skip]
        self._read |= {key: self._find(*key) for key in keys if key not in self._read}
        datasets = {key: self._read[key] for key in keys}
        key, size = (settings.train, "train"), settings.size or 0
        is_partial = len(datasets[key].inputs) < size <= self._official_count(*key)
        if is_partial and settings.train not in self._config.stand_ins:
            self.short.add(settings.train)
            datasets[key] = _repeated(datasets[key], self._official_count(*key))
        start = meter.now()
        task = make_task(settings, datasets, meter.compute.seed)
        held = [task.x_train]
        if not meter.on_gpu:
            held += [task.x_test, *task.ood.values(), *(each.inputs for each in datasets.values())]
        return task, Cost(meter.now() - start, sum(array.nbytes for array in held))

    def _official_count(self, name: str, split: str) -> int:
        official = self._config.datasets[name].official
        splits = official.splits.items() if official else ()
        return next((listed.count for key, listed in splits if key == split), 0)

    def _find(self, name: str, split: str) -> Dataset:
        config = self._config
        source, data_dir = config.datasets[name], config.run.data_dir
        official = source.official and source.official.model_copy(update={"mirrors": []})
        try:
            return prepare(
                name,
                split,
                source.model_copy(update={"official": official}),
                embedded=name in config.stand_ins,
                data_dir=data_dir,
                cache_dir=config.cache,
            )
        except DataError:
            count = self._official_count(name, split)
            # A damaged copy in data_dir would stop the run too.
            if not count or name not in STAND_INS or local_files(name, split, source, data_dir):
                raise
        self.missing.add(name)
        return _repeated(stand_in(name, split), count)


def _repeated(dataset: Dataset, count: int) -> Dataset:
    """Go round the images again, shifted each time: exact copies would take no further steps."""
    turns = range(math.ceil(count / len(dataset.inputs)))
    images = [np.roll(dataset.inputs, divmod(turn, 4), axis=(-2, -1)) for turn in turns]
    targets = None if dataset.targets is None else np.resize(dataset.targets, count)
    return replace(dataset, inputs=np.concatenate(images)[:count], targets=targets)
