"""What a finished experiment hands to its report, and the parts of a record that all share."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from ntkvar.experiments.theory.settings import Study, Sweep, cell_name
from ntkvar.notes import Note, curve_name
from ntkvar.report.reductions import WHOLE, label_run
from ntkvar.results.measurements import Measurement
from ntkvar.results.record import Claim, Record

S = TypeVar("S", bound=Study)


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
        self, claims: Iterable[Claim] = (), notes: Iterable[Note] = (), **shown: Any
    ) -> Record:
        """Return the record, with all that was reduced or noted. Stand-ins prove no claim."""
        remarks, on_data, stand_ins = list(notes), [], set()
        for part, source, cell in self._cells_by_part():
            remarks += [(n.from_source(source) if source else n).on(part) for n in cell.remarks]
            on_data += [note.on(part) for note in cell.data_notes]
            stand_ins |= {part} if cell.stand_in else set()
        study = self.study
        record = Record(
            name=self.stem.name,
            title=study.title,
            caption=study.caption,
            setting=None,
            notes=remarks + on_data,
            **shown,
        )
        label_run(record, study, self.paper, stand_ins)
        record.claims = [
            claim.unjudged() if stand_ins.intersection(claim.rows or [WHOLE]) else claim
            for claim in claims
        ]
        return record

    def _cells_by_part(self) -> Iterator[tuple[str, str, Measurement]]:
        """Yield each cell after its row or curve, and its place along that."""
        if not isinstance(self.study, Sweep):
            yield from ((WHOLE, "", cell) for cell in self.cells.values())
            return
        for key, panel, curve in self.study.curves():
            is_table = self.study.row_names()
            part = curve.row if is_table else curve_name(panel.title or key, curve.depth)
            for width in list[int | str]([*curve.widths, "infinite"]):
                if cell := self.cells.get(cell_name(key, curve.depth, width)):
                    yield part, f"width {width}", cell
