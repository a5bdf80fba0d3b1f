"""What a finished experiment hands to its report, and the parts of a record that all share."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from ntkvar.experiments.theory.settings import Study, Sweep
from ntkvar.report.parts import compare_parts, has_rows
from ntkvar.report.reductions import group_alike, reductions, setting_of
from ntkvar.results.measurements import Measurement
from ntkvar.results.record import Claim, Record

S = TypeVar("S", bound=Study)
_NOT_NUMERICAL = {"title", "caption", "cells_per_job", "curves"}


@dataclass(frozen=True)
class Run(Generic[S]):
    """One experiment and its measured cells."""

    stem: Path
    """The outputs' path, without a suffix."""
    study: S
    paper: S | None
    """The paper's settings; None for a user's own experiment."""
    cells: Mapping[str, Measurement]
    seed: int

    @property
    def stand_in(self) -> bool:
        """Whether any cell ran on stand-in data."""
        return any(cell.stand_in for cell in self.cells.values())

    def record(
        self, claims: Iterable[Claim] = (), notes: Iterable[Any] = (), **shown: Any
    ) -> Record:
        """Return the record, with all that was reduced or remarked. Stand-ins prove no claim."""
        stand_in = self.stand_in
        reduced = list(self._reductions())
        remarks = [r.from_source(name) for name, cell in self.cells.items() for r in cell.remarks]
        data_notes = dict.fromkeys(note for cell in self.cells.values() for note in cell.data_notes)
        parts = compare_parts(self.stem.name, self.study, self.paper) if self.paper else {}
        return Record(
            name=self.stem.name,
            title=self.study.title,
            caption=self.study.caption,
            setting=setting_of(stand_in, reduced) if self.paper else None,
            stand_in=stand_in,
            row_settings={name: setting_of(stand_in, p.reductions) for name, p in parts.items()},
            shortcuts={name: part.shortcut for name, part in parts.items() if part.shortcut},
            notes=[*reduced, *notes, *remarks, *data_notes],
            claims=[claim.unjudged() if stand_in else claim for claim in claims],
            **shown,
        )

    def _reductions(self) -> Iterator[str]:
        study, paper = self.study, self.paper
        if isinstance(study, Sweep) and isinstance(paper, Sweep):
            alike = group_alike(
                (panel.title or key, _panel_reductions(study, paper, key))
                for key, panel in study.panels.items()
            )
            yield from (f"Reduced in {' and '.join(v)}: {k}." for k, v in alike.items())
        elif paper and (phrases := reductions(_numbers(study), _numbers(paper))):
            yield f"Reduced: {'; '.join(phrases)}."


def _numbers(settings: Any) -> dict[str, Any]:
    return settings.model_dump(exclude=_NOT_NUMERICAL)


def _panel_reductions(study: Sweep, paper: Sweep, key: str) -> Iterator[str]:
    if key not in paper.panels:
        yield "the paper has no such panel"
        return
    panel, original = study.panels[key], paper.panels[key]
    if panel.curves:
        yield from reductions(_numbers(panel), _numbers(original))
    if has_rows(study):  # fewer networks are fewer repeats, and a missing width is a cell not run
        return
    if not panel.curves:
        yield "left out"
        return
    ours = {curve.depth: curve for curve in panel.curves}
    for full in original.curves:
        curve = ours.get(full.depth)
        if curve is None:
            yield f"no L = {full.depth}"
        elif curve.size < full.size or not set(curve.widths) >= set(full.widths):
            yield (
                f"L = {full.depth} has {curve.size} draws at widths {curve.widths[0]:,} to "
                f"{curve.widths[-1]:,} (full: {full.size} at {full.widths[0]:,} to "
                f"{full.widths[-1]:,})"
            )
