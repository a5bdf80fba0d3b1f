"""The papers' claims, gathered from the experiments that judged them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ntkvar.report.comparison import full_size_rows
from ntkvar.report.criteria import WORDS
from ntkvar.results.record import Claim, ClaimVerdict, Record

_STATEMENTS = {
    1: "The kernel's terms fall as 1/h, and the residual as 1/h²",
    2: "The kernel's relative change falls as 1/h",
    3: "R(f) stays bounded",
    4: "Sampled and closed-form variances agree",
    5: "Linearised ensembles track trained ones",
    6: "Mini-batches change next to nothing",
    7: "The variants differ",
    8: "PNC removes procedural noise, and its variance follows the formula",
    9: "The second and third terms of the PNC variance vanish together",
}
# Each claim in plain words, for a reader who has not read the papers.
_MEANINGS = {
    1: (
        "As networks grow wider, the variance that comes from their differing kernels (V^c, V^i "
        "and V^cor) should fall in proportion, and what the expansion leaves out (V^res) faster."
    ),
    2: "The wider a network, the less its neural tangent kernel should move during training.",
    3: (
        "The variance of trained ensembles should differ from that of linearised ones by no more "
        "than a fixed multiple of V^c + V^i, at any width."
    ),
    4: (
        "For one hidden layer and one training point, the paper has formulas for V^a and V^c. "
        "Sampled ensembles should match them."
    ),
    5: (
        "Replacing each network by its linearisation should leave the ensemble's detection of "
        "unfamiliar images almost as it was."
    ),
    6: "Training on mini-batches should detect unfamiliar images as well as on full batches does.",
    7: (
        "Ensembles whose members differ only in their initial function (a) should disagree most, "
        "and those that differ only in their kernel (c) least."
    ),
    8: (
        "Subtracting a second network, trained on artificial labels, should remove most of the "
        "variance that comes from initialisation, and leave what the formula predicts."
    ),
    9: (
        "Notes that build on the PNC paper split its variance in three terms, ① to ③, and take the "
        "last two to cancel as the training set grows."
    ),
}
CLAIMS = {number: (statement, WORDS[number]) for number, statement in _STATEMENTS.items()}
PNC_CLAIMS = (8, 9)
"""These come from notes on the PNC predictor, and not from the paper."""


def gather_claims(records: Iterable[Record]) -> pd.DataFrame:
    """Return `claim,measured,criterion,verdict`, a line for each panel or table that judges one."""
    judged = [claim for record in records for claim in record.claims]
    lines = []
    for number, (statement, criterion) in CLAIMS.items():
        lines += [
            (f"{number}. {statement} ({c.subject})", c.measured, c.criterion, c.verdict)
            for c in judged
            if c.number == number
        ] or [(f"{number}. {statement}", "", criterion, "not run")]
    return pd.DataFrame(lines, columns=["claim", "measured", "criterion", "verdict"])


@dataclass(frozen=True)
class Judged:
    """One line of a claim, and what it was judged on."""

    claim: Claim
    size: str
    """`paper's settings`, `full size`, `reduced` or `stand-in`; empty for a study of our own."""

    @property
    def counts(self) -> bool:
        """Whether it ran at the size that the claim is about."""
        return self.size not in ("reduced", "stand-in") and self.claim.verdict != "not run"


@dataclass(frozen=True)
class Outcome:
    """One of the nine claims, over all the lines that judge it."""

    number: int
    statement: str
    criterion: str
    meaning: str
    lines: list[Judged]

    @property
    def counts(self) -> bool:
        """Whether any line ran at full size. Reduced ones then stay out of the verdict."""
        return any(line.counts for line in self.lines)

    @property
    def tally(self) -> Counter[ClaimVerdict]:
        """How many of the lines that decide it give each verdict."""
        return self._tally(self.counts)

    @property
    def verdict(self) -> ClaimVerdict:
        """It fails if any line does, and holds if some do and none fails."""
        order: tuple[ClaimVerdict, ...] = ("fails", "holds", "inconclusive")
        return next((verdict for verdict in order if self.tally[verdict]), "not run")

    @property
    def is_decided(self) -> bool:
        """Whether it holds or fails, at whatever size."""
        return self.verdict in ("holds", "fails")

    @property
    def real_lines(self) -> list[Judged]:
        """Those that do not rest on stand-in data."""
        return [line for line in self.lines if line.size != "stand-in"]

    @property
    def words(self) -> str:
        """The verdict, with how many lines give it unless all do."""
        tally = self.tally
        return self.verdict + f" in {tally[self.verdict]} of {tally.total()}" * (len(tally) > 1)

    @property
    def remark(self) -> str:
        """What the other lines behind the verdict say, and what the reduced ones do."""
        others = {v: n for v, n in self.tally.items() if v != self.verdict}
        remarks = [_in_words(others)]
        if reduced := self._tally(counting=False):
            remarks += ["at reduced sizes" + f": {_in_words(reduced)}" * self.counts]
        return "; ".join(filter(None, remarks))

    def _tally(self, counting: bool) -> Counter[ClaimVerdict]:
        verdicts = (line.claim.verdict for line in self.lines if line.counts == counting)
        return Counter(verdict for verdict in verdicts if verdict != "not run")


def _in_words(tally: Mapping[ClaimVerdict, int]) -> str:
    return ", ".join(f"{verdict} in {count}" for verdict, count in sorted(tally.items()))


def outcomes(folder: Path, records: Iterable[Record]) -> list[Outcome]:
    """Return each of the nine claims with its lines."""
    lines = [
        Judged(claim, size_of(claim, record, full_size))
        for record in records
        for full_size in [full_size_rows(folder, record)]
        for claim in record.claims
    ]
    return [
        Outcome(number, *words, _MEANINGS[number], [x for x in lines if x.claim.number == number])
        for number, words in CLAIMS.items()
    ]


def size_of(claim: Claim, record: Record, full_size: Collection[str] = ()) -> str:
    """Return the furthest from the paper of the rows or curves that a claim was judged on."""
    settings = record.row_settings
    sizes = {
        "full size" if setting == "reduced" and part in full_size else setting
        for part, setting in settings.items()
        if part in claim.rows or not claim.rows
    } or {record.setting or ""}
    furthest = next(s for s in ("stand-in", "reduced", "full size", "paper", "") if s in sizes)
    return "paper's settings" if furthest == "paper" else furthest
