"""Merging output folders. Nothing in the target changes until all of the result is written."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from ntkvar.errors import DataError, InputError, NtkvarError
from ntkvar.pipeline.load import load_config
from ntkvar.pipeline.merge.experiment import write_experiment
from ntkvar.pipeline.merge.pieces import Piece, Source, choose
from ntkvar.report.comparison import SHORTCUTS, harmless_shortcuts
from ntkvar.results.folder import figure_file, load_records, record_names


def merge_folders(out: Path, folders: Sequence[Path]) -> list[str]:
    """Write the best of `folders` to `out`, and return lines that say what came from where."""
    config = load_config({"scale": "paper"})  # at small scales, data sets are titled as stand-ins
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
    titles = {name: source.title or name for name, source in config.datasets.items()}
    lines = []
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".merging-", dir=out) as name:
            scratch = Path(name)
            # The measured shortcuts come first, since they decide between rows.
            for name in sorted(sources, key=lambda name: name != SHORTCUTS):
                pieces = choose(sources[name], harmless_shortcuts(scratch))
                write_experiment(scratch / name, pieces, titles)
                lines += _describe(name, pieces)
            _check_figures(scratch)
            _move(scratch, out, chain.from_iterable(sources.values()))
    except OSError as error:
        raise NtkvarError(f"Cannot merge into {out}: {error}") from error
    return lines


def _check_figures(folder: Path) -> None:
    for record in load_records(folder).values():
        for stem in record.figures:
            figure_file(folder, stem, "png")
            figure_file(folder, stem, "pdf")


def _move(scratch: Path, out: Path, sources: Iterable[Source]) -> None:
    stale = {
        f.name
        for source in sources
        if source.model and out.samefile(source.folder)
        for f in source.files
    }
    # `provenance.json` describes a folder's last run, and this folder is no longer one run's.
    stale.add("provenance.json")
    for file in list(scratch.iterdir()):
        stale.discard(file.replace(out / file.name).name)
    for name in stale:
        (out / name).unlink(missing_ok=True)


def _describe(name: str, pieces: Mapping[str, Piece]) -> list[str]:
    taken: dict[str, list[str]] = {}
    for part, piece in pieces.items():
        where = f"{piece.source.folder}" + (f" ({piece.setting})" if piece.setting else "")
        taken.setdefault(where, []).append(part)
    if len(taken) == 1:
        return [f"{name} from {where}"]
    return [f"{name} from {where}: {'; '.join(parts)}" for where, parts in taken.items()]
