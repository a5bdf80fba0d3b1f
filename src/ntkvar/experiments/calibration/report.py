"""Writing the calibration's ranking, and its best candidate beside the paper."""

from itertools import combinations
from typing import Any

import pandas as pd

from ntkvar.experiments.calibration.ranking import (
    CANDIDATE,
    CELL,
    GROUPS,
    MEASURE,
    NETWORK,
    beside_paper,
    measured_cells,
    parts_in,
    rank,
)
from ntkvar.experiments.calibration.settings import Calibration
from ntkvar.notes import Note
from ntkvar.report.comparison import is_within
from ntkvar.results.frames import write_csv
from ntkvar.results.record import Record
from ntkvar.runtime.finished import ExperimentResults

_CAPTIONS = {
    "": f"Each network at its best stopping loss and ensemble size, finalists first. {MEASURE}",
    "_best": "The best candidate beside the paper: the mean and standard deviation over its seeds.",
    "_seeds": "Table 6's lin cells that one seed of the best candidate has within tolerance of "
    "another. No reproduction can expect to agree better than this.",
}


def write(run: ExperimentResults[Calibration]) -> None:
    """Write the files of `outputs`."""
    stem, study, parts = run.stem, run.experiment, parts_in(run.results)
    cells = measured_cells(parts)
    ranking = rank(cells)
    best = beside_paper(cells).merge(ranking.head(1)[CANDIDATE])
    summary = best.groupby([*CELL, "published", "tolerance"], sort=False)["value"]
    tables = {
        "": ranking.drop_duplicates(NETWORK),
        "_best": summary.agg(ours="mean", deviation="std", seeds="count").reset_index(),
        "_seeds": agreement_of_seeds(best[best["table"] == "table6"]),
        "_ranking": ranking,
        "_cells": cells,
    }
    for suffix, table in tables.items():
        write_csv(f"{stem}{suffix}.csv", table)
    aurocs = best[best["group"] == GROUPS[0]]
    errors = ((aurocs["value"] - aurocs["published"]) ** 2).groupby(aurocs["seed"]).mean()
    Record(
        name=stem.name,
        title=study.title,
        caption=study.caption,
        setting=None,
        stand_in=any(part["stand_in"] for part in parts),
        notes=[
            Note.of("calibration_error", error=errors.mean() ** 0.5, by_seed=list(errors**0.5)),
            *(note.from_source(_name(part)) for part in parts for note in part["remarks"]),
            *dict.fromkeys(note for part in parts for note in part["notes"]),
        ],
        tables={stem.name + suffix: caption for suffix, caption in _CAPTIONS.items()},
    ).save(f"{stem}.json")


def agreement_of_seeds(lines: pd.DataFrame) -> pd.DataFrame:
    """Count, for each pair of seeds, the cells that lie within tolerance of each other."""
    values = lines.pivot(index=[*CELL, "tolerance"], columns="seed", values="value")
    allowed = values.index.get_level_values("tolerance")
    counts = [
        (one, other, sum(map(is_within, values[one], values[other], allowed)), len(values))
        for one, other in combinations(values.columns, 2)
    ]
    return pd.DataFrame(counts, columns=["seed", "other seed", "within", "cells"])


def _name(part: dict[str, Any]) -> str:
    network = ", ".join(f"{key} {value}" for key, value in part["network"].items())
    return f"{part['table']}, {network}, seed {part['seed']}"
