"""Our numbers beside the published ones, each with a verdict."""

import math
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path

import pandas as pd

from ntkvar.layout import PUBLISHED
from ntkvar.results.frames import read_csv, read_tidy
from ntkvar.results.record import Record

COLUMNS = [
    *("table", "row", "column", "published", "ours", "tolerance", "setting", "verdict"),
    *("sampling_error", "counted_as", "role"),
]
SHORTCUTS = "shortcuts"
SHORTCUT_KEYS = ("table", "row", "column", "shortcut")
AUROC_TOLERANCE = 0.01
ACCURACY_TOLERANCE = 1.0
RELATIVE_TOLERANCE = 0.15
TOLERANCE_RULE = (
    f"The tolerance is the larger of two published standard deviations and: {AUROC_TOLERANCE} for "
    f"an AUROC, {ACCURACY_TOLERANCE:g} point for an accuracy, {RELATIVE_TOLERANCE:.0%} or the "
    "printed rounding for a variance or a kernel change."
)
# The only cells that may guide a setting which the paper omits. All others test those choices.
CALIBRATION_ROWS = {
    "table3": ("L2", "L3"),
    "table4": ("lin", "lin-c", "lin-a", "lin-i"),
    "table5": ("lin", "lin-c", "lin-a"),
    "table6": ("lin", "lin-c", "lin-a"),
    "table8": ("sgd",),
}
_CALIBRATION_COLUMNS = {"table4": ("variance", "accuracy", "cifar100", "isun")}
# Copying the published value of the calibration cell beside it would pass each of these.
WEAK_TESTS = {"table6": "nearly repeat its calibration cells, so they test little"}
ROLES = ("test", "calibration")
# How a cell is counted, with the words for it. Those in COUNTING say whether the paper reproduces.
COUNTED_AS = {
    "paper": "at the paper's settings",
    "full size": "at full size",
    "reduced": "reduced",
    "not run": "not run",
}
COUNTING = ("paper", "full size")


def published_cells() -> pd.DataFrame:
    """Return the paper's `table,row,column,mean,std`, the numbers as it prints them."""
    return read_csv(PUBLISHED, ("table", "row", "column", "mean", "std"))


def kind_of(column: str) -> str:
    """Return what a published column holds: `accuracy`, a `magnitude`, or an `auroc`."""
    if column in ("variance", "rmse") or column.isdigit():  # a width heads a kernel change
        return "magnitude"
    return "accuracy" if column == "accuracy" else "auroc"


def tolerance(column: str, mean: str, std: str) -> float:
    """Return how far a result may lie from a printed `mean ± std`."""
    if kind_of(column) == "accuracy":
        floor = ACCURACY_TOLERANCE
    elif kind_of(column) == "magnitude":
        rounding = 0.5 * 10.0 ** int(Decimal(mean).as_tuple().exponent)
        floor = max(RELATIVE_TOLERANCE * abs(float(mean)), rounding)
    else:
        floor = AUROC_TOLERANCE
    return max(floor, 2 * float(std or 0))


def is_within(ours: float, theirs: float, allowed: float) -> bool:
    """Compare as printed: 0.940 is within 0.01 of 0.930, whatever binary fractions make of it."""
    return abs(ours - theirs) <= allowed * (1 + 1e-9)


def role_of(table: str, row: str, column: str) -> str:
    """Return whether a published cell is one of `calibration`, or a `test`."""
    guides = row in CALIBRATION_ROWS.get(table, ())
    return ROLES[guides and column in _CALIBRATION_COLUMNS.get(table, (column,))]


def harmless_shortcuts(folder: Path) -> set[tuple[str, ...]]:
    """Return the `SHORTCUT_KEYS` whose effect was measured to be under half the tolerance."""
    path = folder / f"{SHORTCUTS}.csv"
    if not path.is_file():
        return set()
    lines = read_csv(path, (*SHORTCUT_KEYS, "effect", "allowed"))
    effect, allowed = (pd.to_numeric(lines[c], errors="coerce") for c in ("effect", "allowed"))
    keys, small = lines[list(SHORTCUT_KEYS)], effect.abs() < allowed
    return set(map(tuple, keys[small].values)) - set(map(tuple, keys[~small].values))


def full_size_rows(folder: Path, record: Record) -> set[str]:
    """Return the rows that took shortcuts, where these were harmless in every cell that ran."""
    harmless = {keys for keys in harmless_shortcuts(folder) if keys[0] == record.name}
    if not harmless:
        return set()
    ran = read_tidy(folder / f"{record.name}.csv").dropna(subset="mean").groupby("row")["column"]
    return {
        str(row)
        for row, columns in ran
        if all((record.name, row, c, record.shortcuts.get(str(row))) in harmless for c in columns)
    }


def compare(folder: Path, records: Mapping[str, Record]) -> pd.DataFrame:
    """Return a line for each published number, from the tables in `folder` that have a record."""
    published, harmless = published_cells(), harmless_shortcuts(folder)
    means = {
        (name, row, column): mean
        for name in records.keys() & set(published["table"])
        for row, column, mean in read_tidy(folder / f"{name}.csv")[["row", "column", "mean"]].values
    }
    lines = []
    for table, row, column, mean, std in published.itertuples(index=False):
        ours, allowed = means.get((table, row, column), math.nan), tolerance(column, mean, std)
        setting, verdict, error, size = "", "not run", math.nan, "not run"
        if not math.isnan(ours):
            record = records[table]
            setting = record.setting_of(row) or ""
            if setting != "stand-in":
                verdict = "within" if is_within(ours, float(mean), allowed) else "outside"
                error = record.errors.get(row, {}).get(column, math.nan)
                measured = (table, row, column, record.shortcuts.get(row)) in harmless
                size = "paper" if setting == "paper" else "full size" if measured else "reduced"
        judged = setting, verdict, error, size, role_of(table, row, column)
        lines.append((table, row, column, mean, ours, allowed, *judged))
    return pd.DataFrame(lines, columns=COLUMNS)


def tally(cells: pd.DataFrame, *counted_as: str) -> tuple[int, int]:
    """Return how many of the cells so counted are within tolerance, and how many there are."""
    verdicts = cells.loc[cells["counted_as"].isin(counted_as), "verdict"]
    return int((verdicts == "within").sum()), len(verdicts)


def count_table(comparison: pd.DataFrame) -> list[tuple[str, list[str]]]:
    """Return, for each table and role, `within of all` for each size, and the cells not run.

    There is no total: one table's cells are not independent, and some test far less than others.
    """

    def counts(cells: pd.DataFrame) -> list[str]:
        *ran, (_, not_run) = (tally(cells, size) for size in COUNTED_AS)
        return [
            *(f"{within} of {count}" if count else "–" for within, count in ran),
            f"{not_run or '–'}",
        ]

    return [
        (
            title_of(str(name)),
            [text for role in ROLES for text in counts(cells[cells["role"] == role])],
        )
        for name, cells in comparison.groupby("table")
    ]


def title_of(name: str) -> str:
    """Return `Table 6` for `table6`, and `Figure 4` for `figure4`."""
    return f"{name[:-1].title()} {name[-1]}"
