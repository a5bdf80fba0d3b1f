"""The files of a run. Each intermediate one is named by a hash of all that it depends on.

Snakemake goes by dates and by what it remembers of one working folder. With these names it
needs neither, so runs that share `results_dir` never take each other's files for their own.
"""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ntkvar.data.prepare import local_files
from ntkvar.errors import DataError
from ntkvar.layout import PUBLISHED
from ntkvar.runtime.code import imported_files, model_code
from ntkvar.runtime.config import Config
from ntkvar.runtime.contract import Job, architectures_of, datasets_of
from ntkvar.storage import digest_files, file_stem, fingerprint, write_text

KEY_LENGTH = 16


class Plan:
    """Names the files of `config`. It keeps small notes for itself in the folder `notes`."""

    def __init__(self, config: Config, notes: Path, on_gpu: bool = False) -> None:
        self.config, self._notes, self._on_gpu = config, notes, on_gpu
        self.jobs, self.prepared = cache(self._jobs), cache(self._prepared)
        self.request_file = cache(self._request_file)
        self._path, self._code = cache(self._path_of), cache(_code_of)
        self._model_code, self._torch = cache(model_code), version("torch")

    def source(self, name: str, split: str) -> dict[str, Any]:
        """Return the arguments of `prepare` that decide what a data set holds."""
        embedded = self.config.embedded and not self._own_files(name, split)
        source = self.config.datasets[name].model_dump(mode="json")
        return {"name": name, "split": split, "source": source, "embedded": embedded}

    def data(self, keys: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Path]:
        """Return the prepared file of each `(name, split)` that is not skipped."""
        return {key: self.prepared(*key) for key in keys if key[0] not in self.config.run.skip}

    def data_of(self, job: Job) -> dict[tuple[str, str], Path]:
        """Return the prepared files that a job reads."""
        return self.data(datasets_of(job.units))

    def earlier(self, job: Job) -> list[Path]:
        """Return the results of other jobs that a job reads."""
        return [self._path(job.experiment, number) for number in job.after]

    def compute(self, job: Job) -> dict[str, Any]:
        """Return the seed, device, threads and memory of a job."""
        compute = self.config.compute
        compute["seed"] += job.seed_offset
        return compute if job.step.gpu else compute | {"device": "cpu", "threads": 1}

    def results(self, name: str) -> list[Path]:
        """Return the file of each of an experiment's jobs."""
        return [self._path(job.experiment, job.number) for job in self.jobs(name)]

    def request(self, name: str) -> str:
        """Return a hash of all that an experiment's outputs depend on."""
        config, experiment = self.config, self.config.experiments[name]
        # A study such as `shortcuts` sets other experiments beside the paper's.
        papers = [
            block for key, block in config.paper.items() if experiment.on_request or key == name
        ]
        sources = [config.datasets[dataset] for dataset, _ in experiment.datasets()]
        settings = [block.model_dump_json() for block in (experiment, *papers, *sources)]
        results = [path.name for path in self.results(name)]
        return fingerprint(name, settings, results, self._code(experiment.report, PUBLISHED))

    def _request_file(self, name: str) -> Path:
        """Return an input for the report, which is newer than any outputs made for other settings.

        Those may come from another working folder, of which Snakemake knows nothing.
        """
        request, answered = self.request(name), None
        path = self._notes / "requests" / f"{name}.{request}"
        with suppress(OSError, ValueError, KeyError):
            provenance = self.config.outputs / f"{name}.provenance.json"
            answered = json.loads(provenance.read_bytes())["request"]
        if answered != request:
            write_text(path, f"{time.time_ns()}\n")  # Snakemake compares a small file's content too
        elif not path.exists():
            write_text(path, "")
            os.utime(path, (0, 0))
        return path

    def _jobs(self, name: str) -> list[Job]:
        return self.config.experiments[name].jobs(name, self.config)

    def _path_of(self, experiment: str, number: int) -> Path:
        job = self.jobs(experiment)[number]
        key = fingerprint(
            {name: unit.model_dump(mode="json") for name, unit in job.units.items()},
            [path.name for path in (*self.data_of(job).values(), *self.earlier(job))],
            self._code(job.step.function, *job.step.files),
            [self._model_code(architecture) for architecture in architectures_of(job.units)],
            [self.compute(job), job.step.gpu and self._on_gpu, self._torch, self.config.run.reuse],
        )
        return self.config.results / "jobs" / job.step.rule / f"{job.name}.{key[:KEY_LENGTH]}.npz"

    def _prepared(self, name: str, split: str) -> Path:
        content = self._content(self._own_files(name, split))
        key = fingerprint(self.source(name, split), content, self._code("ntkvar.data.prepare:"))
        return self.config.results / "data" / f"{file_stem(name)}-{split}.{key[:KEY_LENGTH]}.npz"

    def _own_files(self, name: str, split: str) -> list[Path]:
        config = self.config
        if name in config.stand_ins:
            return []
        return local_files(name, split, config.datasets[name], config.run.data_dir)

    def _content(self, files: list[Path]) -> str:
        """Hash files and their names, which may be labels. As in git, few are ever read twice."""
        if not files:
            return ""
        try:
            # No program can set the time of the last change back, as it can the date.
            stamps = [
                (str(f), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for f in files if (s := f.stat())
            ]
            note = self._notes / "contents" / fingerprint(stamps)
            if not note.exists():
                top = os.path.commonpath([file.absolute() for file in files])
                names = [os.path.relpath(file, top) for file in files]
                write_text(note, fingerprint(names, digest_files(files)))
        except OSError as error:
            raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from error
        return note.read_text()


def _code_of(function: str, *files: Path) -> str:
    """Hash every byte: a job that runs for nothing only reads the store."""
    return digest_files([*imported_files(function), *files])
