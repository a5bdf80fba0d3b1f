"""The rows, curves and studies that output folders hold, and which of them a merge takes."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from ntkvar.errors import DataError, InputError
from ntkvar.experiments.registry import KINDS
from ntkvar.report.comparison import SHORTCUTS
from ntkvar.report.reductions import WHOLE, Departure, compare_parts
from ntkvar.results.folder import files_of
from ntkvar.results.frames import read_csv
from ntkvar.results.provenance import Origin, Provenance
from ntkvar.results.record import Record, Setting
from ntkvar.runtime.contract import Experiment
from ntkvar.storage import fingerprint

_SCALES = ("paper", "cpu", None, "demo", "test")
_SHOWN_SUFFIXES = (".csv", ".pdf", ".png")
# These choose cells, or say how often each is run.
_NOT_COMPARED = ("title", "caption", "variants", "repeats")


@dataclass(eq=False)
class Source:
    """One experiment's outputs in one folder."""

    folder: Path
    record: Record
    paper: Experiment | None
    """Today's settings of the paper, which may not be those that the run was held against."""

    @cached_property
    def provenance(self) -> Provenance:
        """The runs behind it."""
        return Provenance.load(self.folder, self.record.name)

    @cached_property
    def experiments(self) -> list[Experiment | None]:
        """The settings of each of those runs, if they are recorded and this release knows them."""
        return [_parse(run.settings) for run in self.provenance.runs]

    @cached_property
    def experiment(self) -> Experiment | None:
        """Some settings of its kind, which say what its files are."""
        return next(filter(None, self.experiments), self.paper)

    @cached_property
    def files(self) -> list[Path]:
        """Its outputs, without whatever a user keeps beside them under a like name."""
        record, files = self.record, files_of(self.folder, self.record.name)
        if not self.experiment:
            return files
        declared, shown = self.experiment.outputs(record.name), {*record.tables, *record.figures}
        return [
            file
            for file in files
            if file.name in declared or (file.stem in shown and file.suffix in _SHOWN_SUFFIXES)
        ]

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Its CSV files by name, each indexed by the part that a line belongs to."""
        tables = {}
        for path in (path for path in self.files if path.suffix == ".csv"):
            frame = read_csv(path)
            parts = [self.record.part_of(line) for line in frame.to_dict("records")]
            if not all(parts):
                raise DataError(f"{path} has no column that names a row or a curve.")
            tables[path.name] = frame.set_axis(pd.Index(parts, dtype=str))
        return tables

    @cached_property
    def parts(self) -> list[str]:
        """Its rows or curves; `[WHOLE]` if it cannot be split."""
        if self.record.name != SHORTCUTS and not (self.experiment and self.experiment.parts()):
            return [WHOLE]
        if (main := f"{self.record.name}.csv") not in self.tables:
            raise DataError(f"{self.folder / main} is missing.")
        return list(self.tables[main].index.unique())

    def pieces(self, whole: bool = False) -> Iterator["Piece"]:
        """Yield each of its parts, or all of it as one."""
        runs = self.provenance.runs
        for part in [WHOLE] if whole else self.parts:
            origin = runs[0] if part == WHOLE else self.provenance.of(part)
            experiment = self.experiments[runs.index(origin)] if origin in runs else None
            yield Piece(self, part, origin, experiment)


@dataclass(eq=False)
class Piece:
    """One part, as one run made it."""

    source: Source
    part: str
    origin: Origin
    experiment: Experiment | None

    def lines(self, file: str) -> pd.DataFrame | None:
        """Return its lines of a CSV file, or None if its run wrote no such file."""
        table = self.source.tables.get(file)
        return None if table is None else table[table.index == self.part]

    @cached_property
    def run_key(self) -> str:
        """A hash that the pieces of one run share."""
        unknown = "" if self.experiment else self.source.record.model_dump_json()
        return fingerprint(self.origin.model_dump(mode="json", exclude={"parts"}), unknown)

    @cached_property
    def conditions(self) -> dict[str, Any]:
        """What its numbers depend on, by dotted keys. It is empty if the settings are unknown."""
        if not self.experiment:
            return {}
        settings = self.experiment.parts().get(self.part) or self.experiment.model_dump()
        data = {
            split: [used.get("checksums"), used.get("settings")]
            for split, used in self.origin.data.items()
        }
        code = sorted({f"{unit.get('code')} {unit.get('model')}" for unit in self.origin.units})
        hashes = {"data": fingerprint(data)[:6], "code": fingerprint(code)[:6]}
        return dict(_flatten(to_jsonable_python(settings))) | {"seed": self.origin.seed} | hashes

    @property
    def is_users(self) -> bool:
        """Whether it is a user's own experiment, or the paper's with a user's data or model."""
        own_data = any("settings" in used for used in self.origin.data.values())
        own_model = any("model" in unit for unit in self.origin.units)
        return own_data or own_model or not self.source.paper

    @cached_property
    def departure(self) -> Departure | None:
        """How it differs from the paper, if its run's settings are known."""
        ours, paper = self.experiment, self.source.paper
        if not (ours and paper and ours.kind == paper.kind):
            return None
        departure = compare_parts(self.source.record.name, ours, paper).get(self.part)
        # Before a provenance listed its units, it could hold the settings of another run.
        is_doubtful = self._label == "reduced" and not self.origin.units
        return None if is_doubtful and departure and not departure.note else departure

    @property
    def setting(self) -> Setting | None:
        """Its label against today's settings of the paper."""
        if self._label in (None, "stand-in") or self.departure is None:
            return self._label
        return "reduced" if self.departure.note else "paper"

    @property
    def shortcut(self) -> str | None:
        """The text of `shortcut_of`."""
        recorded = self.source.record.shortcuts.get(self.part)
        return self.departure.shortcut if self.departure else recorded

    def rank(self, harmless: Collection[tuple[str, ...]] = ()) -> tuple[float, ...]:
        """Return a key that is least for the piece nearest to the paper, then most complete."""
        name, shortcut = self.source.record.name, self.shortcut
        lines = None if self.part == WHOLE else self.lines(f"{name}.csv")
        ran = pd.DataFrame() if lines is None else lines
        ran = ran[ran["mean"] != ""] if "mean" in ran else ran
        size = sum(
            pd.to_numeric(ran[c], errors="coerce").sum() for c in ("n", "members") if c in ran
        )
        full_size = sum((name, self.part, c, shortcut) in harmless for c in ran.get("column", ()))
        is_near = self.setting == "paper" or not self.source.paper or name == SHORTCUTS
        unknown = (0.0, 0.0) if is_near else (math.inf, math.inf)
        first, second = self.departure.distance if self.departure else unknown
        return (
            self.source.record.is_stand_in(self.part),
            self.setting != "paper",
            self.origin.scale in ("demo", "test"),
            *(round(first, 9), -full_size, round(second, 9)),
            *(-len(ran), -size),
            _SCALES.index(self.origin.scale) if self.setting is None or self.part == WHOLE else 0,
        )

    @property
    def _label(self) -> Setting | None:
        return self.source.record.setting_of(self.part)


def offered_pieces(sources: Collection[Source]) -> dict[str, list[Piece]]:
    """Return the pieces of each part. Outputs of different kinds are offered only whole."""
    kinds = {s.experiment and (s.experiment.kind, bool(s.experiment.row_names())) for s in sources}
    whole = len(kinds) > 1 or any(WHOLE in source.parts for source in sources)
    offered: dict[str, list[Piece]] = {}
    for source in sources:
        for piece in source.pieces(whole):
            offered.setdefault(piece.part, []).append(piece)
    return offered


def nearest(pieces: list[Piece], harmless: Collection[tuple[str, ...]] = ()) -> Piece:
    """Return the one that is nearest to the paper. The last wins a tie."""
    return min(reversed(pieces), key=lambda piece: piece.rank(harmless))


def differing_keys(pieces: Iterable[Piece]) -> list[str]:
    """Return the keys of `conditions` in which some pieces differ."""
    known = [piece.conditions for piece in pieces if piece.conditions]
    keys = dict.fromkeys(key for conditions in known for key in conditions)
    return [key for key in keys if any(c.get(key) != known[0].get(key) for c in known)]


def _parse(settings: Mapping[str, Any] | None) -> Experiment | None:
    try:
        return KINDS[settings["kind"]].parse(settings) if settings else None
    except (KeyError, InputError):
        return None


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and key != "arguments":  # a user's keys may have any name
            yield from _flatten(value, f"{prefix}{key}.")
        elif key not in _NOT_COMPARED:
            yield prefix + key, value
