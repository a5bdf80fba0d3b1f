"""A table's rows under every score: all values, a summary that names the best, and a figure."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import norm

from ntkvar.evaluation.measure import NO_SCORE, TEST, Key
from ntkvar.evaluation.metrics import METRICS
from ntkvar.evaluation.points import SCORES
from ntkvar.evaluation.sampling import Sampled, mean_of, mean_of_repeats
from ntkvar.experiments.ensembles.rows import Row
from ntkvar.notes import Note
from ntkvar.plot.style import GUIDE_COLOUR, literal, new_figure, series_style
from ntkvar.results.frames import TIDY_COLUMNS

LEVEL = 0.95
SUMMARY_FIT = ("nll", "brier", "ece")
SUMMARY_LABELS = {f"auroc/{name}": score.label for name, score in SCORES.items()} | {
    f"fit/{name}": METRICS[name].label for name in SUMMARY_FIT
}
SCORES_CAPTION = (
    "The fit on the test set, and each score's AUROC on each out-of-distribution set, with "
    f"{LEVEL:.0%} intervals for the sampling of points and members."
)
_SUMMARY_CAPTION = (
    "Each score's AUROC, averaged over the out-of-distribution sets, and the fit of the mean "
    "probabilities. After ± stands the standard error due to points and members."
)
_LARGEST = {"accuracy": 100, "auroc": 1}
_ROW_INCHES, _MARGIN_INCHES, _PANELS_ACROSS = 0.36, 0.6, 6


@dataclass(frozen=True)
class Summary:
    """The scores side by side."""

    tidy: pd.DataFrame
    """`std` is the standard error."""
    caption: str
    conclusion: Note | None
    """Which row and score are the best."""
    bold: list[tuple[str, str]]


def scores_frame(rows: Mapping[str, Row]) -> pd.DataFrame:
    """Return `row,score,set,metric,mean,std,n,error`: over ensembles, with the standard error."""
    lines = []
    for name, row in rows.items():
        for key in row.ensembles[0]:
            repeats = [values[key] for values in row.ensembles if key in values]
            mean = mean_of_repeats(repeats)
            std = np.std([r.value for r in repeats], ddof=1) if len(repeats) > 1 else math.nan
            lines.append((name, *key, mean.value, std, len(repeats), mean.error))
    return pd.DataFrame(lines, columns=["row", *Key._fields, "mean", "std", "n", "error"])


def summarise(rows: Mapping[str, Row]) -> Summary:
    """Average each score over the sets that all rows have, and find what rivals the best."""
    first, *others = rows.values()
    sets = [name for name in first.ood if all(name in row.ood for row in others)]
    columns = {f"auroc/{s}": [Key(s, name, "auroc") for name in sets] for s in SCORES}
    columns |= {f"fit/{name}": [Key(NO_SCORE, TEST, name)] for name in SUMMARY_FIT}
    cells = {
        (name, column): mean_of_repeats([mean_of([e[key] for key in keys]) for e in row.ensembles])
        for name, row in rows.items()
        for column, keys in columns.items()
        if keys and all(keys[0] in ensemble for ensemble in row.ensembles)
    }
    lines = [(*at, c.value, c.error, len(rows[at[0]].ensembles)) for at, c in cells.items()]
    aurocs = {at: cell for at, cell in cells.items() if at[1].startswith("auroc/")}
    conclusion, bold = _rank(aurocs) if len(aurocs) > 1 else (None, [])
    tidy = pd.DataFrame(lines, columns=list(TIDY_COLUMNS))
    return Summary(tidy, _SUMMARY_CAPTION, conclusion, bold)


def _rank(aurocs: Mapping[tuple[str, str], Sampled]) -> tuple[Note, list[tuple[str, str]]]:
    """Return a note on the best, and the cells that may be the best (Gupta's selection)."""
    row, column = best = max(aurocs, key=lambda at: aurocs[at].value)
    highest = {"row": row, "score": SUMMARY_LABELS[column]}
    gaps = {at: aurocs[best] - cell for at, cell in aurocs.items()}
    if any(math.isnan(gap.error) for gap in gaps.values()):
        return Note.of("best_score", **highest), []
    # The best was picked from many, so the level is shared among its comparisons.
    allowed = norm.isf((1 - LEVEL) / (len(aurocs) - 1))
    rivals = [at for at, gap in gaps.items() if gap.value <= allowed * gap.error]
    lead = {"ahead_of": len(aurocs) - len(rivals), "others": len(aurocs) - 1, "level": LEVEL}
    return Note.of("best_score", **highest, **lead), rivals


def scores_figure(scores: pd.DataFrame, titles: Mapping[str, str]) -> Figure:
    """Draw `scores_frame`: a panel for the fit, and one for each set. `titles` names the sets."""
    rows = list(scores["row"].unique())
    fit = scores[scores["metric"].isin(["accuracy", "rmse"])].assign(score=NO_SCORE)
    aurocs = scores[scores["metric"] == "auroc"]
    panels = [("test set", fit)]
    panels += [
        (titles.get(str(s), str(s)), lines) for s, lines in aurocs.groupby("set", sort=False)
    ]
    across = min(len(panels), _PANELS_ACROSS)
    down = math.ceil(len(panels) / across)
    inches = _ROW_INCHES * len(rows) + _MARGIN_INCHES + 0.4 / down
    figure, grid = new_figure(down, across, row_inches=inches, sharey=True)
    handles = {}
    for axes, (title, panel) in zip(grid.flat, panels, strict=False):
        metric = panel["metric"].iloc[0]
        for score, lines in panel.groupby("score", sort=False):
            style, offset = {"color": GUIDE_COLOUR, "marker": "o"}, 0.0
            if score != NO_SCORE:
                index = list(SCORES).index(str(score))
                style, offset = series_style(index), 0.8 * ((index + 0.5) / len(SCORES) - 0.5)
            y = np.array([rows.index(row) for row in lines["row"]]) + offset
            x, half = lines["mean"], norm.isf((1 - LEVEL) / 2) * lines["error"]
            ends = np.clip([x - half, x + half], 0, _LARGEST.get(metric))
            axes.hlines(y, *ends, color=style["color"], linewidth=0.8)
            (handles[str(score)],) = axes.plot(x, y, **style | {"linestyle": "", "markersize": 2.8})
        axes.set(title=literal(title), xlabel=METRICS[metric].label)
        axes.locator_params("x", nbins=3)
        axes.grid(visible=False, axis="y")
        for band in range(0, len(rows), 2):
            axes.axhspan(band - 0.5, band + 0.5, color="#F3F3F3", linewidth=0, zorder=0)
    for unused in grid.flat[len(panels) :]:
        unused.remove()
    grid[0, 0].set_yticks(range(len(rows)), [literal(row) for row in rows])
    grid[0, 0].set_ylim(len(rows) - 0.5, -0.5)
    if labels := {name: SCORES[name].label for name in handles if name != NO_SCORE}:
        figure.legend(
            [handles[name] for name in labels],
            labels.values(),
            loc="outside lower center",
            ncols=len(labels),
            handlelength=1,
            columnspacing=1,
            markerscale=1.5,
        )
    return figure
