"""The rows, curves and studies that a folder offers, and which of them is nearest to the paper."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from ntkvar.errors import DataError, InputError
from ntkvar.experiments.registry import KINDS
from ntkvar.report.comparison import SHORTCUTS
from ntkvar.report.parts import Departure, compare_parts, has_rows
from ntkvar.report.reductions import differences, distance, furthest, setting_of
from ntkvar.results.folder import files_of
from ntkvar.results.frames import read_csv
from ntkvar.results.provenance import Origin, Provenance
from ntkvar.results.record import Record, Setting
from ntkvar.runtime.contract import Experiment, curve_name

WHOLE = ""
"""The one part of a study that cannot be split."""
_SCALES = ("paper", "cpu", None, "demo", "test")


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
        """The settings of each of those runs."""
        return [self._parse(run) for run in self.provenance.runs]

    @cached_property
    def model(self) -> Experiment | None:
        """Some settings of its kind, which say what its files are."""
        return self.experiments[0] or self.paper

    @cached_property
    def files(self) -> list[Path]:
        """Its outputs, without whatever a user keeps beside them under a like name."""
        files, model = files_of(self.folder, self.record.name), self.model
        return [f for f in files if not model or f.name in model.outputs(self.record.name)]

    @cached_property
    def lines(self) -> dict[str, pd.DataFrame]:
        """The lines of `<name>.csv` that belong to each part."""
        if self.record.name != SHORTCUTS and not (self.model and self.model.parts()):
            return {WHOLE: pd.DataFrame()}
        return self.split(self.folder / f"{self.record.name}.csv")

    def split(self, path: Path) -> dict[str, pd.DataFrame]:
        """Return the lines of one of its CSV files, by part."""
        frame = read_csv(path)
        if self.record.name == SHORTCUTS:
            names = [f"{r.table} {r.row} ({r.shortcut})" for r in frame.itertuples()]
        elif "row" in frame:
            names = list(frame["row"])
        elif not {"panel", "depth"} <= set(frame):
            raise DataError(f"{path} has no column that names a row or a curve.")
        elif self.model and has_rows(self.model):
            names = list("L" + frame["depth"])
        else:
            names = list(map(curve_name, frame["panel"], frame["depth"]))
        return {str(part): lines for part, lines in frame.groupby(pd.Series(names), sort=False)}

    def pieces(self, whole: bool) -> Iterator["Piece"]:
        """Yield each of its parts, or all of it as one."""
        runs = self.provenance.runs
        for part in [WHOLE] if whole else self.lines:
            origin = runs[0] if whole else self.provenance.of(part)
            experiment = self.experiments[runs.index(origin)] if origin in runs else None
            yield Piece(self, part, origin, experiment)

    def _parse(self, run: Origin) -> Experiment | None:
        if run.settings is None:
            return None
        try:
            return KINDS[run.settings["kind"]].parse(run.settings)
        except (KeyError, InputError) as error:
            where = f"The settings of {self.record.name} in {self.folder}"
            raise DataError(f"{where} are not ones that this ntkvar knows: {error}") from error


@dataclass(eq=False)
class Piece:
    """One part, as one run made it."""

    source: Source
    part: str
    origin: Origin
    experiment: Experiment | None

    @cached_property
    def departure(self) -> Departure | None:
        """How it differs from the paper, if its run's settings are known."""
        ours, paper, name = self.experiment, self.source.paper, self.source.record.name
        if not (ours and paper and ours.kind == paper.kind):
            return None
        if self.part == WHOLE:
            words = {"title", "caption"}
            found = differences(ours.model_dump(exclude=words), paper.model_dump(exclude=words))
            return Departure(distance=distance(found))
        departure = compare_parts(name, ours, paper).get(self.part)
        # Settings that do not explain a label are another run's, as in a folder of release 0.1.
        unexplained = departure and not departure.reductions and self._label == "reduced"
        return None if unexplained else departure

    @property
    def setting(self) -> Setting | None:
        """Its label, which falls if the assumed settings have changed since it ran."""
        if self._label is None or self.departure is None:
            return self._label
        return furthest([self._label, setting_of(False, self.departure.reductions)])

    @property
    def shortcut(self) -> str | None:
        """The text of `shortcut_of`."""
        recorded = self.source.record.shortcuts.get(self.part)
        return self.departure.shortcut if self.departure else recorded

    def rank(self, harmless: Collection[tuple[str, ...]]) -> tuple[float, ...]:
        """Return a key that is least for the piece nearest to the paper, then most complete."""
        lines = self.source.lines.get(self.part, pd.DataFrame())
        ran = lines[lines["mean"] != ""] if "mean" in lines else lines
        size = sum(
            pd.to_numeric(ran[c], errors="coerce").sum() for c in ("n", "members") if c in ran
        )
        name, shortcut = self.source.record.name, self.shortcut
        full_size = sum((name, self.part, c, shortcut) in harmless for c in ran.get("column", ()))
        unknown = (0.0, 0.0) if self.setting in ("paper", None) else (math.inf, math.inf)
        first, second = self.departure.distance if self.departure else unknown
        return (
            self.setting == "stand-in",
            self.setting != "paper",
            self.origin.scale in ("demo", "test"),
            *(round(first, 9), -full_size, round(second, 9)),
            *(-len(ran), -size),
            _SCALES.index(self.origin.scale) if self.setting is None or self.part == WHOLE else 0,
        )

    @property
    def _label(self) -> Setting | None:
        return self.source.record.setting_of(self.part)


def choose(sources: list[Source], harmless: Collection[tuple[str, ...]]) -> dict[str, Piece]:
    """Return the best piece of each part, in the paper's order. Later sources win ties."""
    kinds = {source.model and (source.model.kind, has_rows(source.model)) for source in sources}
    whole = len(kinds) > 1 or any(WHOLE in source.lines for source in sources)
    offered: dict[str, list[Piece]] = {}
    for source in sources:
        for piece in source.pieces(whole):
            offered.setdefault(piece.part, []).append(piece)
    paper = sources[0].paper
    order = dict.fromkeys([*(paper.parts() if paper else ()), *offered])
    return {
        part: min(reversed(offered[part]), key=lambda piece: piece.rank(harmless))
        for part in order
        if part in offered
    }


def by_run(pieces: Iterable[Piece]) -> list[Origin]:
    """Return each different run once, with the parts that were taken from it."""
    runs: dict[str, Origin] = {}
    for piece in pieces:
        origin = piece.origin.model_copy(update={"parts": []})
        runs.setdefault(origin.model_dump_json(), origin).parts.append(piece.part)
    return list(runs.values())


def sole_source(pieces: Mapping[str, Piece]) -> Source | None:
    """Return the source of which these are all the pieces, if there is one."""
    first, *others = {piece.source for piece in pieces.values()}
    return (
        None if others or (WHOLE not in pieces and pieces.keys() != first.lines.keys()) else first
    )
