"""Writing all the outputs of one table of ensembles."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind_from_stats

from ntkvar.evaluation.measure import NO_SCORE, TEST, Key
from ntkvar.evaluation.metrics import METRICS
from ntkvar.evaluation.points import SCORES
from ntkvar.evaluation.sampling import mean_of_repeats
from ntkvar.experiments.ensembles.detection import detection_curves, detection_figure
from ntkvar.experiments.ensembles.evidence import judge_evidence, write_evidence
from ntkvar.experiments.ensembles.reliability import (
    RELIABILITY_CAPTION,
    SQUARED_ERROR_CAVEAT,
    reliability_curves,
    reliability_figure,
)
from ntkvar.experiments.ensembles.rows import Row, Values, gather_rows, predictions_of
from ntkvar.experiments.ensembles.scores import (
    SCORES_CAPTION,
    SUMMARY_LABELS,
    scores_figure,
    scores_frame,
    summarise,
)
from ntkvar.experiments.ensembles.settings import METRIC_COLUMNS, EnsembleTable
from ntkvar.plot.style import save_figure
from ntkvar.report.reductions import furthest, group_alike, reductions, setting_of, shortcut_of
from ntkvar.report.tables import write_table
from ntkvar.results.frames import TIDY_COLUMNS, write_csv
from ntkvar.results.measurements import describe_measurements
from ntkvar.results.predictions import Predictions
from ntkvar.results.record import Record
from ntkvar.results.store import index_file
from ntkvar.runtime.config import Config
from ntkvar.runtime.finished import ExperimentResults
from ntkvar.storage import write_json

_LABELS = {name: METRICS[name].label for name in METRIC_COLUMNS} | SUMMARY_LABELS
_DETECTION_CAPTION = (
    "Each row's score on the test set and on each out-of-distribution set, and the ROC curves "
    "(true against false positive rate) of telling them apart by it, in the row's first ensemble."
)


def write(run: ExperimentResults[EnsembleTable]) -> None:
    """Write a table's files, and the index by which `load_ensemble` finds its members."""
    table = run.experiment
    members = predictions_of(table, run.results)
    write_ensemble_table(run.stem, table, run.paper, members, set_names(table, run.config))
    index = {
        name: {"address": member["address"], **member["details"]["inputs"]}
        for file in run.files
        for name, member in describe_measurements(file).items()
    }
    write_json(index_file(run.config.store, run.request), index)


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
    reduced = {key: _reductions(table, paper, key, stem.name) for key in table.regimes}
    settings = {
        row: setting_of(rows[row].stand_in, reduced[key]) for row, (key, _) in table.rows().items()
    }
    caveat = _squared_error_caveat(table, rows)
    shown_summary = {f"{stem.name}_summary": summary.caption + caveat} if len(summary.tidy) else {}
    skipped = tidy.loc[tidy["n"] == 0, "column"].unique()
    record = Record(
        name=stem.name,
        title=table.title,
        caption=table.caption,
        setting=furthest(settings.values()) if paper else None,
        stand_in=any(row.stand_in for row in rows.values()),
        row_settings=settings if paper else {},
        notes=[
            *_reduction_notes(reduced),
            *_training_notes(table, rows),
            *_evaluation_notes(table),
            *(f"{names[name][0]} was left out." for name in skipped if name in names),
            *data_notes,
        ],
        tables={stem.name: "", **shown_summary},
        figures={
            f"{stem.name}_detection": _DETECTION_CAPTION,
            f"{stem.name}_scores": SCORES_CAPTION,
            f"{stem.name}_reliability": RELIABILITY_CAPTION + caveat,
        },
        labels=_LABELS | {name: label for name, (_, label) in names.items()},
        bold=significant_cells(table, tidy) + summary.bold,
        errors=_errors(cells),
        shortcuts=_shortcuts(table, paper, stem.name),
    )
    write_table(stem, tidy, record)
    write_csv(f"{stem}_summary.csv", summary.tidy)
    titles = {name: title for name, (title, _) in names.items()}
    _write_figures(stem, rows, titles, record.stand_in)
    on_equal_terms = _cells(table, {name: row.on_equal_terms for name, row in rows.items()})
    write_evidence(stem, table, on_equal_terms[list(TIDY_COLUMNS)])
    record.claims = judge_evidence(stem, record, table.claims)
    if record.stand_in:
        record.claims = [claim.unjudged() for claim in record.claims]
    record.save(f"{stem}.json")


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


def _write_figures(
    stem: Path, rows: Mapping[str, Row], titles: Mapping[str, str], stand_in: bool
) -> None:
    curves, scores = detection_curves(rows), scores_frame(rows)
    chosen = {name: row.score for name, row in rows.items()}
    bins = reliability_curves({name: row.test for name, row in rows.items()})
    for name, values, draw in (
        ("detection", curves, lambda: detection_figure(curves, titles, chosen)),
        ("scores", scores, lambda: scores_figure(scores, titles)),
        ("reliability", bins, lambda: reliability_figure(bins)),
    ):
        write_csv(f"{stem}_{name}.csv", values)
        save_figure(draw(), f"{stem}_{name}", stand_in=stand_in)


def _squared_error_caveat(table: EnsembleTable, rows: Mapping[str, Row]) -> str:
    keys = dict.fromkeys(
        key
        for row, (key, _) in table.rows().items()
        if "confidence" in rows[row].test and table.regimes[key].training.loss == "mse"
    )
    whose = "these members" if len(keys) == len(table.regimes) else f"the {', '.join(keys)} rows"
    return SQUARED_ERROR_CAVEAT.format(whose) if keys else ""


def _reductions(
    table: EnsembleTable, paper: EnsembleTable | None, key: str, name: str
) -> list[str]:
    if paper is None:
        return []
    if key not in paper.regimes:
        return ["the paper has no such rows"]
    return reductions(_settings(table, key), _settings(paper, key), name)


def _shortcuts(table: EnsembleTable, paper: EnsembleTable | None, name: str) -> dict[str, str]:
    return {
        row: text
        for row, (key, _) in table.rows().items()
        if paper
        and key in paper.regimes
        and (text := shortcut_of(_settings(table, key), _settings(paper, key), name))
    }


def _settings(table: EnsembleTable, key: str) -> dict[str, Any]:
    return table.regimes[key].model_dump()


def _reduction_notes(reduced: Mapping[str, list[str]]) -> list[str]:
    alike = group_alike(reduced.items())
    return [f"Reduced in the {', '.join(keys)} rows: {text}." for text, keys in alike.items()]


def _training_notes(table: EnsembleTable, rows: Mapping[str, Row]) -> list[str]:
    totals = Counter(spec.row for spec in table.units().values())
    capped = [f"{r.unconverged} of {totals[n]} in {n}" for n, r in rows.items() if r.unconverged]
    notes = [f"Not converged: {', '.join(capped)}."] if capped else []
    return notes + [
        f"{name}: a singular kernel took a jitter of up to {row.jitter:.1e}."
        for name, row in rows.items()
        if row.jitter
    ]


def _evaluation_notes(table: EnsembleTable) -> list[str]:
    sizes = dict.fromkeys(group.data.eval_size for group in table.regimes.values())
    notes = [f"Evaluated on {size:,} random points of each set." for size in sizes if size]
    scores = table.scores()
    for score in dict.fromkeys(scores.values()):
        if score != "variance":
            rows = [row for row in scores if scores[row] == score]
            whose = f"{', '.join(rows)}: " if len(rows) < len(scores) else ""
            notes.append(f"{whose}The AUROCs are those of the score {SCORES[score].label}.")
    return notes
