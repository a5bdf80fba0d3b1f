"""The first screen: whose paper this is, and whether it reproduces, in words made from results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ntkvar.report.claims import Outcome
from ntkvar.report.comparison import COUNTING, ROLES, describe_tallies, kind_of, tally
from ntkvar.results.frames import read_csv
from ntkvar.results.record import Record

LAST_CLAIM_OF_THE_PAPER = 7
"""The later ones are about PNC."""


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


def answer(comparison: pd.DataFrame, claims: Sequence[Outcome]) -> str:
    """Say in a few words whether the paper reproduces. Only test cells and claims at size speak."""
    within, count = tally(comparison[comparison["role"] == "test"], *COUNTING)
    own = (claim for claim in claims if claim.number <= LAST_CLAIM_OF_THE_PAPER and claim.counts)
    verdicts = {claim.verdict for claim in own}
    if not count:
        return "This run cannot say."
    if within == count and "fails" not in verdicts:
        return "Yes, as far as it ran."
    return "In part." if within or "holds" in verdicts else "No."


def summary(folder: Path, comparison: pd.DataFrame, claims: Sequence[Outcome]) -> list[str]:
    """Return the sentences behind `answer`."""
    return [*_on_cells(comparison), *_on_seeds(folder), *_on_claims(claims)]


def count_table(comparison: pd.DataFrame) -> list[tuple[str, list[str]]]:
    """Return, for each table and for all, `describe_tallies` of each role in turn."""
    tables = [(_title(f"{name}"), cells) for name, cells in comparison.groupby("table")]
    return [
        (name, [text for role in ROLES for text in describe_tallies(cells[cells["role"] == role])])
        for name, cells in (*tables, ("all", comparison))
    ]


def _title(table: str) -> str:
    return table.replace("table", "Table ")


def _on_cells(comparison: pd.DataFrame) -> Iterator[str]:
    tests, guides = (comparison[comparison["role"] == role] for role in ROLES)
    within, count = tally(tests, *COUNTING)
    opening = (
        f"Of the {len(tests)} published numbers that guided none of our settings (test cells),"
    )
    if count:
        yield (
            f"{opening} {count} ran at the paper's settings or at full size, and {within} of those "
            f"({within / count:.0%}) lie within tolerance."
        )
        counted = tests[tests["counted_as"].isin(COUNTING)]
        shares = [
            "{} of {} in {}".format(*tally(cells, *COUNTING), _title(f"{name}"))
            for name, cells in counted.groupby("table")
        ]
        yield f"That is {_listed(shares)}."
        yield from _on_gaps(counted)
    else:
        yield f"{opening} none ran at the paper's settings or at full size."
    within, count = tally(guides, *COUNTING)
    if count:
        yield (
            f"The other {len(guides)} (calibration cells) could guide the settings that the paper "
            f"omits, so they test nothing; of the {count} that ran at that size, {within} lie "
            "within."
        )


def _on_gaps(cells: pd.DataFrame) -> Iterator[str]:
    gaps = (cells["ours"] - cells["published"].astype(float)).abs()
    medians = gaps.groupby(cells["column"].map(kind_of)).median()
    words = {"auroc": "{:.3f} in an AUROC", "accuracy": "{:.1f} points in an accuracy"}
    if parts := [text.format(medians[kind]) for kind, text in words.items() if kind in medians]:
        yield f"The median gap is {' and '.join(parts)}."


def _on_seeds(folder: Path) -> Iterator[str]:
    path, record = folder / "calibration_seeds.csv", folder / "calibration.json"
    if not path.is_file() or (record.is_file() and Record.load(record).has_stand_ins):
        return
    pairs = read_csv(path, ("within", "cells"))[["within", "cells"]]
    pairs = pairs.apply(pd.to_numeric, errors="coerce").dropna().astype(int)
    if len(pairs):
        span = " to ".join(map(str, sorted({pairs["within"].min(), pairs["within"].max()})))
        yield (
            f"For scale, one seed of ours is within tolerance of another in {span} of Table 6's "
            f"{pairs['cells'].max()} lin cells, which is the most that a reproduction can expect."
        )


def _on_claims(claims: Sequence[Outcome]) -> Iterator[str]:
    groups: dict[tuple[str, str], list[str]] = {words: [] for words in _CLAIM_WORDS.values()}
    for claim in claims:
        key = claim.verdict if claim.counts else "not run"
        mixed = claim.counts and not claim.is_unanimous
        groups[_CLAIM_WORDS[key, mixed]].append(str(claim.number))
    parts = [f"{_listed(n)} {words[len(n) > 1]}" for words, n in groups.items() if n]
    yield f"Of the nine claims below, {'; '.join(parts)}."


_CLAIM_WORDS = {
    ("holds", False): ("holds", "hold"),
    ("holds", True): ("holds wherever it is decided", "hold wherever they are decided"),
    ("fails", True): ("fails in places", "fail in places"),
    ("fails", False): ("fails", "fail"),
    ("inconclusive", False): ("is inconclusive", "are inconclusive"),
    ("not run", False): ("has not run at full size", "have not run at full size"),
}


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
