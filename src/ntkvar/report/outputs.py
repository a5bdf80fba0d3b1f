"""An experiment's CSV files and record, from which its table and figures are rendered.

A run and a merge both write those first, and then render them in the same way.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ntkvar.report.tables import write_table
from ntkvar.results.frames import read_csv, read_tidy
from ntkvar.results.record import Record
from ntkvar.runtime.contract import Experiment

_TEXT_COLUMNS = ("row", "curve", "set", "score", "metric", "panel", "term")


@dataclass(frozen=True)
class Outputs:
    """The files `<stem>*.csv`, and the record that is still to be saved."""

    stem: Path
    record: Record

    def values(self, suffix: str = "") -> pd.DataFrame:
        """Return one of the CSV files, with numbers as numbers."""
        frame = read_csv(f"{self.stem}{suffix}.csv")
        numbers = (column for column in frame if column not in _TEXT_COLUMNS)
        return frame.assign(**{str(c): pd.to_numeric(frame[c], errors="coerce") for c in numbers})

    def write_table(self) -> None:
        """Write `<stem>.csv` as Markdown and LaTeX too."""
        write_table(self.stem, read_tidy(f"{self.stem}.csv").astype({"n": "Int64"}), self.record)


@dataclass(frozen=True)
class PartRun:
    """The run that made one row or curve."""

    key: str
    """The same for the parts of one run."""
    experiment: Experiment | None
    """Its settings, if they are known."""
    seed: int | None


@dataclass(frozen=True)
class Merged(Outputs):
    """Outputs whose rows or curves were selected from several runs, as a `merger` gets them."""

    experiment: Experiment
    """The settings of the run that is nearest to the paper."""
    runs: Mapping[str, PartRun]
    titles: Mapping[str, str]
    """Of the data sets."""
    is_copy: bool
    """Whether these are all the files of one folder, so that its figures stand."""
