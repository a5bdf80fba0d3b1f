"""What each claim needs in order to hold, and the verdicts on claims 1 to 4, 8 and 9.

Those rest on intervals, which are kept in `<name>_evidence.csv`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pandas as pd

from ntkvar.report.bootstrap import Interval
from ntkvar.results.frames import part_of, read_csv, write_csv
from ntkvar.results.record import Claim, ClaimVerdict


@dataclass(frozen=True)
class Criterion:
    """The range in which a claim needs a value to lie."""

    low: float = -math.inf
    high: float = math.inf

    def judge(self, interval: Interval) -> ClaimVerdict:
        """Judge a value. One whose interval straddles an end of the range is inconclusive."""
        low, high = min(interval), max(interval)
        if self.low <= low and high <= self.high:
            return "holds"
        return "fails" if high < self.low or low > self.high else "inconclusive"

    def judge_moving(self, slope: Interval, drift: Interval) -> ClaimVerdict:
        """Judge a slope, which is claimed of wider networks than were measured.

        Only a `drift` beyond its own noise counts. It excuses a miss if it heads for the range,
        and puts a hit in doubt if one more such move would leave the range.
        """
        verdict = self.judge(slope)
        if not drift.excludes_zero:
            return verdict
        if verdict == "fails":
            approaches = (drift.value > 0) == (slope.value < self.low)
            return "inconclusive" if approaches else verdict
        return verdict if self.low <= slope.value + drift.value <= self.high else "inconclusive"


FIRST_ORDER, SECOND_ORDER = Criterion(-1.25, -0.75), Criterion(high=-1.6)
KERNEL_CHANGE = Criterion(-1.3, -0.7)
BOUNDED = Criterion(high=0.25)
AGREEMENT = Criterion(0.7, 1.4)
AUROC_GAPS = {5: 0.02, 6: 0.005}
PROCEDURAL_SHARE, VANISHING_SHARE = Criterion(0, 0.2), Criterion(0, 0.1)


def _around(criterion: Criterion) -> str:
    middle, half = (criterion.low + criterion.high) / 2, (criterion.high - criterion.low) / 2
    return f"{middle:g} ± {half:g}".replace("-", "−")


_FRACTIONS = {0.2: "a fifth", 0.1: "a tenth"}
WITHIN_AGREEMENT = f"within {AGREEMENT.low} to {AGREEMENT.high}"
ORDER_OF_V, ORDER_OF_AUROCS = "V is largest for a and smallest for c", "c has the lowest mean AUROC"
WORDS = {
    1: f"slopes {_around(FIRST_ORDER)}, and below −{-SECOND_ORDER.high}",
    2: f"slope {_around(KERNEL_CHANGE)}",
    3: f"slope below {BOUNDED.high}",
    4: f"median ratio {WITHIN_AGREEMENT}",
    **{number: f"median AUROC gap under {limit}" for number, limit in AUROC_GAPS.items()},
    7: f"{ORDER_OF_V}; on MNIST, {ORDER_OF_AUROCS}",
    8: f"under {_FRACTIONS[PROCEDURAL_SHARE.high]} of one network's variance; "
    f"ratio {WITHIN_AGREEMENT}",
    9: f"under {_FRACTIONS[VANISHING_SHARE.high]} of the first at the largest n",
}
# For each claim and each of its parts: the range, and the words for the criterion of its line.
_SCALING = f"{WORDS[1]} for V^res"
CRITERIA = {
    **{(1, term): (FIRST_ORDER, _SCALING) for term in ("V^c", "V^i", "V^cor")},
    (1, "V^res"): (SECOND_ORDER, _SCALING),
    (2, "slope"): (KERNEL_CHANGE, WORDS[2]),
    (3, "slope"): (BOUNDED, WORDS[3]),
    **{(4, term): (AGREEMENT, WORDS[4]) for term in ("V^a", "V^c")},
    (8, "share"): (PROCEDURAL_SHARE, f"under {PROCEDURAL_SHARE.high}"),
    (8, "ratio"): (AGREEMENT, WITHIN_AGREEMENT),
    (9, "share"): (VANISHING_SHARE, f"under {VANISHING_SHARE.high}"),
}
_NUMBERS = ("value", "low", "high", "drift", "drift_low", "drift_high")


@dataclass(frozen=True)
class Finding:
    """One part of a claim, measured. Without an interval it decides nothing."""

    claim: int
    subject: str
    part: str
    value: float
    low: float = math.nan
    high: float = math.nan
    drift: float = math.nan
    """For a slope, how much it changed when the widest width came in."""
    drift_low: float = math.nan
    drift_high: float = math.nan
    caveat: str = ""
    """Why a value within the range would prove nothing."""
    panel: str = ""
    depth: str = ""

    @property
    def verdict(self) -> ClaimVerdict:
        """The verdict on this part by itself."""
        if math.isnan(self.low):
            return "inconclusive"
        verdict = CRITERIA[self.claim, self.part][0].judge_moving(self._interval, self._movement)
        return "inconclusive" if self.caveat and verdict == "holds" else verdict

    def describe(self, with_verdict: bool) -> str:
        """Return the value with its interval, and whatever else bears on the verdict."""
        spec = ".3g" if self.claim >= 8 else ".2f"
        moved = self._movement.describe_change() if self._movement.excludes_zero else ""
        remarks = moved, self.caveat, self.verdict * (with_verdict and self.verdict != "holds")
        remark = f" ({', '.join(filter(None, remarks))})" if any(remarks) else ""
        return f"{self.part} {self._interval.describe(spec)}{remark}"

    @property
    def _interval(self) -> Interval:
        return Interval(self.value, self.low, self.high)

    @property
    def _movement(self) -> Interval:
        return Interval(self.drift, self.drift_low, self.drift_high)


def joint_verdict(verdicts: Iterable[ClaimVerdict]) -> ClaimVerdict:
    """Return the verdict on a claim that needs all of its parts."""
    order: list[ClaimVerdict] = ["fails", "inconclusive", "holds"]
    return min(verdicts, key=order.index)


def judge_findings(findings: Iterable[Finding], is_table: bool = False) -> list[Claim]:
    """Return a line for each claim and subject. It fails if any of its parts does."""
    lines: dict[tuple[int, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        lines[finding.claim, finding.subject].append(finding)
    return [
        Claim(
            number=number,
            subject=subject,
            measured="; ".join(part.describe(len(parts) > 1) for part in parts),
            criterion=CRITERIA[number, parts[0].part][1],
            verdict=joint_verdict(part.verdict for part in parts),
            rows=list(filter(None, [part_of(asdict(parts[0]), is_table)])),
        )
        for (number, subject), parts in lines.items()
    ]


def write_findings(stem: Path, findings: Sequence[Finding], is_table: bool = False) -> list[Claim]:
    """Write `<stem>_evidence.csv`, and return the claims as the file decides them."""
    write_csv(f"{stem}_evidence.csv", pd.DataFrame(map(asdict, findings)))
    return judge_findings(read_findings(stem), is_table)


def read_findings(stem: Path) -> list[Finding]:
    """Read what `write_findings` wrote."""
    names = [field.name for field in fields(Finding)]
    frame = read_csv(f"{stem}_evidence.csv", names)[names]
    frame = frame.assign(**{name: pd.to_numeric(frame[name]) for name in ("claim", *_NUMBERS)})
    return [Finding(*line) for line in frame.itertuples(index=False)]
