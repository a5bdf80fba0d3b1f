"""Where the workflow's own files lie: inside an installed wheel, or else in the checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_BUNDLED = PACKAGE / "_workflow"
WORKFLOW = _BUNDLED if _BUNDLED.is_dir() else PACKAGE.parents[1]
PUBLISHED = WORKFLOW / "paper_outputs" / "published.csv"
NEURAL_TANGENTS_PINS = WORKFLOW / "envs" / "neural-tangents.txt"
