"""Drawing a merged experiment's figures again, from its CSV files."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from ntkvar.config.ensembles import EnsembleTable
from ntkvar.config.theory import KernelChange, VarianceScaling
from ntkvar.report.ensembles.detection import detection_figure
from ntkvar.report.ensembles.reliability import reliability_figure
from ntkvar.report.ensembles.scores import scores_figure
from ntkvar.report.frames import read_csv
from ntkvar.report.merge.pieces import Piece
from ntkvar.report.parts import parts_of
from ntkvar.report.record import Record
from ntkvar.report.style import save_figure
from ntkvar.report.theory.scaling import scaling_figure
from ntkvar.report.theory.training import KERNEL_CHANGE, TRAINED_GAP, sweep_figure

_NAMES = ("row", "curve", "set", "score", "metric", "panel", "term")


def redraw(stem: Path, record: Record, pieces: list[Piece], set_titles: Mapping[str, str]) -> None:
    """Write each of the record's figures. `pieces` has the best first."""
    for suffix, figure in _figures(stem, record, pieces, record.labels | dict(set_titles)):
        save_figure(figure, f"{stem}{suffix}", stand_in=record.has_stand_ins)


def _figures(
    stem: Path, record: Record, pieces: list[Piece], titles: Mapping[str, str]
) -> Iterator[tuple[str, Figure]]:
    def values(suffix: str = "") -> pd.DataFrame:
        frame = read_csv(f"{stem}{suffix}.csv")
        numbers = (column for column in frame if column not in _NAMES)
        return frame.assign(**{str(c): pd.to_numeric(frame[c], errors="coerce") for c in numbers})

    model = pieces[0].source.model
    if isinstance(model, EnsembleTable):
        scores = {
            piece.part: parts_of(piece.experiment)[piece.part]["score"]
            for piece in pieces
            if piece.experiment
        }
        yield "_detection", detection_figure(values("_detection"), titles, scores)
        if f"{stem.name}_scores" in record.figures:
            yield "_scores", scores_figure(values("_scores"), titles)
            yield "_reliability", reliability_figure(values("_reliability"))
    elif isinstance(model, VarianceScaling):
        yield "", scaling_figure(values(), values("_slopes"))
    elif record.figures:
        quantity = KERNEL_CHANGE if isinstance(model, KernelChange) else TRAINED_GAP
        yield "", sweep_figure(values(), quantity)
