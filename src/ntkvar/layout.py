"""Where the workflow's own files lie, in an installed wheel or a checkout, and at which commit."""

import os
import subprocess
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_BUNDLED = PACKAGE / "_workflow"
WORKFLOW = _BUNDLED if _BUNDLED.is_dir() else PACKAGE.parents[1]
PUBLISHED = WORKFLOW / "paper_outputs" / "published.csv"
NEURAL_TANGENTS_PINS = WORKFLOW / "envs" / "neural-tangents.txt"
_CODE = ("Snakefile", "config", "envs", "scripts", "src", "workflow")


def commit_of(root: Path) -> str | None:
    """Return a checkout's commit, with `-dirty` if its code or config differs.

    A copy without its history is at the commit in `NTKVAR_COMMIT`, or else at None.
    """

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, check=True).stdout.decode("latin-1")

    # An installed wheel may lie inside some other project's checkout.
    if not (root / ".git").exists():
        return os.environ.get("NTKVAR_COMMIT") or None
    try:
        commit, changes = git("rev-parse", "HEAD"), git("status", "--porcelain", "--", *_CODE)
    except (OSError, subprocess.CalledProcessError):
        return None
    return commit.strip() + ("-dirty" if changes else "")


@cache
def own_commit() -> str | None:
    """Return the commit of this workflow."""
    return commit_of(WORKFLOW)
