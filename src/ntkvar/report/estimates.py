"""Values with bootstrap intervals, and what they say of a claim."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ntkvar.results.record import ClaimVerdict
from ntkvar.seeds import named_rng

RESAMPLES = 1000
QUANTILES = (0.025, 0.975)
_ROUNDING = 1e-9


class Interval(NamedTuple):
    """A value and the ends of its 95% interval, which are NaN if it has none."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        """Whether the value differs from zero by more than its noise."""
        return all(end > _ROUNDING for end in self) or all(end < -_ROUNDING for end in self)

    def describe(self, spec: str = ".2f") -> str:
        """Return the value, with its interval if it has one."""
        value, low, high = (signed(number, spec) for number in self)
        return f"{value} [{low}, {high}]" if self.low < self.high else value

    def describe_change(self) -> str:
        """Say how far a slope moved."""
        return f"last moved by {signed(self.value, '+.2f')}"


@dataclass(frozen=True)
class Estimate:
    """A value, and its values on bootstrap resamples."""

    value: float
    resampled: np.ndarray

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% percentile interval."""
        low, high = np.quantile(self.resampled, QUANTILES)
        return float(low), float(high)

    @property
    def summary(self) -> Interval:
        """The value with its interval."""
        return Interval(self.value, *self.interval)

    def describe(self) -> str:
        """Return the value to two decimals, with its interval if it has one."""
        return self.summary.describe()


def signed(value: float, spec: str = ".2f") -> str:
    """Print a number with a true minus sign."""
    return format(value, spec).replace("-", "−")


def bootstrap(statistic: Callable[[np.ndarray], Any], samples: np.ndarray, seed: int) -> Estimate:
    """Return `statistic` of `samples`, which are resampled along their first axis."""
    choices = named_rng(seed, "bootstrap").integers(len(samples), size=(RESAMPLES, len(samples)))
    return Estimate(float(statistic(samples)), np.array([statistic(samples[c]) for c in choices]))


@dataclass(frozen=True)
class Criterion:
    """The range in which a claim needs a value to lie."""

    low: float = -math.inf
    high: float = math.inf

    def judge(self, estimate: Estimate | Interval) -> ClaimVerdict:
        """Judge a value. One whose interval straddles an end of the range is inconclusive."""
        ends = estimate.summary if isinstance(estimate, Estimate) else estimate
        low, high = min(ends), max(ends)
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


def joint_verdict(verdicts: Iterable[ClaimVerdict]) -> ClaimVerdict:
    """Return the verdict on a claim that needs all of its parts."""
    order: list[ClaimVerdict] = ["fails", "inconclusive", "holds"]
    return min(verdicts, key=order.index)
