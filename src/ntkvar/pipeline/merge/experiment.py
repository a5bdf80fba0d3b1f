"""Writing one experiment's outputs from the pieces that were chosen."""

import pkgutil
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from ntkvar.pipeline.merge.notes import merged_notes
from ntkvar.pipeline.merge.pieces import WHOLE, Piece, by_run, sole_source
from ntkvar.plot.style import save_figure
from ntkvar.report.comparison import SHORTCUTS
from ntkvar.report.parts import has_rows
from ntkvar.report.reductions import furthest
from ntkvar.report.tables import write_table
from ntkvar.results.frames import read_csv, read_tidy, write_csv
from ntkvar.results.provenance import Provenance
from ntkvar.results.record import Record
from ntkvar.runtime.contract import Experiment

_NOT_RUN = "No run has "
_NAMES = ("row", "curve", "set", "score", "metric", "panel", "term")


@dataclass(frozen=True)
class Merged:
    """An experiment whose CSV files hold the chosen parts, as its `merger` sees it."""

    stem: Path
    record: Record
    pieces: Mapping[str, Piece]
    model: Experiment
    """The settings of the best piece's run."""
    kept_whole: bool
    """Whether all of one folder's files were copied, so that its figures stand."""
    titles: Mapping[str, str]

    def values(self, suffix: str = "") -> pd.DataFrame:
        """Return one of its CSV files, with numbers as numbers."""
        frame = read_csv(f"{self.stem}{suffix}.csv")
        numbers = (column for column in frame if column not in _NAMES)
        return frame.assign(**{str(c): pd.to_numeric(frame[c], errors="coerce") for c in numbers})

    def write_table(self) -> None:
        """Write its table again in every form."""
        write_table(self.stem, read_tidy(f"{self.stem}.csv").astype({"n": "Int64"}), self.record)

    def save(self, figure: Figure, suffix: str = "") -> None:
        """Write one of its figures."""
        save_figure(figure, f"{self.stem}{suffix}", stand_in=self.record.has_stand_ins)


def write_experiment(stem: Path, pieces: Mapping[str, Piece], titles: Mapping[str, str]) -> None:
    """Write the files, the record and the provenance. `titles` names the data sets."""
    ranked = sorted(pieces.values(), key=lambda piece: piece.rank(()))
    best, sole = ranked[0].source, sole_source(pieces)
    if sole:
        for file in sole.files:
            shutil.copyfile(file, stem.with_name(file.name))
    else:
        _write_lines(stem, pieces)
    if WHOLE in pieces:
        runs = best.provenance.runs
    else:
        runs, record = by_run(pieces.values()), _record(pieces, ranked)
        if stem.name == SHORTCUTS:
            record.notes = best.record.notes if sole else _shortcut_notes(pieces)
        if best.model and best.model.merger:
            merged = Merged(
                stem, record, pieces, best.model, bool(sole), record.labels | dict(titles)
            )
            pkgutil.resolve_name(best.model.merger)(merged)
        record.save(f"{stem}.json")
    Provenance(gathered=True, runs=runs).save(stem.parent, stem.name)


def _write_lines(stem: Path, pieces: Mapping[str, Piece]) -> None:
    files = {
        source: {path.name: source.split(path) for path in source.files if path.suffix == ".csv"}
        for source in dict.fromkeys(piece.source for piece in pieces.values())
    }
    for name in {name for found in files.values() for name in found}:
        lines = [files[piece.source].get(name, {}).get(part) for part, piece in pieces.items()]
        if any(frame is not None for frame in lines):
            write_csv(stem.with_name(name), pd.concat(lines))


def _record(pieces: Mapping[str, Piece], ranked: list[Piece]) -> Record:
    record = ranked[0].source.record.model_copy(deep=True)
    for other in (piece.source.record for piece in ranked):
        for shown, more in (
            (record.tables, other.tables),
            (record.figures, other.figures),
            (record.labels, other.labels),
        ):
            shown.update({key: text for key, text in more.items() if key not in shown})
    record.row_settings = {part: p.setting for part, p in pieces.items() if p.setting}
    record.stand_in = any(p.source.record.stand_in and not p.setting for p in ranked)
    record.shortcuts = {part: p.shortcut for part, p in pieces.items() if p.shortcut}
    record.errors = {
        part: errors for part, p in pieces.items() if (errors := p.source.record.errors.get(part))
    }
    record.claims = [
        claim
        for part, piece in pieces.items()
        for claim in piece.source.record.claims
        if piece.source.record.is_about(claim, part)
    ]
    record.notes = [note for note in merged_notes(pieces) if _NOT_RUN not in note]
    settings, paper = list(record.row_settings.values()), ranked[0].source.paper
    if paper and not has_rows(paper) and (absent := [p for p in paper.parts() if p not in pieces]):
        record.notes.append(f"{_NOT_RUN}{'; '.join(absent)}.")
        settings.append("reduced")
    record.setting = furthest(settings) if record.row_settings else None
    return record


def _shortcut_notes(pieces: Mapping[str, Piece]) -> list[str]:
    """Keep the notes on each table that was taken, and drop each run's count of all its cells."""
    notes = (
        note
        for part, piece in pieces.items()
        for note in piece.source.record.notes
        if note.startswith(f"{part.split()[0]},")
    )
    return list(dict.fromkeys(notes))
