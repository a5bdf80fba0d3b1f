"""How far each candidate lies from the paper, by one measure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ntkvar.errors import NumericalError
from ntkvar.report.comparison import published_cells, tolerance
from ntkvar.results.store import Measurement

NETWORK = ["activation", "sharpness", "bias_std"]
CANDIDATE = [*NETWORK, "stop_loss", "members"]
CELL = ["table", "row", "column"]
GROUPS = ["Table 6 AUROC", "Table 6 accuracy", "Table 4 V", "Table 3"]
MEASURE = (
    "Each cell's error is that of its mean over seeds, in units of its tolerance. A group's is the "
    "root mean square of its cells', and the distance is that of the four groups'."
)


def parts_in(results: Mapping[str, Measurement]) -> list[dict[str, Any]]:
    """Return what `measure_candidate` found, with the notes on its data."""
    return [
        r.details | {"notes": r.data_notes, "remarks": r.remarks, "stand_in": r.stand_in}
        for r in results.values()
    ]


def measured_cells(parts: list[dict[str, Any]]) -> pd.DataFrame:
    """Return a line for each network, stopping loss, ensemble size, seed and cell."""
    names = ("stop_loss", "members", "row", "column", "value")
    lines = [
        part["network"]
        | {key: part[key] for key in ("seed", "table")}
        | dict(zip(names, line, strict=True))
        for part in parts
        for line in part["lines"]
    ]
    return pd.DataFrame(lines, columns=[*CANDIDATE, "seed", *CELL, "value"])


def beside_paper(cells: pd.DataFrame) -> pd.DataFrame:
    """Give each candidate its lines of every table, with `published`, `tolerance` and `group`."""
    paper = published_cells()
    allowed = [tolerance(*cell) for cell in paper[["column", "mean", "std"]].values]
    paper = paper[CELL].assign(published=paper["mean"].astype(float), tolerance=allowed)
    # Only Table 6's ensemble size is open; the other tables serve each of its values.
    is_sized = cells["table"] == "table6"
    sizes = cells.loc[is_sized, ["members"]].drop_duplicates()
    others = cells[~is_sized].drop(columns="members").merge(sizes, how="cross")
    lines = pd.concat([cells[is_sized], others]).merge(paper, on=CELL)
    tests = [lines["table"] == "table3", lines["table"] == "table4", lines["column"] == "accuracy"]
    return lines.assign(group=np.select(tests, GROUPS[:0:-1], GROUPS[0]))


def rank(cells: pd.DataFrame) -> pd.DataFrame:
    """Return the candidates in order: those with the most seeds first, and then by `MEASURE`."""
    lines = beside_paper(cells)
    errors = lines.assign(error=(lines["value"] - lines["published"]) / lines["tolerance"])
    squares = errors.groupby([*CANDIDATE, "group", *CELL])["error"].mean() ** 2
    groups = squares.groupby([*CANDIDATE, "group"]).mean().unstack().reindex(columns=GROUPS)
    ranking = groups.pow(0.5).assign(distance=groups.mean(axis=1, skipna=False) ** 0.5)
    ranking.insert(0, "seeds", lines.groupby(CANDIDATE)["seed"].nunique())
    ranking = ranking.dropna().reset_index()
    if ranking.empty:
        raise NumericalError("No candidate could be trained on all three tables.")
    ranking = ranking.sort_values(["seeds", "distance"], ascending=[False, True], kind="stable")
    ranking.insert(0, "rank", range(1, len(ranking) + 1))
    return ranking


def finalists(cells: pd.DataFrame, count: int) -> list[dict[str, Any]]:
    """Return the model settings of the best networks."""
    best = rank(cells)[NETWORK].drop_duplicates().head(count)
    return [dict(zip(NETWORK, values, strict=True)) for values in best.values.tolist()]
