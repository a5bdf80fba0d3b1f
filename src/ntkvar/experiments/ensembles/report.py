"""Writing all the outputs of one table of ensembles, from one run or from merged rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind_from_stats

from ntkvar.evaluation.measure import NO_SCORE, TEST, Key
from ntkvar.evaluation.metrics import METRICS
from ntkvar.evaluation.points import SCORES
from ntkvar.evaluation.sampling import mean_of_repeats
from ntkvar.experiments.ensembles.claims import group_rows, judge_rows, write_evidence
from ntkvar.experiments.ensembles.figures import (
    RELIABILITY_CAPTION,
    detection_curves,
    detection_figure,
    reliability_curves,
    reliability_figure,
)
from ntkvar.experiments.ensembles.rows import Predictions, Row, Values, gather_rows, predictions_of
from ntkvar.experiments.ensembles.scores import (
    SCORES_CAPTION,
    SUMMARY_LABELS,
    scores_figure,
    scores_frame,
    summarise,
)
from ntkvar.experiments.ensembles.settings import METRIC_COLUMNS, EnsembleTable
from ntkvar.notes import Note
from ntkvar.plot.style import save_figure
from ntkvar.report.outputs import Merged, Outputs, PartRun
from ntkvar.report.reductions import label_run
from ntkvar.results.frames import TIDY_COLUMNS, read_tidy, write_csv
from ntkvar.results.record import Record
from ntkvar.runtime.config import Config
from ntkvar.runtime.finished import ExperimentResults
from ntkvar.storage import fingerprint

_LABELS = {name: METRICS[name].label for name in METRIC_COLUMNS} | SUMMARY_LABELS
_DETECTION_CAPTION = (
    "Each row's score on the test set and on each out-of-distribution set, and the ROC curves "
    "(true against false positive rate) of telling them apart by it, in the row's first ensemble."
)


def write(run: ExperimentResults[EnsembleTable]) -> None:
    """Write a table's files."""
    table = run.experiment
    members = predictions_of(table, run.results)
    write_ensemble_table(run.stem, table, run.paper, members, set_names(table, run.config))


def set_names(table: EnsembleTable, config: Config) -> dict[str, tuple[str, str]]:
    """Return the title and the column label of each data set in a table."""
    sources = {name: config.datasets[name] for name, _ in table.datasets()}
    return {n: (s.title or n, s.label or s.title or n) for n, s in sources.items()}


def write_ensemble_table(
    stem: Path,
    table: EnsembleTable,
    paper: EnsembleTable | None,
    members: Iterable[Predictions],
    names: Mapping[str, tuple[str, str]],
) -> None:
    """Write the files of `table.outputs`. `names` holds each data set's title and short label."""
    rows, data_notes = gather_rows(table, members)
    cells = _cells(table, {name: row.ensembles for name, row in rows.items()})
    tidy, summary = cells[list(TIDY_COLUMNS)], summarise(rows)
    shown_summary = {f"{stem.name}_summary": summary.caption} if len(summary.tidy) else {}
    skipped = tidy.loc[(tidy["n"] == 0) & tidy["column"].isin(names), ["row", "column"]].values
    record = Record(
        name=stem.name,
        title=table.title,
        caption=table.caption,
        setting=None,
        notes=[
            *_row_notes(table, rows),
            *(Note.of("left_out", dataset=names[name][0]).on(row) for row, name in skipped),
            *data_notes,
        ],
        tables={stem.name: "", **shown_summary},
        conclusions={f"{stem.name}_summary": summary.conclusion} if summary.conclusion else {},
        figures={
            f"{stem.name}_detection": _DETECTION_CAPTION,
            f"{stem.name}_scores": SCORES_CAPTION,
            f"{stem.name}_reliability": RELIABILITY_CAPTION,
        },
        labels=_LABELS | {name: label for name, (_, label) in names.items()},
        bold=significant_cells(table, tidy) + summary.bold,
        errors=_errors(cells),
    )
    label_run(record, table, paper, [name for name, row in rows.items() if row.stand_in])
    for suffix, frame in {
        "": tidy,
        "_summary": summary.tidy,
        "_detection": detection_curves(rows),
        "_scores": scores_frame(rows),
        "_reliability": reliability_curves({name: row.test for name, row in rows.items()}),
    }.items():
        write_csv(f"{stem}{suffix}.csv", frame)
    at_equal_size = _cells(table, {name: row.at_equal_size for name, row in rows.items()})
    write_evidence(stem, table, at_equal_size[list(TIDY_COLUMNS)])
    outputs = Outputs(stem, record)
    draw_figures(outputs, {name: title for name, (title, _) in names.items()}, table.scores())
    render_table(outputs, table.claims)
    record.save(f"{stem}.json")


def render_table(outputs: Outputs, claims: Iterable[int]) -> None:
    """Judge the claims of these numbers, and write the table as Markdown and LaTeX."""
    outputs.record.claims = judge_rows(outputs.stem, outputs.record, list(claims))
    outputs.write_table()


def draw_figures(outputs: Outputs, titles: Mapping[str, str], scores: Mapping[str, str]) -> None:
    """Draw the record's figures. `titles` names the data sets, and `scores` has each row's."""
    record = outputs.record
    for suffix, draw in {
        "_detection": lambda values: detection_figure(values, titles, scores),
        "_scores": lambda values: scores_figure(values, titles),
        "_reliability": reliability_figure,
    }.items():
        if (name := record.name + suffix) in record.figures:
            figure = draw(outputs.values(suffix))
            save_figure(figure, outputs.stem.with_name(name), stand_in=record.has_stand_ins)


def mean_cells(table: EnsembleTable, rows: Mapping[str, Row]) -> dict[tuple[str, str], float]:
    """Return the value of each cell that ran, by row and column."""
    cells = _cells(table, {name: row.ensembles for name, row in rows.items()}).dropna(subset="mean")
    return {(row, column): mean for row, column, mean in cells[["row", "column", "mean"]].values}


def convergence_notes(table: EnsembleTable, rows: Mapping[str, Row]) -> Iterator[Note]:
    """Yield a note on each row with members that did not converge."""
    totals = Counter(spec.row for spec in table.units().values())
    for name, row in rows.items():
        if row.unconverged:
            yield Note.of("not_converged", count=row.unconverged, total=totals[name]).on(name)
        if row.underfit:
            yield Note.of("underfit", count=row.underfit, total=totals[name]).on(name)


def significant_cells(table: EnsembleTable, tidy: pd.DataFrame) -> list[tuple[str, str]]:
    """Return the accuracies and AUROCs that beat those of their regime's plain row."""
    if table.bold_below_p is None:
        return []
    rows = table.rows()
    plain = {key: row for row, (key, variant) in rows.items() if variant == "plain"}
    cells = {(r, c): (mean, std, n) for r, c, mean, std, n in tidy.dropna().itertuples(index=False)}
    bold = []
    for (row, column), values in cells.items():
        baseline = cells.get((plain.get(rows[row][0]), column))
        if baseline and baseline is not values and column not in ("variance", "rmse"):
            with np.errstate(divide="ignore", invalid="ignore"):
                test = ttest_ind_from_stats(
                    *values, *baseline, equal_var=False, alternative="greater"
                )
            if test.pvalue < table.bold_below_p:
                bold.append((row, column))
    return bold


def _cells(table: EnsembleTable, rows: Mapping[str, list[Values]]) -> pd.DataFrame:
    """Return the tidy table, and each cell's sampling `error`."""
    cells = []
    shown = METRIC_COLUMNS if table.show_variance else METRIC_COLUMNS[1:]
    for name, (group, _) in table.rows().items():
        ensembles = rows[name]
        keys = {c: key for c in shown if (key := Key(NO_SCORE, TEST, c)) in ensembles[0]}
        keys |= {
            c: Key(table.regimes[group].score, c, "auroc") for c in table.regimes[group].data.ood
        }
        for column, key in keys.items():
            repeats = [values[key] for values in ensembles if key in values]
            runs = pd.Series([repeat.value for repeat in repeats], dtype=float)
            error = mean_of_repeats(repeats).error if repeats else np.nan
            cells.append((name, column, runs.mean(), runs.std(), len(runs), error))
    return pd.DataFrame(cells, columns=[*TIDY_COLUMNS, "error"])


def _errors(cells: pd.DataFrame) -> dict[str, dict[str, float]]:
    errors: dict[str, dict[str, float]] = {}
    for row, column, error in cells[["row", "column", "error"]].dropna().itertuples(index=False):
        errors.setdefault(row, {})[column] = float(f"{error:.3g}")
    return errors


def _row_notes(table: EnsembleTable, rows: Mapping[str, Row]) -> Iterator[Note]:
    yield from convergence_notes(table, rows)
    for name, (key, _) in table.rows().items():
        group = table.regimes[key]
        if rows[name].jitter:
            yield Note.of("jitter", jitter=rows[name].jitter).on(name)
        if group.data.eval_size:
            yield Note.of("evaluation_size", size=group.data.eval_size).on(name)
        if group.score != "variance":
            yield Note.of("score", score=SCORES[group.score].label).on(name)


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
