"""The intervals that claims 1 to 4, 8 and 9 rest on, as kept in `<name>_evidence.csv`."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pandas as pd

from ntkvar.report.estimates import Criterion, Interval, joint_verdict
from ntkvar.report.frames import read_csv, write_csv
from ntkvar.report.record import Claim, ClaimVerdict

_FIRST_ORDER, _AGREEMENT = Criterion(-1.25, -0.75), Criterion(0.7, 1.4)
# For each claim and each of its parts: the range, and the words for the criterion of its line.
_SCALING, _MAPS = "slopes −1 ± 0.25, and below −1.6 for V^res", "median ratio within 0.7 to 1.4"
CRITERIA = {
    (1, "V^c"): (_FIRST_ORDER, _SCALING),
    (1, "V^i"): (_FIRST_ORDER, _SCALING),
    (1, "V^cor"): (_FIRST_ORDER, _SCALING),
    (1, "V^res"): (Criterion(high=-1.6), _SCALING),
    (2, "slope"): (Criterion(-1.3, -0.7), "slope −1 ± 0.3"),
    (3, "slope"): (Criterion(high=0.25), "slope below 0.25"),
    (4, "V^a"): (_AGREEMENT, _MAPS),
    (4, "V^c"): (_AGREEMENT, _MAPS),
    (8, "share"): (Criterion(0, 0.2), "under 0.2"),
    (8, "ratio"): (_AGREEMENT, "within 0.7 to 1.4"),
    (9, "share"): (Criterion(0, 0.1), "under 0.1"),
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
