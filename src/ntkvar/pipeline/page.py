"""Writing an output folder's page and PDF, with the cost of what it still lacks."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.resources import hours_of
from ntkvar.report.appendix import write_appendix


def write_page(folder: Path, failures: Mapping[str, str] | None = None) -> list[Path]:
    """Call `write_appendix` with the costs at the scale `paper`, and return the files to open."""
    paper = load_config({"scale": "paper"})

    def hours(name: str, rows: Sequence[str]) -> tuple[float, float] | None:
        experiment = paper.experiments[name].only(rows) if rows else paper.experiments[name]
        return hours_of(experiment.steps[0], experiment.units().values(), paper.datasets)

    return write_appendix(folder, failures, hours)
