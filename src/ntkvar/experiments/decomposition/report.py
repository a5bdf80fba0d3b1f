"""A user's decomposition: its table, the shares with their intervals, and each point's shares."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import softmax

from ntkvar.experiments.decomposition.settings import UNSWEPT, Decomposition
from ntkvar.experiments.ensembles.settings import MemberSpec
from ntkvar.notes import Note
from ntkvar.plot.shares import are_numbers, sources
from ntkvar.plot.style import literal, new_figure, save_figure, series_style
from ntkvar.report.tables import write_table
from ntkvar.results.frames import write_csv
from ntkvar.results.record import Record
from ntkvar.results.store import Measurement
from ntkvar.runtime.finished import ExperimentResults
from ntkvar.variance.shares import PAPER_TERMS, SHARES, TOTALS, crossed_shares, slopes

Tables = dict[str, pd.DataFrame]
"""A table like that of `decompose_variance` for each data set."""

_LABELS = {
    "d": "their sum: variant d",
    "plain": "plain ensemble",
    "gap": "plain minus d",
    "a": "V^a: initial function, if wide",
    "c": "V^c: kernel, if wide",
    "i": "V^i: interaction, if wide",
    "cor": "V^cor: correction",
    "res": "V^res: remainder",
}
_CAPTIONS = {
    "table": "The variance of the {}, as a mean over each set's points ± its standard error.",
    "shares": "The mean shares, with 95% intervals.",
    "points": "Each share over a set's points: median, quartiles, and 5th and 95th percentiles.",
    "slopes": "The exponent of each share in the swept argument, with its standard error.",
}


def write(run: ExperimentResults[Decomposition]) -> None:
    """Write the files of `outputs`."""
    study, name = run.experiment, run.stem.name
    tables, notes, stand_in = _gather(study, run.results)
    shares = _summary(tables, study.kernels)
    is_soft = study.training.loss == "cross_entropy"
    record = Record(
        name=name,
        title=study.title,
        caption=study.caption,
        setting=None,
        stand_in=stand_in,
        notes=notes,
        tables={name: _CAPTIONS["table"].format("probabilities" if is_soft else "outputs")},
        figures={f"{name}_{figure}": _CAPTIONS[figure] for figure in ("shares", "points")},
    )
    if study.sweep:
        shown = shares[~shares["share"].isin(PAPER_TERMS)]
        rows = shown["model"] + ": " + shown["share"]
    else:
        shown, rows = shares, shares["share"]
        record.labels = {k: label for k, label in _LABELS.items() if k not in set(shares["set"])}
    write_table(run.stem, shown.assign(row=rows, column=shown["set"], std=shown["error"]), record)

    points = pd.concat(
        frame.assign(model=model, set=set_name).set_index(["model", "set"]).reset_index()
        for model, frames in tables.items()
        for set_name, frame in frames.items()
    )
    unused = [] if study.sweep else ["model"]
    write_csv(f"{run.stem}_shares.csv", shares.drop(columns=unused))
    write_csv(f"{run.stem}_points.csv", points.drop(columns=unused))
    save_figure(_shares_figure(study, tables), f"{run.stem}_shares", stand_in=stand_in)
    save_figure(_points_figure(study, tables), f"{run.stem}_points", stand_in=stand_in)
    if study.has_slopes:
        fitted = {key: slopes(frames) for key, frames in _by_set(study, tables).items()}
        write_csv(f"{run.stem}_slopes.csv", pd.concat(fitted, names=["set", "share"]).reset_index())
        record.tables[f"{name}_slopes"] = _CAPTIONS["slopes"]
    record.save(f"{run.stem}.json")


def _gather(
    study: Decomposition, results: Mapping[str, Measurement]
) -> tuple[dict[str, Tables], list[Note], bool]:
    """Return each model's tables, the notes, and whether the data are stand-ins."""
    tables, notes = {}, []
    for name, model in study.models().items():
        if study.regime:
            specs = list(study.members(name, model))
            units = [results[spec.name] for spec in specs]
            tables[name], own = _crossed_tables(study, specs, units), _convergence_notes(units)
        else:
            units = [results[name]]
            tables[name] = _closed_form_tables(units[0])
            own = [] if study.sweep else _expansion_notes(tables[name])
        own += [Note.of("no_shares")] * (not study.regime and SHARES[0] not in units[0].arrays)
        own += [note for unit in units for note in unit.remarks]
        notes += [note.from_source(name) if study.sweep else note for note in own]
    return tables, list(dict.fromkeys([*notes, *units[0].data_notes])), units[0].stand_in


def _crossed_tables(
    study: Decomposition, specs: Sequence[MemberSpec], units: Sequence[Measurement]
) -> Tables:
    size, tables = study.kernels, {}
    places = {(spec.index, spec.cell): place for place, spec in enumerate(specs)}
    cells = [places[k, (f, o)] for f, k, o in np.ndindex(size, size, study.orders)]
    plain = [places[kernel, None] for kernel in range(size)]
    for number, name in enumerate([study.data.train, *units[0].details["ood"]]):
        outputs = np.array([unit.arrays[str(number)] for unit in units], np.float64)
        if study.training.loss == "cross_entropy":
            outputs = softmax(outputs, axis=-1)
        crossed = outputs[cells].reshape(size, size, study.orders, *outputs.shape[1:])
        tables[name] = crossed_shares(crossed, outputs[plain])
    return tables


def _closed_form_tables(unit: Measurement) -> Tables:
    arrays = dict(unit.arrays)
    sets = arrays.pop("sets")
    # Units of version 0.1 hold the paper's terms alone, with a row for each draw.
    points = pd.DataFrame({name: np.atleast_2d(a).mean(axis=0) for name, a in arrays.items()})
    if "d" not in points:
        total = points[list(PAPER_TERMS)].sum(axis=1)
        points = points.assign(
            **dict.fromkeys(SHARES, np.nan), d=total, plain=total + points["gap"]
        )
    tables = {str(name): table for name, table in points.groupby(sets, sort=False)}
    for name, table in tables.items():
        table.attrs = unit.details.get(name, {})
    return tables


def _convergence_notes(units: Sequence[Measurement]) -> list[Note]:
    fits = [unit.details for unit in units]
    kinds = Counter(
        "underfit" if f.get("underfit") else "not_converged" for f in fits if not f["converged"]
    )
    notes = [Note.of(kind, count=count, total=len(fits)) for kind, count in kinds.items()]
    jitter = max(fit["jitter"] for fit in fits)
    return notes + ([Note.of("jitter", jitter=jitter)] if jitter else [])


def _expansion_notes(tables: Tables) -> list[Note]:
    means = {name: table.mean() for name, table in tables.items()}
    narrow = [name for name, m in means.items() if abs(m["res"]) > abs(m["c"] + m["i"]) / 2]
    return [Note.of("too_narrow", sets=narrow)] if narrow else []


def _summary(tables: Mapping[str, Tables], size: int) -> pd.DataFrame:
    """Return a line for each model, share and set."""
    lines = [
        (
            *(model, name, share, table[share].mean()),
            table.attrs.get("errors", {}).get(share, np.nan),
            *table.attrs.get("intervals", {}).get(share, (np.nan, np.nan)),
        )
        for model, frames in tables.items()
        for share, (name, table) in product(SHARES + TOTALS + PAPER_TERMS, frames.items())
        if share in table
    ]
    columns = ["model", "set", "share", "mean", "error", "low", "high"]
    return pd.DataFrame(lines, columns=columns).dropna(subset="mean").assign(n=size)


def _by_set(study: Decomposition, tables: Mapping[str, Tables]) -> dict[str, dict]:
    """Return, for each set, its table at each value of the sweep."""
    values, sets = study.swept_values(), next(iter(tables.values()))
    if not are_numbers(list(values.values())):
        values = {model: model for model in values}
    return {name: {values[model]: tables[model][name] for model in tables} for name in sets}


def _shares_figure(study: Decomposition, tables: Mapping[str, Tables]) -> Figure:
    if not study.sweep:
        figure, ((axes,),) = new_figure(row_inches=3)
        sources(tables[UNSWEPT], ax=axes)
        return figure
    panels = _by_set(study, tables)
    columns = min(2, len(panels))
    figure, grid = new_figure(-(-len(panels) // columns), columns, row_inches=3.6)
    for axes, (name, frames) in zip(grid.flat, panels.items(), strict=False):
        label = literal(*study.sweep) if are_numbers(list(frames)) else ""
        sources(frames, ax=axes).set(title=literal(name), xlabel=label)
    for axes in grid.flat[len(panels) :]:
        axes.set_axis_off()
    return figure


def _points_figure(study: Decomposition, tables: Mapping[str, Tables]) -> Figure:
    figure, grid = new_figure(len(tables), row_inches=1.8 if study.sweep else 3)
    for (axes,), (model, frames) in zip(grid, tables.items(), strict=True):
        # Shares span decades, and can be 0 or negative.
        if (top := max(table["d"].mean() for table in frames.values())) > 0:
            axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(top) - 3))
        for index, (name, table) in enumerate(frames.items()):
            style = series_style(index) | {"linestyle": "none", "markersize": 5}
            at = np.arange(len(SHARES)) + 0.6 * ((index + 0.5) / len(frames) - 0.5)
            quantiles = np.quantile(table[list(SHARES)], [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
            axes.vlines(at, quantiles[0], quantiles[4], color=style["color"], linewidth=0.7)
            axes.vlines(at, quantiles[1], quantiles[3], color=style["color"], linewidth=2.5)
            axes.plot(at, quantiles[2], label=literal(name), markeredgecolor="white", **style)
        axes.axhline(0, color="black", linewidth=0.5)
        axes.set_xticks(range(len(SHARES)), SHARES)
        axes.set(ylabel="variance", title=literal(model) if study.sweep else "")
    grid[0, 0].legend()
    return figure
