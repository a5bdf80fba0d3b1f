"""The files of a run, each named by a hash of all that it depends on.

So a file that exists is up to date, and Snakemake need only make those that are missing. Two kinds
of file list others that Snakemake does not manage: a job's listing names entries in the store, and
a receipt names files in the output folder. Each is deleted once those files are gone or changed.
"""

import json
import os
import pickle
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from ntkvar.data.prepare import local_files, prepare
from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError
from ntkvar.layout import NEURAL_TANGENTS_PINS, PACKAGE, PUBLISHED
from ntkvar.pipeline.contents import Contents
from ntkvar.runtime.code import code_hash, step_hash
from ntkvar.runtime.config import Config
from ntkvar.runtime.contract import Job, datasets_of, users_model
from ntkvar.runtime.finished import read_listing
from ntkvar.storage import digest_files, file_stem, fingerprint, write_json

KEY_LENGTH = 16
EVERYTHING = "all"
_DIGESTS = "digests.json"
_DATA_CODE = ("ntkvar.config.data", "ntkvar.data")
_LISTING_CODE = ("ntkvar.results.store", "ntkvar.runtime.finished", "ntkvar.runtime.work")


class _Model(NamedTuple):
    """A user's model: the hash of what it builds, and its source files."""

    digest: str
    files: list[Path]


class Plan:
    """Names the files of `config`.

    Args:
        config: the run's config.
        hash_cache: a folder for the hashes of the user's files, which jobs must see too.
        on_gpu: whether jobs will get a GPU.
        will_run: returns whether jobs are going to run, or are only listed.
    """

    def __init__(
        self,
        config: Config,
        hash_cache: Path,
        on_gpu: bool = False,
        will_run: Callable[[], bool] = lambda: True,
    ) -> None:
        self.config, self.contents = config, Contents(hash_cache)
        self._on_gpu, self._will_run = on_gpu, will_run
        self.jobs, self.prepared = cache(self._jobs), cache(self._prepared)
        self.report, self.receipt = cache(self._report), cache(self._receipt)
        self._listing, self._models = cache(self._listing_of), dict[str, _Model]()
        self._code, self._step_code = cache(code_hash), cache(step_hash)
        self._package, self._torch = cache(_package_hash), version("torch")
        # Snakemake deletes an output before it makes it, and locks only its own working folder.
        # So working folders that share `results_dir` share the store, and no other file.
        self._working_folder = os.path.relpath(Path.cwd(), config.run.results_dir.resolve())

    def names(self, target: str) -> list[str]:
        """Return the experiments of a target."""
        return self.config.appendix if target == EVERYTHING else [target]

    def preparation(self, name: str, split: str) -> partial[Dataset]:
        """Return the call that reads one split of a data set."""
        config = self.config
        return partial(
            prepare,
            name,
            split,
            config.datasets[name],
            embedded=config.embedded and not self._own_files(name, split),
            data_dir=config.run.data_dir,
            cache_dir=config.cache,
        )

    def data_of(self, job: Job) -> dict[tuple[str, str], Path]:
        """Return the prepared file of each `(name, split)` that a job reads."""
        keys = (key for key in datasets_of(job.units) if key[0] not in self.config.run.skip)
        return {key: self.prepared(*key) for key in keys}

    def data(self, name: str) -> list[Path]:
        """Return the prepared files that an experiment reads."""
        return sorted({file for job in self.jobs(name) for file in self.data_of(job).values()})

    def environments(self, jobs: Iterable[Job]) -> list[Path]:
        """Return the file that says that neural-tangents is installed, if these jobs need it."""
        if not any(job.step.asks_neural_tangents for job in jobs):
            return []
        return [self._path("neural-tangents", ".txt", digest_files([NEURAL_TANGENTS_PINS]))]

    def earlier(self, job: Job) -> list[Path]:
        """Return the listings of other jobs that a job reads."""
        return [self._listing(job.experiment, number) for number in job.after]

    def compute(self, job: Job) -> dict[str, Any]:
        """Return the seed, device, threads and memory of a job."""
        compute = self.config.compute
        compute["seed"] += job.seed_offset
        return compute if job.step.gpu else compute | {"device": "cpu", "threads": 1}

    def listings(self, name: str) -> list[Path]:
        """Return the output of each of an experiment's jobs."""
        return [self._listing(job.experiment, job.number) for job in self.jobs(name)]

    def files_behind(self, name: str) -> list[Path]:
        """Return every file that an experiment's jobs make, in the order of their making."""
        environments = self.environments(self.jobs(name))
        return [*self.data(name), *environments, *self.listings(name), self.report(name)]

    def _path(self, stem: str, suffix: str, *causes: Any) -> Path:
        key = fingerprint(self._working_folder, *causes)[:KEY_LENGTH]
        return self.config.results / f"{stem}.{key}{suffix}"

    def _jobs(self, name: str) -> list[Job]:
        return self.config.experiments[name].jobs(name, self.config)

    def _prepared(self, name: str, split: str) -> Path:
        files = self._own_files(name, split)
        path = self._path(
            f"data/{file_stem(name)}-{split}",
            ".npz",
            self.config.datasets[name].model_dump(mode="json"),
            self.preparation(name, split).keywords["embedded"],
            self.contents.digest(files),
            self._code(*_DATA_CODE),
        )
        return self._made_from(path, files)

    def _listing_of(self, experiment: str, number: int) -> Path:
        job = self.jobs(experiment)[number]
        models = [self._identify(unit) for unit in job.units.values() if users_model(unit)]
        path = self._path(
            f"jobs/{job.step.rule}/{job.name}",
            ".json",
            {name: unit.model_dump(mode="json") for name, unit in job.units.items()},
            [path.name for path in (*self.data_of(job).values(), *self.earlier(job))],
            [self._step_code(job.step), self._code(*_LISTING_CODE)],
            [model.digest for model in models],
            [self.compute(job), job.step.gpu and self._on_gpu, self._torch, self.config.run.reuse],
        )
        if path.exists() and not _is_valid_listing(path, self.config.store):
            path.unlink()
        return self._made_from(path, sorted({file for model in models for file in model.files}))

    def _made_from(self, path: Path, files: list[Path]) -> Path:
        """Return `path`, whose job is to refuse these files of the user's once they change."""
        if files:
            self.contents.expect(path, files)
        return path

    def _report(self, name: str) -> Path:
        """Return the folder in which an experiment's tables and figures are written."""
        config, experiment = self.config, self.config.experiments[name]
        # A study such as `shortcuts` sets other experiments beside the paper's.
        papers = [
            block for key, block in config.paper.items() if experiment.on_request or key == name
        ]
        sources = [config.datasets[dataset] for dataset, _ in experiment.datasets()]
        settings = [block.model_dump_json() for block in (experiment, *papers, *sources)]
        listings = [path.name for path in self.listings(name)]
        return self._path(f"reports/{name}", "", name, settings, listings, self._package())

    def _receipt(self, target: str) -> Path:
        """Return the folder that says that a target's reports are in the output folder."""
        reports, run = [self.report(name).name for name in self.names(target)], self.config.run
        path = self._path(f"published/{target}", "", reports, str(run.output_dir), bool(run.rows))
        if path.exists() and not _is_valid_receipt(path, self.config.outputs):
            shutil.rmtree(path)
        return path

    def _identify(self, unit: Any) -> _Model:
        """Hash what a user's model builds. A process of its own keeps torch out of this one.

        A model that cannot be built here gets a random hash, so its jobs run and find out.
        """
        question = unit.model.architecture, unit.model.arguments, unit.data.model_dump_json()
        if (key := repr(question)) not in self._models:
            splits = [(unit.data.train, split) for split in ("train", "test")]
            self._models[key] = _Model(secrets.token_hex(), [])
            if self._will_run() or all(self.prepared(*split).exists() for split in splits):
                request = unit, self.config.run.seed, {s: self._reader(*s) for s in splits}
                command = [sys.executable, "-Pm", "ntkvar.runtime.identity"]
                answer = subprocess.run(command, input=pickle.dumps(request), capture_output=True)
                if answer.returncode == 0:
                    digest, files = json.loads(answer.stdout.splitlines()[-1])
                    # A library may have loaded a module from a temporary folder.
                    self._models[key] = _Model(digest, [*filter(Path.exists, map(Path, files))])
        return self._models[key]

    def _reader(self, name: str, split: str) -> partial[Dataset]:
        path = self.prepared(name, split)
        return partial(Dataset.load, path) if path.exists() else self.preparation(name, split)

    def _own_files(self, name: str, split: str) -> list[Path]:
        config = self.config
        if name in config.stand_ins:
            return []
        return local_files(name, split, config.datasets[name], config.run.data_dir)


def write_receipt(receipt: Path, folder: Path, files: Iterable[str]) -> None:
    """Record what these files of the output folder hold, or that they are absent."""
    write_json(receipt / _DIGESTS, {file: _digest(folder / file) for file in files})


def _is_valid_receipt(receipt: Path, folder: Path) -> bool:
    try:
        digests = json.loads((receipt / _DIGESTS).read_bytes())
    except (OSError, ValueError):
        return False
    return all(_digest(folder / file) == digest for file, digest in digests.items())


def _digest(file: Path) -> str | None:
    return digest_files([file]) if file.is_file() else None


def _is_valid_listing(path: Path, store: Path) -> bool:
    try:
        units = read_listing(path).values()
    except DataError:
        return False
    return all((store / file).exists() for unit in units for file, _ in unit["arrays"].values())


def _package_hash() -> str:
    """Hash all code that a report may depend on. A needless report costs only seconds."""
    files = (file for suffix in ("py", "html", "tex") for file in PACKAGE.rglob(f"[!.]*.{suffix}"))
    return digest_files([*sorted(files), PUBLISHED])
