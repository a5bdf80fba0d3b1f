"""How two runs differ: in their bytes, in every number of their CSV files, and in their claims."""

import filecmp
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

from ntkvar.errors import DataError
from ntkvar.report.comparison import (
    ACCURACY_TOLERANCE,
    AUROC_TOLERANCE,
    RELATIVE_TOLERANCE,
    is_within,
)
from ntkvar.results.folder import files_of, is_provenance, load_records
from ntkvar.results.frames import is_tidy, read_csv, read_tidy
from ntkvar.results.record import Record

# Columns that say which line this is, though they may hold numbers.
_KEY_COLUMNS = (
    *("row", "column", "set", "panel", "subject", "part", "claim", "depth", "x1", "x2"),
    *("d", "m", "size", "residuals", "networks trained", "seed", "other seed"),
    *("sharpness", "bias_std", "stop_loss"),
)
# Columns that say how much was run, or that put the numbers into words.
_IGNORED_COLUMNS = (
    *("used", "points", "seeds", "train", "setup"),
    *("rank", "caveat", "verdict", "tolerance"),
)
_SPREADS = ("std", "error", "standard error", "deviation", "allowed")


Cells = Literal["metrics", "magnitudes"]
"""What the cells of a tidy table are: an ensemble's metrics, or variances and kernel changes."""


@dataclass(frozen=True)
class Tolerance:
    """The difference that is allowed: the larger of a fixed one, and a share of the values."""

    absolute: float
    relative: float = 0.0

    def allowed(self, one: float, other: float) -> float:
        """Return how far apart these two values may lie."""
        return max(self.absolute, self.relative * max(abs(one), abs(other)))


AREA = Tolerance(AUROC_TOLERANCE)
PERCENT = Tolerance(ACCURACY_TOLERANCE)
# A coverage or a point of a curve counts few cases, and rounding can tip some of them.
SHARE = Tolerance(0.05)
EXPONENT = Tolerance(0.05)
"""A slope on logarithmic axes, or a logarithm to the base 10."""
MAGNITUDE = Tolerance(1e-12, RELATIVE_TOLERANCE)
RESIDUAL = Tolerance(1e-6, RELATIVE_TOLERANCE)
"""The relative error of a method, which for an exact one is all rounding."""

_METRICS = {
    **dict.fromkeys(("auroc", "aupr", "ece"), AREA),
    **dict.fromkeys(("variance", "rmse", "nll", "brier"), MAGNITUDE),
    **{"accuracy": PERCENT, "fpr95": SHARE},
}
_COLUMNS = {
    **dict.fromkeys(("slope", "drift", "drift_low", "drift_high"), EXPONENT),
    **dict.fromkeys(("relative error", "relative difference"), RESIDUAL),
    "coverage": SHARE,
}
_SLOPE_CLAIMS = ("1", "2", "3")


def tolerance_of(suffix: str, column: str, line: Mapping[str, str], cells: Cells) -> Tolerance:
    """Return how far two runs may differ in `column`, on one line of `<name><suffix>.csv`."""
    if column in _COLUMNS:
        return _COLUMNS[column]
    if suffix == "_slopes" or line.get("claim") in _SLOPE_CLAIMS:
        return EXPONENT
    if suffix == "_detection":
        return EXPONENT if column == "x" else SHARE
    if suffix == "_reliability":
        return SHARE if line["metric"] == "accuracy" else MAGNITUDE
    if suffix == "_shapes":
        return MAGNITUDE if column.startswith("width") else SHARE
    if line.get("quantity", "").startswith("share"):
        return SHARE
    if "metric" in line:
        return _METRICS.get(line["metric"], MAGNITUDE)
    if "column" in line and cells == "metrics" and not line["column"].isdigit():
        # A column is a metric, `fit/<metric>`, or else the AUROC of a set or of `auroc/<score>`.
        return _METRICS.get(line["column"].removeprefix("fit/"), AREA)
    return MAGNITUDE


@dataclass(frozen=True)
class Agreement:
    """How the numbers that two runs share in one file agree."""

    agreeing: int
    shared: int


@dataclass(frozen=True)
class Differences:
    """The result of comparing two output folders."""

    identical: list[str]
    changed: list[str]
    """Files whose bytes differ, or that only one folder has."""
    disagreements: list[tuple[str, str]]
    """What rounding on another machine does not explain: the file or subject, and a line on it."""
    cells: dict[str, Agreement] = field(default_factory=dict)
    """For each table that both have, its means."""
    numbers: dict[str, Agreement] = field(default_factory=dict)
    """For each CSV file that both have, all of its numbers."""


def compare_runs(one: Path, other: Path) -> Differences:
    """Compare everything but the provenance."""
    folders = one, other
    records = load_records(one), load_records(other)
    if not any(records):
        raise DataError(f"Neither {one} nor {other} holds a table or a figure.")
    files = (path for folder in folders for path in folder.glob("[!.]*.*"))
    names = sorted({path.name for path in files if not is_provenance(path)})
    identical = filecmp.cmpfiles(one, other, names, shallow=False)[0]
    found = Differences(identical, [name for name in names if name not in identical], [])
    for name in {**records[0], **records[1]}:
        if not (name in records[0] and name in records[1]):
            found.disagreements.append((name, f"{name}: only in {folders[name in records[1]]}"))
            continue
        claims = _claims(records[0][name], records[1][name])
        found.disagreements.extend(("claims", line) for line in claims)
        held = [{p.name for p in files_of(f, name) if p.suffix == ".csv"} for f in folders]
        for file in sorted(held[0] | held[1]):
            if file in held[0] & held[1]:
                _compare_file(one / file, other / file, records[0][name], found)
            else:
                found.disagreements.append((file, f"{file}: only in {folders[file in held[1]]}"))
    return found


def _claims(one: Record, other: Record) -> Iterator[str]:
    theirs = {(c.number, c.subject, c.criterion): c.verdict for c in other.claims}
    for claim in one.claims:
        verdict = theirs.get((claim.number, claim.subject, claim.criterion))
        if {claim.verdict, verdict} == {"holds", "fails"}:
            yield f"claim {claim.number} ({claim.subject}): {claim.verdict} against {verdict}"


def _compare_file(one: Path, other: Path, record: Record, found: Differences) -> None:
    """Add to `found` what two files of the same name say of each other."""
    if is_table := is_tidy(one):
        read_tidy(one), read_tidy(other)  # for their checks
    frames = read_csv(one), read_csv(other)
    if list(frames[0]) != list(frames[1]):
        found.disagreements.append((one.name, f"{one.stem}: its columns differ"))
        return
    # A spread widens what its value is allowed, and from a few repeats is too rough to compare.
    keys, measures = _split_columns(pd.concat(frames))
    ours, theirs = (_lines(frame, keys) for frame in frames)
    suffix = one.stem.removeprefix(record.name)
    kind: Cells = "magnitudes" if f"{record.name}_points" in record.figures else "metrics"
    verdicts: dict[str, list[bool]] = {column: [] for column in measures}
    for key in ours | theirs:
        pair = ours.get(key, {}), theirs.get(key, {})
        where = " ".join(filter(None, [one.stem, *key[:-1], f"#{key[-1] + 1}" * bool(key[-1])]))
        spread = 2 * max(_number(line, column, 0.0) for line in pair for column in _SPREADS)
        # A single draw has no interval, which a folder may also give as one of no width.
        no_interval = all(line.get("low") == line.get("high") for line in pair)
        for column in (c for c in measures if not (no_interval and c in ("low", "high"))):
            first, second = (_number(line, column, math.nan) for line in pair)
            place = where if column == "mean" else f"{where} {column}"
            if math.isnan(first) != math.isnan(second):
                holder = other if math.isnan(first) else one
                found.disagreements.append((one.name, f"{place}: ran only in {holder.parent}"))
            elif not math.isnan(first + second):
                tolerance = tolerance_of(suffix, column, pair[0], kind)
                noise = max(spread, _half_interval(*pair, column))
                allowed = max(tolerance.allowed(first, second), noise)
                verdicts[column].append(is_within(first, second, allowed))
                if not verdicts[column][-1]:
                    gap = f"{first:g} against {second:g} (± {allowed:.3g})"
                    found.disagreements.append((one.name, f"{place}: {gap}"))
    every = [verdict for column in verdicts.values() for verdict in column]
    found.numbers[one.name] = Agreement(sum(every), len(every))
    if is_table and not suffix:
        found.cells[record.title] = Agreement(sum(verdicts["mean"]), len(verdicts["mean"]))


def _split_columns(frame: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Return the columns that name a line, and those that measure something."""
    places, ignored = set(_KEY_COLUMNS), {*_IGNORED_COLUMNS, *_SPREADS}
    # `n` counts repeats or training points, `members` may name a candidate of the calibration,
    # and `width` is a network's or an interval's.
    (ignored if "mean" in frame else places).add("n")
    (places if "stop_loss" in frame else ignored).add("members")
    places |= {"width"} if "depth" in frame else set()
    columns = [str(column) for column in frame if column not in ignored]
    keys = [
        column
        for column in columns
        if column in places or pd.to_numeric(frame[column], errors="coerce").isna().all()
    ]
    return keys, [column for column in columns if column not in keys]


def _lines(frame: pd.DataFrame, keys: list[str]) -> dict[tuple, dict[str, str]]:
    """Return each line under its keys, and its place among those with the same keys."""
    place = frame.groupby(keys).cumcount() if keys else frame.index
    lines = ({str(k): v for k, v in line.items()} for line in frame.to_dict("records"))
    return {(*(line[k] for k in keys), at): line for line, at in zip(lines, place, strict=True)}


def _number(line: dict[str, str], column: str, default: float) -> float:
    try:
        value = float(line.get(column, ""))
    except ValueError:
        return default
    return value if math.isfinite(value) else default


def _half_interval(one: dict[str, str], other: dict[str, str], column: str) -> float:
    """Return half the narrower of two lines' intervals, which a value near zero needs."""
    if column not in ("value", "low", "high"):
        return 0.0
    return min(_number(line, "high", 0) - _number(line, "low", 0) for line in (one, other)) / 2
