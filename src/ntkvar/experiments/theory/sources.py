"""A user's decomposition: a table of the terms on each set, and a figure of them at each point."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ntkvar.experiments.theory.run import Run
from ntkvar.experiments.theory.settings import Decomposition
from ntkvar.plot.style import literal, new_figure, save_figure, series_style
from ntkvar.report.tables import write_table
from ntkvar.results.frames import TIDY_COLUMNS, write_csv

TERMS = ("a", "c", "i", "cor", "res")
_LABELS = {
    "a": "V^a: initial function",
    "c": "V^c: kernel",
    "i": "V^i: their interaction",
    "cor": "V^cor: correction",
    "res": "V^res: remainder",
    "d": "sum: variant d",
    "gap": "plain minus d",
    "plain": "plain ensemble",
}
_TABLE_CAPTION = (
    "Means over each set's points. After ± stands the standard error due to the drawn kernels."
)
_FIGURE_CAPTION = "Each term over a set's points: median, quartiles, and 5th and 95th percentiles."
_TOO_NARROW = (
    "On {} the remainder exceeds half of V^c + V^i. The network is too narrow for these two to "
    "describe its kernel noise, although the sums still hold."
)


def write_decomposition(run: Run[Decomposition]) -> None:
    """Write the table, each point's terms, their figure and the record."""
    arrays = run.cells["all"].arrays
    shares = {term: np.atleast_2d(arrays[term]) for term in TERMS}
    shares["d"] = sum(shares.values(), start=np.zeros(1))
    shares |= {"gap": arrays["gap"], "plain": shares["d"] + arrays["gap"]}
    sets = list(dict.fromkeys(arrays["sets"].tolist()))
    cells = []
    for term, share in shares.items():
        for name in sets:
            by_draw = pd.Series(share[:, arrays["sets"] == name].mean(axis=1))
            cells.append((term, name, by_draw.mean(), by_draw.sem(), run.study.size))
    points = pd.DataFrame({"set": arrays["sets"], **{t: s.mean(axis=0) for t, s in shares.items()}})
    means = points.groupby("set", sort=False).mean()
    narrow = means.index[means["res"].abs() > (means["c"] + means["i"]).abs() / 2]
    record = run.record(
        notes=[_TOO_NARROW.format(", ".join(narrow))] if len(narrow) else [],
        tables={run.stem.name: _TABLE_CAPTION},
        figures={f"{run.stem.name}_points": _FIGURE_CAPTION},
        labels={term: label for term, label in _LABELS.items() if term not in sets},
    )
    write_table(run.stem, pd.DataFrame(cells, columns=list(TIDY_COLUMNS)), record)
    write_csv(f"{run.stem}_points.csv", points)
    save_figure(_figure(points), f"{run.stem}_points", stand_in=run.stand_in)
    record.save(f"{run.stem}.json")


def _figure(points: pd.DataFrame) -> Figure:
    figure, ((axes,),) = new_figure(row_inches=3)
    sets = points.groupby("set", sort=False)
    for index, (name, terms) in enumerate(sets):
        style = series_style(index) | {"linestyle": "none", "markersize": 5}
        at = np.arange(len(TERMS)) + 0.6 * ((index + 0.5) / len(sets) - 0.5)
        quantiles = np.quantile(terms[list(TERMS)], [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
        axes.vlines(at, quantiles[0], quantiles[4], color=style["color"], linewidth=0.7)
        axes.vlines(at, quantiles[1], quantiles[3], color=style["color"], linewidth=2.5)
        axes.plot(at, quantiles[2], label=literal(str(name)), markeredgecolor="white", **style)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set_xticks(range(len(TERMS)), [rf"$V^\mathrm{{{term}}}$" for term in TERMS])
    axes.set_ylabel("variance")
    axes.legend()
    return figure
