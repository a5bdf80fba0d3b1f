"""The effect of larger steps and of bfloat16 on each cell of the tables."""

from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from ntkvar.experiments.ensembles.report import set_names, write_ensemble_table
from ntkvar.experiments.ensembles.rows import predictions_of
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.experiments.shortcuts.settings import Shortcuts
from ntkvar.experiments.shortcuts.twins import Table, row_settings, twins_of
from ntkvar.experiments.theory.settings import cell_name
from ntkvar.report.comparison import published_cells, tolerance
from ntkvar.report.reductions import differences, shortcut_of
from ntkvar.results.frames import read_tidy, write_csv
from ntkvar.results.notes import describe
from ntkvar.results.record import Record
from ntkvar.runtime.config import Config
from ntkvar.runtime.finished import ExperimentResults, Results

COLUMNS = ["table", "row", "column", "shortcut", "members", "true", "fast", "effect", "allowed"]
# Such a line matches no row at the paper's size, and so vouches for none.
AT_ANOTHER_SIZE = " (at another size)"


def write(run: ExperimentResults[Shortcuts]) -> None:
    """Write the table and its record."""
    stem, study, files = run.stem, run.experiment, iter(run.files)
    published = {(t, r, c): printed for t, r, c, *printed in published_cells().values}
    lines, notes = [], []
    for name, pair in twins_of(study, run.name, run.config).items():
        (true, true_notes), (fast, fast_notes) = (
            _cells(twin, Results(islice(files, len(twin.batches()))), run.config) for twin in pair
        )
        original = run.config.paper.get(name)
        papers = row_settings(original) if isinstance(original, Table) else {}
        for side, remarks in (("true steps", true_notes), ("shortcuts", fast_notes)):
            notes += [f"{name}, {side}: {remark}" for remark in remarks]
        for (row, column), value in true.items():
            exact, quick = (row_settings(twin)[row] for twin in pair)
            paper = papers.get(row, exact) | {"members": exact["members"]}
            shortcut = f"{shortcut_of(quick, exact)}"
            shortcut += AT_ANOTHER_SIZE if differences(exact, paper) else ""
            printed = published.get((name, row, column), (f"{value:.6e}", ""))
            other, allowed = fast[row, column], tolerance(column, *printed) / 2
            numbers = exact["members"], value, other, other - value, allowed
            lines.append((name, row, column, shortcut, *numbers))
    frame = pd.DataFrame(lines, columns=COLUMNS)
    write_csv(f"{stem}.csv", frame)
    small = (frame["effect"].abs() < frame["allowed"]).sum()
    Record(
        name=stem.name,
        title=study.title,
        caption=study.caption,
        setting=None,
        notes=[f"The effect is under half the tolerance in {small} of {len(frame)} cells.", *notes],
        tables={stem.name: ""},
    ).save(f"{stem}.json")


def _cells(
    twin: Table, results: Results, config: Config
) -> tuple[dict[tuple[str, str], float], list[str]]:
    """Return one twin's cells, and the notes on its members that did not converge."""
    if isinstance(twin, EnsembleTable):
        with TemporaryDirectory() as folder:
            stem, members = Path(folder, "twin"), predictions_of(twin, results)
            write_ensemble_table(stem, twin, None, members, set_names(twin, config))
            tidy, record = (
                read_tidy(f"{stem}.csv").dropna(subset="mean"),
                Record.load(f"{stem}.json"),
            )
        means = {
            (row, column): mean for row, column, mean in tidy[["row", "column", "mean"]].values
        }
        return means, [note for note in record.notes if note.startswith("Not converged")]
    changes = {
        (curve.row, str(width)): results[cell_name(key, curve.depth, width)].arrays["change"].mean()
        for key, _, curve in twin.curves()
        for width in curve.widths
    }
    return changes, [
        describe(r.from_source(name)) for name, cell in results.items() for r in cell.remarks
    ]
