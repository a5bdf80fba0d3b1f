"""The effect of larger steps and of bfloat16 on each cell of the tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ntkvar.config.shortcuts import Shortcuts
from ntkvar.config.theory import KernelChange, cell_name
from ntkvar.data.measurements import load_measurements
from ntkvar.report.comparison import published_cells, tolerance
from ntkvar.report.frames import read_tidy, write_csv
from ntkvar.report.record import Record
from ntkvar.report.reductions import differences, shortcut_of
from ntkvar.storage import StrPath

COLUMNS = ["table", "row", "column", "shortcut", "members", "true", "fast", "effect", "allowed"]
# Such a line matches no row at the paper's size, and so vouches for none.
AT_ANOTHER_SIZE = " (at another size)"


def write_shortcuts(stem: Path, study: Shortcuts, tables: Mapping[str, Mapping[str, Any]]) -> None:
    """Write the table and its record.

    Each of `tables` has the `files` and the `rows` of its true and its fast twin, the rows of the
    `paper`, and the `settings` of a twin.
    """
    published = {(t, r, c): printed for t, r, c, *printed in published_cells().values}
    lines, notes = [], []
    for name, table in tables.items():
        (true, true_notes), (fast, fast_notes) = (
            _results(table["settings"], files) for files in table["files"]
        )
        for side, remarks in (("true steps", true_notes), ("shortcuts", fast_notes)):
            notes += [f"{name}, {side}: {remark}" for remark in remarks]
        for (row, column), value in true.items():
            exact, quick = (rows[row] for rows in table["rows"])
            paper = table["paper"].get(row, exact) | {"members": exact["members"]}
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


def _results(
    settings: Mapping[str, Any], files: Sequence[StrPath]
) -> tuple[dict[tuple[str, str], float], list[str]]:
    """Return one twin's cells, and the notes on its members that did not converge."""
    if settings["kind"] == "ensembles":
        tidy, record = read_tidy(files[0]).dropna(subset="mean"), Record.load(files[1])
        means = {
            (row, column): mean for row, column, mean in tidy[["row", "column", "mean"]].values
        }
        return means, [note for note in record.notes if note.startswith("Not converged")]
    cells = load_measurements(files)
    changes = {
        (curve.row, str(width)): cells[cell_name(key, curve.depth, width)].arrays["change"].mean()
        for key, _, curve in KernelChange.parse(settings).curves()
        for width in curve.widths
    }
    return changes, [f"{name}: {r}." for name, cell in cells.items() for r in cell.remarks]
