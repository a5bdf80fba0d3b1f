"""Notes that stay true of the rows and curves that were taken."""

import re
from collections.abc import Iterator, Mapping

from ntkvar.pipeline.merge.pieces import Piece
from ntkvar.report.parts import has_rows
from ntkvar.report.reductions import group_alike

_NOT_CONVERGED = re.compile(r"(Not converged[^:]*: )(\d+ of \d+ in .*)\.", re.DOTALL)


def merged_notes(pieces: Mapping[str, Piece]) -> list[str]:
    """Return the reductions, then each other note, after its parts unless it holds for all."""
    model = next(iter(pieces.values())).source.model
    comma = ", " if model and has_rows(model) else "; "
    reduced = group_alike(
        (part, p.departure.reductions) for part, p in pieces.items() if p.departure
    )
    holders: dict[str, list[str]] = {}
    for part, piece in pieces.items():
        for note in dict.fromkeys(_notes_of(piece)):
            holders.setdefault(note, []).append(part)
    return [
        *(f"Reduced in {comma.join(parts)}: {text}." for text, parts in reduced.items()),
        *(
            note
            if len(parts) == len(pieces) or _cell_owner(pieces[parts[0]], note)
            else f"{comma.join(parts)}: {note}"
            for note, parts in holders.items()
        ),
    ]


def _notes_of(piece: Piece) -> Iterator[str]:
    source = piece.source
    name = "|".join(map(re.escape, sorted(source.lines, key=len, reverse=True)))
    addressed = re.compile(rf"((?:{name})(?:[,;] (?:{name}))*): (.*)", re.DOTALL)
    for note in source.record.notes:
        if match := addressed.fullmatch(note):
            if piece.part not in re.findall(name, match[1]):
                continue
            note = match[2]
        if match := _NOT_CONVERGED.fullmatch(note):
            counts = re.findall(rf"(\d+ of \d+) in ({name})(?:, |$)", match[2])
            yield from (f"{match[1]}{count}." for count, row in counts if row == piece.part)
        elif note.startswith("Reduced"):  # written anew, where the run's settings are known
            if piece.departure is None and piece.setting != "paper":
                yield note
        elif _cell_owner(piece, note) in (None, piece.part):
            yield note


def _cell_owner(piece: Piece, note: str) -> str | None:
    """Return the curve of the cell that a note begins with, such as `mlp-L2-64: `."""
    known = filter(None, (*piece.source.experiments, piece.source.paper))
    return next(filter(None, (experiment.part_named_in(note) for experiment in known)), None)
