"""The intervals that claims 1 to 4, 8 and 9 rest on, as kept in `<name>_evidence.csv`."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pandas as pd

from ntkvar.report import criteria
from ntkvar.report.estimates import Interval, joint_verdict
from ntkvar.results.frames import read_csv, write_csv
from ntkvar.results.record import Claim, ClaimVerdict

# For each claim and each of its parts: the range, and the words for the criterion of its line.
_SCALING = f"{criteria.WORDS[1]} for V^res"
CRITERIA = {
    **{(1, term): (criteria.FIRST_ORDER, _SCALING) for term in ("V^c", "V^i", "V^cor")},
    (1, "V^res"): (criteria.SECOND_ORDER, _SCALING),
    (2, "slope"): (criteria.KERNEL_CHANGE, criteria.WORDS[2]),
    (3, "slope"): (criteria.BOUNDED, criteria.WORDS[3]),
    **{(4, term): (criteria.AGREEMENT, criteria.WORDS[4]) for term in ("V^a", "V^c")},
    (8, "share"): (criteria.PROCEDURAL_SHARE, f"under {criteria.PROCEDURAL_SHARE.high}"),
    (8, "ratio"): (criteria.AGREEMENT, criteria.WITHIN_AGREEMENT),
    (9, "share"): (criteria.VANISHING_SHARE, f"under {criteria.VANISHING_SHARE.high}"),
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


def judge_findings(findings: Iterable[Finding]) -> list[Claim]:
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
        )
        for (number, subject), parts in lines.items()
    ]


def write_findings(stem: Path, findings: Sequence[Finding]) -> list[Claim]:
    """Write `<stem>_evidence.csv`, and return the claims as the file decides them."""
    write_csv(f"{stem}_evidence.csv", pd.DataFrame(map(asdict, findings)))
    return judge_findings(read_findings(stem))


def read_findings(stem: Path) -> list[Finding]:
    """Read what `write_findings` wrote."""
    names = [field.name for field in fields(Finding)]
    frame = read_csv(f"{stem}_evidence.csv", names)[names]
    frame = frame.assign(**{name: pd.to_numeric(frame[name]) for name in ("claim", *_NUMBERS)})
    return [Finding(*line) for line in frame.itertuples(index=False)]
