"""Running the workflow in a throwaway folder, and reading what it says.

`run` starts Snakemake, each of whose jobs takes seconds to import its libraries. Where Snakemake
is not what is tested, `build` does the same jobs in this process.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from ntkvar.config.base import merge
from ntkvar.results.folder import is_provenance
from tests.workflow.in_process import build

CHECKOUT = Path(__file__).resolve().parents[2]
TIMEOUT_S = 1200
_JOB = re.compile(r"^(?:local)?rule (\w+):\n((?:    .*\n)+)", re.MULTILINE)


@dataclass
class Job:
    rule: str
    wildcards: dict
    resources: dict


@dataclass
class Result:
    status: int
    text: str

    @property
    def jobs(self):
        """The jobs that ran or were planned, without those that only gather files."""
        jobs = []
        for rule, block in _JOB.findall(self.text):
            lines = dict(re.findall(r"^    (\w+): (.*)", block, re.MULTILINE))
            if "output" in lines:
                pairs = (lines.get(key, "") for key in ("wildcards", "resources"))
                jobs.append(Job(rule, *(dict(re.findall(r"(\w+)=([^,]*)", p)) for p in pairs)))
        return jobs

    @property
    def rules(self):
        return {job.rule for job in self.jobs}

    @property
    def trained(self):
        """The members that were trained to the end, as `(row, index)`."""
        found = re.findall(r"Trained (\S+), ensemble \d+, member (\d+)", self.text)
        return sorted((row, int(index)) for row, index in found)


@dataclass
class Built(Result):
    rules: frozenset = frozenset()


@dataclass
class Project:
    """A working folder with a config file, for the workflow in `tree`."""

    folder: Path
    config: dict
    tree: Path = CHECKOUT
    variables: dict = field(default_factory=dict)
    """Environment variables; None removes one."""
    launcher: list = field(default_factory=list)
    ntkvar: Path | None = None
    """An installed command to run in place of Snakemake on `tree`."""

    @property
    def results(self):
        return self.folder / "results" / self.config["scale"]

    @property
    def store(self):
        return self.folder / "results/store"

    @property
    def outputs(self):
        return self.folder / "paper_outputs" / self.config["scale"]

    def configure(self, **changes):
        self.config = merge(self.config, changes)

    def configure_table(self, members_per_job=4, **rows):
        """Change the tiny table of `conftest.py`."""
        table = {"members_per_job": members_per_job, "regimes": {"sgd": rows}}
        self.configure(experiments={"table6": table})

    def copy(self, folder):
        shutil.copytree(self.folder, folder, symlinks=True)
        return Project(folder, self.config, self.tree)

    def written(self, pattern="*"):
        """The bytes of the outputs that must repeat."""
        paths = (path for path in self.outputs.glob(pattern) if not is_provenance(path))
        return {path.name: path.read_bytes() for path in paths}

    def run(self, *arguments, cores=1):
        result = self._finish(arguments, cores)
        assert result.status == 0, result.text
        return result

    def build(self, target="all", **changes):
        """Make a target without Snakemake. `changes` to the config hold for this call."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return Built(0, *build(self.folder, merge(self.config, changes), target))

    def plan(self, *arguments):
        return self.run(*arguments, "--dry-run")

    def fail(self, *arguments, cores=1):
        """Return a run that stopped, having checked that it showed no traceback."""
        result = self._finish(arguments, cores)
        assert result.status != 0, result.text
        assert "Traceback (most recent call last)" not in result.text, result.text
        return result

    def kill_when(self, is_time, *arguments):
        """Send SIGKILL to Snakemake and its jobs at a moment when `is_time()` holds."""
        with self.started(arguments, cores=1) as (process, finish):
            deadline = time.monotonic() + TIMEOUT_S
            while process.poll() is None and time.monotonic() < deadline:
                if is_time():
                    os.killpg(process.pid, signal.SIGSTOP)
                    time.sleep(0.1)  # A system call that is under way still ends.
                    os.killpg(process.pid, signal.SIGKILL if is_time() else signal.SIGCONT)
                time.sleep(0.01)
            result = finish()
        assert result.status == -signal.SIGKILL, result.text
        return result

    @contextmanager
    def started(self, arguments, cores):
        """Yield Snakemake's process, and a function that waits for its result."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "mine.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))
        snakemake = [sys.executable, "-m", "snakemake", "--snakefile", self.tree / "Snakefile"]
        program = [self.ntkvar, "run"] if self.ntkvar else snakemake
        command = [*self.launcher, *program, *arguments, "--configfile", "mine.yaml"]
        command += ["--cores", str(cores)] if cores else []
        with tempfile.TemporaryFile("w+", encoding="utf-8") as text:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=text,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

            def finish():
                status = process.wait(TIMEOUT_S)
                text.seek(0)
                return Result(status, text.read())

            try:
                yield process, finish
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _finish(self, arguments, cores):
        with self.started(arguments, cores) as (_, finish):
            return finish()

    def _environment(self):
        ours = {
            "PYTHONPATH": None if self.ntkvar else str(self.tree / "src"),
            "PYTHONDONTWRITEBYTECODE": None,
            "CUDA_VISIBLE_DEVICES": "",
            "SNAKEMAKE_PROFILE": None,
            "no_proxy": ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")])),
        }
        merged = os.environ | ours | self.variables
        return {name: value for name, value in merged.items() if value is not None}


def copy_tree(folder):
    """Copy the workflow and the library, for tests that edit them."""
    for name in ("config", "envs", "profiles", "scripts", "src", "workflow"):
        shutil.copytree(CHECKOUT / name, folder / name)
    (folder / "paper_outputs").mkdir()
    for name in ("Snakefile", "paper_outputs/published.csv"):
        shutil.copy2(CHECKOUT / name, folder / name)
    return folder


def install_wheel(home):
    """Install the checkout's wheel in a new environment, and return the folder of its programs."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    wheel = ["wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", home, CHECKOUT]
    subprocess.run([*pip, *wheel], check=True)
    venv.create(home / "env")
    install = ["--python", home / "env/bin/python", "install", "--no-deps", *home.glob("*.whl")]
    subprocess.run([*pip, *install], check=True)
    # The dependencies take gigabytes, so they are borrowed. The checkout does not come with them.
    (packages,) = home.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(yaml.__file__).parents[1]))
    where = [home / "env/bin/python", "-Ic", "import ntkvar.layout as l; print(l.WORKFLOW)"]
    assert Path(subprocess.check_output(where, text=True).strip()).is_relative_to(
        packages.resolve()
    )
    return home / "env/bin"
