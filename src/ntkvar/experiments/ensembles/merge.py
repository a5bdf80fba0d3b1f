"""What is made of all the rows of a merged table: its claims, its bold cells and its figures."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ntkvar.experiments.ensembles.claims import group_rows
from ntkvar.experiments.ensembles.detection import detection_figure
from ntkvar.experiments.ensembles.reliability import reliability_figure
from ntkvar.experiments.ensembles.report import significant_cells
from ntkvar.experiments.ensembles.scores import scores_figure
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.experiments.rejudge import judge_apart
from ntkvar.pipeline.merge.experiment import Merged
from ntkvar.pipeline.merge.pieces import Piece, by_run
from ntkvar.results.frames import read_tidy, write_csv
from ntkvar.results.record import Record
from ntkvar.storage import fingerprint

# The summary's sentence on its best cell, which rests on pairing points that only a run has.
_RANKING = re.compile(r" The highest is .*?(?= Trained with|$)", re.DOTALL)


def merge_rows(merged: Merged) -> None:
    """Judge the rows together, and write the table and its figures."""
    _compare_rows(merged.stem, merged.record, merged.pieces, merged.kept_whole)
    merged.write_table()
    if merged.kept_whole:
        return
    known = ((row, piece.experiment) for row, piece in merged.pieces.items())
    scores = {row: table.parts()[row]["score"] for row, table in known if table}
    merged.save(detection_figure(merged.values("_detection"), merged.titles, scores), "_detection")
    if f"{merged.stem.name}_scores" in merged.record.figures:
        merged.save(scores_figure(merged.values("_scores"), merged.titles), "_scores")
        merged.save(reliability_figure(merged.values("_reliability")), "_reliability")


def _compare_rows(
    stem: Path, record: Record, pieces: Mapping[str, Piece], kept_whole: bool
) -> None:
    """Set the record's claims and bold cells, and write the evidence of the claims."""
    tidy = read_tidy(f"{stem}.csv")
    setups = pd.DataFrame(_setup(piece) for piece in pieces.values())
    evidence = Path(f"{stem}_evidence.csv")
    if len(by_run(pieces.values())) > 1 or not evidence.is_file():
        write_csv(evidence, tidy.merge(setups, on="row"))
    numbers = {claim.number for piece in pieces.values() for claim in piece.source.record.claims}
    record.claims = judge_apart(stem, record, sorted(numbers))
    if kept_whole:
        return
    record.tables = {name: _RANKING.sub("", caption) for name, caption in record.tables.items()}
    setup = dict(zip(setups["row"], setups["setup"], strict=True))
    record.bold = []
    for group in group_rows(pieces).values():
        table = pieces[group["plain"]].source.model if "plain" in group else None
        if isinstance(table, EnsembleTable):
            alike = [row for row in group.values() if setup[row] == setup[group["plain"]]]
            record.bold += _bold(table, list(group), group["plain"], tidy[tidy["row"].isin(alike)])


def _bold(
    table: EnsembleTable, variants: list[str], plain: str, cells: pd.DataFrame
) -> list[tuple[str, str]]:
    """Test one regime's rows against its plain row, even if they ran without it."""
    key = next(iter(group_rows([plain])))
    group = next(iter(table.regimes.values())).model_copy(update={"variants": variants})
    return significant_cells(table.model_copy(update={"regimes": {key: group}}), cells)


def _setup(piece: Piece) -> dict[str, object]:
    """Return what two rows must share to be compared. Another seed draws other images."""
    settings = piece.experiment.parts().get(piece.part) if piece.experiment else None
    if settings is None:  # all that is sure is that one regime of one run had one setup
        unknown = fingerprint(piece.source.record.notes, list(group_rows([piece.part])))
        return {"row": piece.part, "members": 0, "used": 0, "train": "", "setup": unknown[:8]}
    data = {k: v for k, v in settings["data"].items() if k not in ("ood", "eval_size")}
    shared = settings["model"], data, settings["score"], settings["members"], piece.origin.seed
    size = {"members": settings["members"], "used": settings["members"]}
    return {"row": piece.part, **size, "train": data["train"], "setup": fingerprint(*shared)[:8]}
