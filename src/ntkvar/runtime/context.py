"""Setting up any job: its log and threads, and errors without a traceback."""

import logging
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from ntkvar.errors import NtkvarError, ResultWarning
from ntkvar.progress import logger
from ntkvar.storage import StrPath, write_text

PACKAGES = ("ntkvar", "torch", "numpy", "scipy", "scikit-learn", "pandas", "matplotlib")
ERROR_SUFFIX = ".error"
"""Of the file beside its log in which a failed job leaves its message, for the page."""
JOBS_PER_GPU = "NTKVAR_JOBS_PER_GPU"
"""The environment variable that tells a job how many may share its GPU."""


@contextmanager
def job(log: StrPath, threads: int = 1) -> Iterator[None]:
    """Log to the file `log` and to the terminal, and fix the number of threads.

    Snakemake lowers a rule's threads to `--cores`, and matrix libraries round differently with
    each count, so it is set here whatever Snakemake chose.
    """
    error_file = Path(log).with_suffix(ERROR_SUFFIX)
    error_file.unlink(missing_ok=True)
    to_file, to_terminal = logging.FileHandler(log, "w", "utf-8"), logging.StreamHandler()
    to_file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    to_terminal.setFormatter(logging.Formatter(f"[{Path(log).name.partition('.')[0]}] %(message)s"))
    logging.basicConfig(handlers=[to_file, to_terminal], force=True)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # On a full disk the log fails too; the terminal has the error.
    logger.setLevel(logging.INFO)
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(threads)  # for libraries that are loaded later
    try:
        with threadpool_limits(threads):
            yield
    except Exception as error:
        is_ours = isinstance(error, NtkvarError)
        message = str(error) if is_ours else f"{type(error).__name__}: {error}"
        logger.error("Error: %s", message, exc_info=not is_ours)
        with suppress(NtkvarError):
            write_text(error_file, message)
        sys.exit(1)


def versions() -> dict[str, str]:
    """Return this process's package versions. A job may run in another environment."""
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


@contextmanager
def result_warnings() -> Iterator[list[str]]:
    """Collect the text of each `ResultWarning`. Any other warning is shown as it comes."""
    texts: list[str] = []
    show = warnings.showwarning

    def keep(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if not issubclass(category, ResultWarning):
            show(message, category, *where)
        elif str(message) not in texts:
            texts.append(str(message))

    with warnings.catch_warnings(action="always", category=ResultWarning):
        warnings.showwarning = keep  # type: ignore[assignment]
        yield texts
