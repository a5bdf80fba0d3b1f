"""Values with bootstrap intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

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


def signed(value: float, spec: str = ".2f") -> str:
    """Print a number with a true minus sign."""
    return format(value, spec).replace("-", "−")


def bootstrap(statistic: Callable[[np.ndarray], Any], samples: np.ndarray, seed: int) -> Estimate:
    """Return `statistic` of `samples`, which are resampled along their first axis."""
    choices = named_rng(seed, "bootstrap").integers(len(samples), size=(RESAMPLES, len(samples)))
    return Estimate(float(statistic(samples)), np.array([statistic(samples[c]) for c in choices]))
