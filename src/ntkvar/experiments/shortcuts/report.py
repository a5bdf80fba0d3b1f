"""The effect of larger steps and of bfloat16 on each cell of the tables."""

from itertools import islice

import pandas as pd

from ntkvar.experiments.ensembles.report import convergence_notes, mean_cells
from ntkvar.experiments.ensembles.rows import gather_rows, predictions_of
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.experiments.shortcuts.settings import Shortcuts, Table, row_settings, twins_of
from ntkvar.experiments.theory.settings import cell_name
from ntkvar.notes import Note
from ntkvar.report.comparison import published_cells, tolerance
from ntkvar.report.reductions import differences, shortcut_of
from ntkvar.results.frames import part_of, write_csv
from ntkvar.results.record import Record
from ntkvar.runtime.finished import ExperimentResults, Results

COLUMNS = ["table", "row", "column", "shortcut", "members", "true", "fast", "effect", "allowed"]
# Such a line matches no row at the paper's size, and so makes none count as full size.
AT_ANOTHER_SIZE = " (at another size)"


def write(run: ExperimentResults[Shortcuts]) -> None:
    """Write the table and its record."""
    stem, study, files = run.stem, run.experiment, iter(run.files)
    published = {(t, r, c): printed for t, r, c, *printed in published_cells().values}
    lines, notes = [], []
    for name, pair in twins_of(study, run.name, run.config).items():
        (true, true_notes), (fast, fast_notes) = (
            _cells(twin, Results(islice(files, len(twin.batches())), run.config.store))
            for twin in pair
        )
        original = run.config.paper.get(name)
        papers = row_settings(original) if isinstance(original, Table) else {}
        parts = {}
        for (row, column), value in true.items():
            exact, quick = (row_settings(twin)[row] for twin in pair)
            paper = papers.get(row, exact) | {"members": exact["members"]}
            shortcut = f"{shortcut_of(quick, exact)}"
            shortcut += AT_ANOTHER_SIZE if differences(exact, paper) else ""
            printed = published.get((name, row, column), (f"{value:.6e}", ""))
            other, allowed = fast[row, column], tolerance(column, *printed) / 2
            numbers = exact["members"], value, other, other - value, allowed
            lines.append((name, row, column, shortcut, *numbers))
            parts[row] = part_of({"table": name, "row": row, "shortcut": shortcut}, is_table=True)
        for side, remarks in (("true steps", true_notes), ("shortcuts", fast_notes)):
            notes += [note.from_source(side).on(parts[note.part]) for note in remarks]
    frame = pd.DataFrame(lines, columns=COLUMNS)
    write_csv(f"{stem}.csv", frame)
    small = int((frame["effect"].abs() < frame["allowed"]).sum())
    Record(
        name=stem.name,
        title=study.title,
        caption=study.caption,
        setting=None,
        notes=notes,
        conclusions={stem.name: Note.of("shortcut_effects", small=small, total=len(frame))},
        tables={stem.name: ""},
    ).save(f"{stem}.json")


def _cells(twin: Table, results: Results) -> tuple[dict[tuple[str, str], float], list[Note]]:
    """Return one twin's cells, and the notes on its members that did not converge."""
    if isinstance(twin, EnsembleTable):
        rows, _ = gather_rows(twin, predictions_of(twin, results))
        return mean_cells(twin, rows), list(convergence_notes(twin, rows))
    changes, notes = {}, []
    for key, _, curve in twin.curves():
        for width in curve.widths:
            cell = results[cell_name(key, curve.depth, width)]
            changes[curve.row, str(width)] = cell.arrays["change"].mean()
            notes += [note.on(curve.row) for note in cell.remarks]
    return changes, notes
