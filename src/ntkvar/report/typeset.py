"""Turning `appendix.tex` into `appendix.pdf`, where pdflatex is installed."""

import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from ntkvar.errors import NtkvarError
from ntkvar.storage import atomic_path

ENGINE = "pdflatex"
TIME_LIMIT_S = 300
_OPTIONS = ("-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", "-file-line-error")
# TeX may touch no file outside its folder and its own trees, and must not wrap its messages.
_VARIABLES = {"openin_any": "p", "openout_any": "p", "max_print_line": "10000"}
_STYLES = (
    "array.sty",
    "booktabs.sty",
    "color.sty",
    "geometry.sty",
    "graphicx.sty",
    "longtable.sty",
)
_ERROR = re.compile(r"^(?:! ?|\./(?=\S+:\d+: ))(.+)", re.MULTILINE)


@cache
def missing_tex() -> str | None:
    """Return the program or LaTeX package that `typeset` lacks here, if any."""
    for program in (ENGINE, "kpsewhich"):
        if not shutil.which(program):
            return program
    found = subprocess.run(["kpsewhich", *_STYLES], capture_output=True).stdout
    return next((style for style in _STYLES if style.encode() not in found), None)


def why_left_out(folder: Path) -> str:
    """Return the line that a run without TeX prints."""
    stale = " The one there is from an earlier run." if (folder / "appendix.pdf").exists() else ""
    return (
        f"appendix.pdf was left out, since {missing_tex()} is not installed.{stale} Install TeX "
        f"(on Debian, texlive-latex-recommended), then run: ntkvar page {folder}"
    )


def typeset(folder: Path) -> None:
    """Write `appendix.pdf` from `appendix.tex` and the figures beside it."""
    try:
        # In a folder of its own, TeX meets no awkward path, and leaves no litter.
        with tempfile.TemporaryDirectory() as scratch:
            for file in (folder / "appendix.tex", *folder.glob("[!.]*.pdf")):
                shutil.copyfile(file, Path(scratch, file.name))
            _run_engine(scratch)
            with atomic_path(folder / "appendix.pdf") as target:
                shutil.copyfile(Path(scratch, "appendix.pdf"), target)
    except (OSError, subprocess.SubprocessError) as error:
        raise NtkvarError(f"Cannot make appendix.pdf in {folder}: {error}") from error


def _run_engine(folder: str) -> None:
    result = subprocess.run(
        [ENGINE, *_OPTIONS, "appendix.tex"],
        cwd=folder,
        env=os.environ | _VARIABLES,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=TIME_LIMIT_S,
    )
    if result.returncode:
        raise subprocess.SubprocessError(f"{ENGINE} stopped: {_cause(result)}")


def _cause(result: subprocess.CompletedProcess[str]) -> str:
    if error := _ERROR.search(result.stdout):
        return error[1]
    return " ".join(result.stdout.splitlines()[-3:]) or f"exit status {result.returncode}"
