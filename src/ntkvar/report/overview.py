"""The first screen: what ran of each table and figure, and whether it agrees with the paper."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ntkvar.report.claims import PNC_CLAIMS, Outcome, outcomes
from ntkvar.report.comparison import COUNTING, ROLES, WEAK_TESTS, tally, title_of
from ntkvar.results.frames import read_csv
from ntkvar.results.record import Record

APPENDIX = (*(f"table{n}" for n in range(3, 9)), *(f"figure{n}" for n in range(4, 8)))
"""The paper's tables and figures that ntkvar regenerates."""

Hours = Callable[[str, Sequence[str]], tuple[float, float] | None]
"""The hours of a CPU core and of a GPU for some rows of an experiment; for all if none is named."""


@dataclass(frozen=True)
class Paper:
    """A work that the page credits, as `CITATION.cff` has it."""

    title: str
    authors: str
    venue: str
    url: str


PAPER = Paper(
    "Disentangling the Predictive Variance of Deep Ensembles through the Neural Tangent Kernel",
    "Kobayashi, Vilimelis Aceituno and von Oswald",
    "NeurIPS 2022",
    "https://arxiv.org/abs/2210.09818",
)
PNC_PAPER = Paper(
    "Efficient Uncertainty Quantification and Reduction for Over-Parameterized Neural Networks",
    "Huang, Lam and Zhang",
    "NeurIPS 2023",
    "https://arxiv.org/abs/2306.05674",
)


@dataclass(frozen=True)
class Status:
    """One table or figure of the paper, in a line."""

    name: str
    title: str
    ran: str
    verdict: str
    """From `agrees` to `disagrees`, or `undecided`; empty if nothing ran on real data."""
    counts: bool
    """Whether the verdict rests on the paper's size."""
    agreement: str
    command: str = ""
    """What would run the rest at the paper's size; empty if nothing is missing."""
    cost: str = ""


def headline(comparison: pd.DataFrame, claims: Sequence[Outcome]) -> str:
    """Say in a few words whether the paper reproduces, or else what the run does decide."""
    within, count = tally(comparison[comparison["role"] == "test"], *COUNTING)
    own = (claim for claim in claims if claim.number not in PNC_CLAIMS and claim.counts)
    verdicts = {claim.verdict for claim in own}
    if count and within == count and "fails" not in verdicts:
        return "Yes, as far as it ran."
    if count:
        return "In part." if within or "holds" in verdicts else "No."
    if not (decided := [claim for claim in claims if claim.is_decided]):
        return "This run decides no claim, and no test cell ran at the paper's size."
    reduced = [claim for claim in decided if not claim.counts]
    if reduced == decided:
        return f"This run decides {_numbered(decided)}, at reduced sizes."
    sizes = f" ({_numbered(reduced)} at reduced sizes)" if reduced else ""
    return f"This run decides {_numbered(decided)}{sizes}."


def statuses(
    folder: Path,
    records: Mapping[str, Record],
    comparison: pd.DataFrame,
    hours: Hours | None = None,
) -> list[Status]:
    """Return the line of each table and figure."""
    lines = []
    for name in APPENDIX:
        record, cells = records.get(name), comparison[comparison["table"] == name]
        claims = [c for c in outcomes(folder, [record] if record else []) if c.verdict != "not run"]
        sizes = _cell_sizes(cells) if len(cells) else _curve_sizes(record)
        lacking = cells.loc[~cells["counted_as"].isin(COUNTING), "row"].unique()
        rows = list(lacking) if len(lacking) < cells["row"].nunique() else []
        command = cost = ""
        if not sizes or sizes.keys() - set(COUNTING):
            options = f" rows={','.join(rows)}" if rows else ""
            command = f"ntkvar run {name} --cores all --config scale=paper{options}"
            cost = _describe_cost(hours(name, rows) if hours else None)
        ran = _describe_sizes(sizes, "cells" if len(cells) else "curves")
        agreement = [*_on_cells(name, cells), *(_on_claim(claim) for claim in claims)]
        verdict, counts = _verdict(cells, claims)
        lines.append(
            Status(name, title_of(name), ran, verdict, counts, " ".join(agreement), command, cost)
        )
    return lines


def seed_agreement(folder: Path) -> str:
    """Say how well two seeds of ours agree, if the calibration has measured that."""
    path, record = folder / "calibration_seeds.csv", folder / "calibration.json"
    if not path.is_file() or (record.is_file() and Record.load(record).has_stand_ins):
        return ""
    pairs = read_csv(path, ("within", "cells"))[["within", "cells"]]
    pairs = pairs.apply(pd.to_numeric, errors="coerce").dropna().astype(int)
    if pairs.empty:
        return ""
    span = " to ".join(map(str, sorted({pairs["within"].min(), pairs["within"].max()})))
    return (
        f"For scale, one seed of ours is within tolerance of another in {span} of Table 6's "
        f"{pairs['cells'].max()} lin cells, which is the most that a reproduction can expect."
    )


def _cell_sizes(cells: pd.DataFrame) -> Counter[str]:
    return Counter(cells["counted_as"].mask(cells["setting"] == "stand-in", "stand-in"))


def _curve_sizes(record: Record | None) -> Counter[str]:
    if not (record and record.setting):
        return Counter()
    absent = [
        part for note in record.notes if note.kind == "absent" for part in note.values["parts"]
    ]
    return Counter(
        [*(record.row_settings.values() or [record.setting]), *["not run"] * len(absent)]
    )


def _describe_sizes(sizes: Counter[str], things: str) -> str:
    """Return, say, `Of 28 cells, 8 at the paper's size, 4 reduced and 16 not run.`"""
    counts = {
        "at the paper's size": sum(sizes[size] for size in COUNTING),
        "reduced": sizes["reduced"],
        "on stand-in data": sizes["stand-in"],
        "not run": sizes["not run"],
    }
    counts, total = {words: count for words, count in counts.items() if count}, sizes.total()
    if len(counts) > 1:
        return f"Of {total} {things}, {_listed([f'{n} {words}' for words, n in counts.items()])}."
    words = next(iter(counts), "not run")
    if total < 2 or words == "not run":
        return f"{words.capitalize()}."
    return f"{'Both' if total == 2 else f'All {total}'} {things} {words}."


def _on_cells(name: str, cells: pd.DataFrame) -> Iterator[str]:
    tallies = {role: tally(cells[cells["role"] == role], *COUNTING) for role in ROLES}
    if phrases := [f"{w} of {n} {role} cells" for role, (w, n) in tallies.items() if n]:
        yield f"Within tolerance: {', '.join(phrases)}."
    if name in WEAK_TESTS and tallies["test"][1]:
        yield f"Its test cells {WEAK_TESTS[name]}."


def _on_claim(claim: Outcome) -> str:
    verb = "is " * (claim.verdict == "inconclusive")
    holding = claim.tally["holds"] if claim.verdict == "fails" else 0
    words = claim.words + f" and holds in {holding}" * bool(holding)
    return f"Claim {claim.number} {verb}{words}{'' if claim.counts else ', at reduced sizes'}."


def _verdict(cells: pd.DataFrame, claims: Sequence[Outcome]) -> tuple[str, bool]:
    """Judge by the cells and claims of the paper's size, or else by the reduced claims.

    Calibration cells were fitted, so they alone cannot make a table agree.
    """
    counted = cells[cells["counted_as"].isin(COUNTING)]
    counts = bool(len(counted)) or any(claim.counts for claim in claims)
    lines = Counter(x.claim.verdict for c in claims for x in c.lines if x.counts == counts)
    within = counted["verdict"] == "within"
    hits, misses = within.sum() + lines["holds"], (~within).sum() + lines["fails"]
    if misses > hits:
        return "mostly disagrees" if hits else "disagrees", counts
    if lines["holds"] or (within & (counted["role"] == "test")).any():
        return "in part" if misses == hits else "mostly agrees" if misses else "agrees", counts
    return "undecided" if claims or (cells["counted_as"] != "not run").any() else "", counts


def _describe_cost(hours: tuple[float, float] | None) -> str:
    return "{} of a core, or {} of a GPU".format(*map(_describe_hours, hours)) if hours else ""


def _describe_hours(hours: float) -> str:
    if hours < 1:
        return f"{max(1, round(60 * hours))} min"
    return f"{float(f'{hours:.2g}'):,.{int(hours < 10)}f} h"


def _numbered(claims: Sequence[Outcome]) -> str:
    return f"claim{'s' * (len(claims) > 1)} {_listed([str(claim.number) for claim in claims])}"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
