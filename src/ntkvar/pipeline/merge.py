"""Making one output folder of several runs: `ntkvar merge`, and a run of some of a table's rows.

The rows or curves are selected, and then rendered as in any run. Nothing in the target changes
until all of the result is written.
"""

import pkgutil
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import pandas as pd

from ntkvar.config.base import suggest
from ntkvar.errors import DataError, InputError
from ntkvar.notes import Note
from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.page import write_page
from ntkvar.pipeline.selection import Piece, Source, differing_keys, nearest, offered_pieces
from ntkvar.report.appendix import REPORT_FILES
from ntkvar.report.comparison import SHORTCUTS, harmless_shortcuts
from ntkvar.report.outputs import Merged, PartRun
from ntkvar.report.pdf import TypesetError
from ntkvar.report.reductions import WHOLE, set_settings
from ntkvar.results.folder import load_records, read_failures, record_names
from ntkvar.results.frames import write_csv
from ntkvar.results.notes import fold
from ntkvar.results.provenance import Origin, Provenance
from ntkvar.results.record import Record
from ntkvar.runtime.config import Config
from ntkvar.storage import staged

Pieces = Mapping[str, Piece]
"""The piece that is taken for each part, in the order of the output."""

_REDUCTIONS = ("reduced", "shortcuts", "not_in_paper")
# These say how a set of parts fits together, so each new set gets its own.
_ON_THE_SET = ("absent", "unlike", "unknown_settings")


def merge_folders(out: Path, folders: Sequence[Path], leave_out: Iterable[str] = ()) -> list[str]:
    """Write the best of `folders` and its page to `out`. Return lines on what came from where.

    Each of `leave_out` is an experiment's name, or `name:row`.
    """
    config = load_config({"scale": "paper"})  # at small scales, data sets are titled as stand-ins
    sources = _read_sources(out, folders, config)
    _refuse_shared_files(source for found in sources.values() for source in found)
    offers = {name: offered_pieces(found) for name, found in sources.items()}
    lines = _leave_out(offers, leave_out)
    old = [
        s for found in sources.values() for s in found if out.exists() and out.samefile(s.folder)
    ]
    # `provenance.json` describes a folder's last run, and this folder is no longer one run's.
    replaced = [*REPORT_FILES, "provenance.json", *(n for s in old for n in _file_names(s))]
    failures, tex_error = read_failures(out), None
    with staged(out, replaced) as scratch:
        # The measured shortcuts come first, since they decide between rows.
        for name in sorted(offers, key=lambda name: name != SHORTCUTS):
            offered, paper = offers[name], config.paper.get(name)
            harmless = harmless_shortcuts(scratch)
            order = dict.fromkeys([*(paper.parts() if paper else ()), *offered])
            pieces = {part: nearest(offered[part], harmless) for part in order if part in offered}
            for part, piece in pieces.items():
                _refuse_loss(piece, [other for other in offered[part] if other.source in old])
                if piece.source not in old:
                    failures.pop(name, None)
            _write(scratch / name, pieces, config)
            lines += _describe(name, pieces)
        try:
            lines += [str(out / path.name) for path in write_page(scratch, failures)]
        except TypesetError as error:  # that costs only the PDF
            tex_error = error
    if tex_error:
        raise tex_error
    return lines


def update_experiment(folder: Path, new: Path, name: str, config: Config, keep_rows: bool) -> None:
    """Put the outputs of `name` that a run wrote in `new` into `folder`.

    With `keep_rows`, the rows that the table in `folder` has and the new one lacks stay.
    """
    fresh = Source(new, Record.load(new / f"{name}.json"), config.paper.get(name))
    _refuse_shared_files([fresh, *_namesakes(folder, name, config)])
    has_rows = name == SHORTCUTS or bool(fresh.experiment and fresh.experiment.row_names())
    keep_rows = keep_rows and has_rows
    old, replaced = None, []
    # Damaged files do not stop a run that replaces all of them.
    with nullcontext() if keep_rows else suppress(DataError):
        if name in record_names(folder):
            old = Source(folder, Record.load(folder / f"{name}.json"), fresh.paper)
            replaced = _file_names(old)
    kept: dict[str, Piece] = {}
    if old and keep_rows:
        offered = offered_pieces([old, fresh])
        if WHOLE in offered:
            raise InputError(
                f"The rows of {name} in {config.outputs} cannot be kept, as their settings are of "
                "another kind or unknown. Run all its rows, or set another output_dir."
            )
        if offered.keys() - set(fresh.parts):
            order = [*config.changed(rows=[]).experiments[name].parts(), *offered]
            kept = {part: offered[part][-1] for part in order if part in offered}
    with staged(folder, replaced) as scratch:
        if kept:
            _write(scratch / name, kept, config, fresh.provenance.request)
        else:
            for file in _file_names(fresh):
                shutil.copyfile(new / file, scratch / file)


def _read_sources(out: Path, folders: Sequence[Path], config: Config) -> dict[str, list[Source]]:
    sources: dict[str, list[Source]] = {}
    for folder in folders:
        if not (records := load_records(folder)):
            raise DataError(
                f"{folder} holds no table or figure. Name a folder such as {folder}/cpu."
            )
        for name, record in records.items():
            sources.setdefault(name, []).append(Source(folder, record, config.paper.get(name)))
    if record_names(out) and not any(out.samefile(folder) for folder in folders):
        raise InputError(
            f"{out} holds results already. To keep the best of them, name it among the folders "
            "to merge too; to start afresh, delete it."
        )
    return sources


def _file_names(source: Source) -> list[str]:
    provenance = source.folder / f"{source.record.name}.provenance.json"
    return [file.name for file in (*source.files, provenance) if file.is_file()]


def _namesakes(folder: Path, name: str, config: Config) -> Iterator[Source]:
    """Yield the experiments in `folder` whose names start with this one, or the reverse."""
    for other in record_names(folder):
        if other.startswith(f"{name}_") or name.startswith(f"{other}_"):
            yield Source(folder, Record.load(folder / f"{other}.json"), config.paper.get(other))


def _refuse_shared_files(sources: Iterable[Source]) -> None:
    """Refuse experiments such as `mine` and `mine_scores`, which different configs may have."""
    owners: dict[str, str] = {}
    for source in sources:
        for file in source.files:
            if (other := owners.setdefault(file.name, source.record.name)) != source.record.name:
                raise InputError(
                    f"{other} and {source.record.name} both have a file {file.name}, so they "
                    "cannot share a folder. Rename one, or use another folder."
                )


def _leave_out(offers: dict[str, dict[str, list[Piece]]], entries: Iterable[str]) -> list[str]:
    """Remove the named experiments and parts from `offers`, and return a line for each entry."""
    known = {name: list(offered) for name, offered in offers.items()}
    lines = []
    for entry in entries:
        name, colon, rest = entry.partition(":")
        if name not in known:
            raise InputError(f"--leave-out: no folder holds {suggest(name, list(known))}")
        parts = known[name] if not colon else [rest] if rest in known[name] else rest.split(",")
        for part in parts:
            if colon and not (part and part in known[name]):
                problem = suggest(part, list(filter(None, known[name])))
                raise InputError(f"--leave-out: {name} has no row or curve {problem}")
            offers[name].pop(part, None)
        lines.append(f"{entry} left out")
    for name in [name for name, offered in offers.items() if not offered]:
        del offers[name]
    if not offers:
        raise InputError("--leave-out leaves nothing to merge.")
    return lines


def _refuse_loss(taken: Piece, in_target: Iterable[Piece]) -> None:
    """Refuse to overwrite a result with one of other settings.

    One of the paper's is replaced by a run that is nearer to the paper, or by the same run again.
    """
    for piece in in_target:
        keys = differing_keys([piece, taken])
        if not piece.is_users:
            notes = {other.departure.note for other in (piece, taken) if other.departure}
            is_lost = ("seed" in keys or len(notes) > 1) and taken.rank() == piece.rank()
        elif piece.conditions and taken.conditions:
            is_lost = bool(keys)
        else:
            is_lost = piece.run_key != taken.run_key
        if is_lost:
            what = " ".join(filter(None, [piece.source.record.name, piece.part]))
            how = f"differs in {', '.join(keys)}" if keys else "may have other settings"
            raise InputError(
                f"{what} in {piece.source.folder} would be overwritten by that in "
                f"{taken.source.folder}, which {how}. Merge into a new folder, which keeps both."
            )


def _write(stem: Path, pieces: Pieces, config: Config, request: str = "") -> None:
    """Write one experiment's files, its record and its provenance."""
    ranked = sorted(pieces.values(), key=Piece.rank)
    best = ranked[0].source
    is_copy = {piece.source for piece in ranked} == {best} and (
        WHOLE in pieces or pieces.keys() == set(best.parts)
    )
    if is_copy:
        for file in best.files:
            shutil.copyfile(file, stem.with_name(file.name))
    else:
        for name in {name for piece in ranked for name in piece.source.tables}:
            write_csv(stem.with_name(name), pd.concat([p.lines(name) for p in pieces.values()]))
    record, runs = best.record, best.provenance.runs
    if WHOLE not in pieces:
        record, runs = _merged_record(pieces, ranked), _runs(pieces.values())
        record.conclusions = best.record.conclusions if is_copy else {}
        if best.experiment and best.experiment.merger:
            made_by = {
                part: PartRun(p.run_key, p.experiment, p.origin.seed) for part, p in pieces.items()
            }
            titles = {name: source.title or name for name, source in config.datasets.items()}
            merged = Merged(stem, record, best.experiment, made_by, record.labels | titles, is_copy)
            pkgutil.resolve_name(best.experiment.merger)(merged)
    record.save(f"{stem}.json")
    Provenance(gathered=True, request=request, runs=runs).save(stem.parent, stem.name)


def _merged_record(pieces: Pieces, ranked: list[Piece]) -> Record:
    record = ranked[0].source.record.model_copy(deep=True)
    for other in (piece.source.record for piece in ranked):
        for shown, more in (
            (record.tables, other.tables),
            (record.figures, other.figures),
            (record.labels, other.labels),
        ):
            shown.update({key: text for key, text in more.items() if key not in shown})
    records = {part: piece.source.record for part, piece in pieces.items()}
    record.stand_in = any(own.is_stand_in(part) for part, own in records.items())
    record.shortcuts = {part: p.shortcut for part, p in pieces.items() if p.shortcut}
    record.errors = {part: own.errors[part] for part, own in records.items() if part in own.errors}
    record.claims = [
        claim
        for part, own in records.items()
        for claim in own.claims
        if part in claim.rows or not claim.rows
    ]
    notes = [*_mixture_notes(pieces), *(note for p in pieces.values() for note in _notes_of(p))]
    record.notes = fold(sorted(notes, key=lambda note: note.kind not in _REDUCTIONS), pieces)
    settings = {part: piece.setting for part, piece in pieces.items() if piece.setting}
    set_settings(record, settings, ranked[0].source.paper)
    return record


def _notes_of(piece: Piece) -> Iterator[Note]:
    """Yield its notes. Where its settings are known, it is held against today's of the paper."""
    if piece.departure and piece.departure.note and piece.setting:
        yield piece.departure.note.on(piece.part)
    # A note on a whole figure may be about one panel's data, so no curve takes it as its own.
    experiments = filter(None, [piece.source.experiment, *piece.source.experiments])
    parts = [part for experiment in experiments for part in experiment.parts().values()]
    has_one_data_set = len({part["data"]["train"] for part in parts if "data" in part}) <= 1
    for note in piece.source.record.notes:
        is_replaced = note.kind in _ON_THE_SET or (note.kind in _REDUCTIONS and piece.departure)
        if note.part in (piece.part, "") and not is_replaced:
            yield note.on(piece.part) if has_one_data_set else note


def _mixture_notes(pieces: Pieces) -> Iterator[Note]:
    """Yield what sets apart the parts that come from different runs."""
    first = next(iter(pieces.values())).source
    if len({piece.run_key for piece in pieces.values()}) == 1 or first.record.name == SHORTCUTS:
        return
    # Each of the paper's rows has a note on its other settings already.
    is_users = any(piece.is_users for piece in pieces.values())
    keys = [key for key in differing_keys(pieces.values()) if key == "seed" or is_users]
    for part, piece in pieces.items():
        if not piece.conditions:
            yield Note("unknown_settings", part)
        elif keys:
            settings = [(key, piece.conditions.get(key)) for key in keys]
            yield Note.of("unlike", settings=settings).on(part)


def _runs(pieces: Iterable[Piece]) -> list[Origin]:
    """Return each different run once, with the parts that were taken from it."""
    runs: dict[str, Origin] = {}
    for piece in pieces:
        origin = piece.origin.model_copy(update={"parts": []})
        runs.setdefault(origin.model_dump_json(), origin).parts.append(piece.part)
    return list(runs.values())


def _describe(name: str, pieces: Pieces) -> list[str]:
    taken: dict[str, list[str]] = {}
    for part, piece in pieces.items():
        label = "with shortcuts" if piece.shortcut else piece.setting
        where = f"{piece.source.folder}" + (f" ({label})" if label else "")
        taken.setdefault(where, []).append(part)
    if len(taken) == 1:
        return [f"{name} from {where}"]
    return [f"{name} from {where}: {'; '.join(parts)}" for where, parts in taken.items()]
