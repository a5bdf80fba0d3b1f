"""Which rows of a merged table can be compared, for its claims and its bold cells."""

from pathlib import Path

import pandas as pd

from ntkvar.experiments.ensembles.claims import group_rows
from ntkvar.experiments.ensembles.report import draw_figures, render_table, significant_cells
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.report.outputs import Merged, PartRun
from ntkvar.results.frames import read_tidy, write_csv
from ntkvar.storage import fingerprint


def merge_rows(merged: Merged) -> None:
    """Compare the rows that are alike, and render the table and its figures."""
    record, tidy = merged.record, read_tidy(f"{merged.stem}.csv")
    setups = pd.DataFrame(
        _setup(row, run, record.setting is None) for row, run in merged.runs.items()
    )
    evidence = Path(f"{merged.stem}_evidence.csv")
    if len({run.key for run in merged.runs.values()}) > 1 or not evidence.is_file():
        write_csv(evidence, tidy.merge(setups, on="row"))
    if not merged.is_copy:
        record.bold = _bold(merged, tidy, dict(zip(setups["row"], setups["setup"], strict=True)))
        known = ((row, run.experiment) for row, run in merged.runs.items())
        scores = {row: table.parts()[row]["score"] for row, table in known if table}
        draw_figures(merged, merged.titles, scores)
    render_table(merged, sorted({claim.number for claim in record.claims}))


def _bold(merged: Merged, tidy: pd.DataFrame, setup: dict[str, str]) -> list[tuple[str, str]]:
    """Test each regime's rows against its plain row, even if they ran without it."""
    bold = []
    for key, rows in group_rows(merged.runs).items():
        plain = rows.get("plain")
        table = plain and (merged.runs[plain].experiment or merged.experiment)
        if plain and isinstance(table, EnsembleTable):
            group = next(iter(table.regimes.values())).model_copy(update={"variants": list(rows)})
            alike = tidy["row"].isin([row for row in rows.values() if setup[row] == setup[plain]])
            bold += significant_cells(
                table.model_copy(update={"regimes": {key: group}}), tidy[alike]
            )
    return bold


def _setup(row: str, run: PartRun, is_own: bool) -> dict[str, object]:
    """Return what two rows must share to be compared. Another seed draws other images.

    The training of the paper's rows is held against the paper's. That of a user's own must agree.
    """
    settings = run.experiment.parts().get(row) if run.experiment else None
    if settings is None:  # all that is sure is that one regime of one run had one setup
        unknown = fingerprint(run.key, list(group_rows([row])))
        return {"row": row, "members": 0, "used": 0, "train": "", "setup": unknown[:8]}
    data = {k: v for k, v in settings["data"].items() if k not in ("ood", "eval_size")}
    shared = settings["model"], data, settings["score"], settings["members"], run.seed
    setup = fingerprint(*shared, *[settings["training"]] * is_own)[:8]
    size = {"members": settings["members"], "used": settings["members"]}
    return {"row": row, **size, "train": data["train"], "setup": setup}
