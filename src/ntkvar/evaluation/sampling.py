"""Values that carry their sampling error, through means and differences.

The points' part comes from each point's term in the metric, and the members' from a jackknife.
Both are kept as vectors, so what two values share cancels in their difference.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

# A jackknife leaves a member out, and a variance needs two.
LEAST_MEMBERS = 3
MOST_GROUPS = 20
SOURCES = ("points", "members", "repeats")

Parts = dict[tuple[str, Hashable], np.ndarray]
"""By source and sample, each unit's share of the error: their squares sum to its variance."""


@dataclass(frozen=True)
class Sampled:
    """A value measured on random points, with random members."""

    value: float
    parts: Parts = field(default_factory=dict)
    has_error: bool = False
    """False unless the parts cover both points and members."""

    @classmethod
    def of(
        cls,
        value: float,
        terms: Mapping[Hashable, np.ndarray],
        left_out: np.ndarray,
        name: Hashable,
    ) -> "Sampled":
        """Take each set's `terms`, and the values with each group of members `left_out`.

        `name` identifies the members: values of one name and size are paired member by member.
        """
        parts: Parts = {("points", key): _error_terms(values) for key, values in terms.items()}
        if groups := len(left_out):
            parts["members", (name, groups)] = (groups - 1) * _error_terms(left_out)
        return cls(value, parts, groups > 0)

    @property
    def error(self) -> float:
        """The standard error, or NaN. For members it takes the jackknife or the repeats' spread.

        The larger counts: a few repeats may agree by luck, and a jackknife cannot see what the
        members of one ensemble have in common.
        """
        if not self.has_error or any(len(part) < 2 for part in self.parts.values()):
            return math.nan
        points, members, repeats = (
            sum(np.square(part).sum() for (kind, _), part in self.parts.items() if kind == source)
            for source in SOURCES
        )
        return math.sqrt(points + max(members, repeats))

    def __sub__(self, other: "Sampled") -> "Sampled":
        return _combine([(1, self), (-1, other)])


def mean_of(values: Sequence[Sampled]) -> Sampled:
    """Return the mean, as of one score's AUROCs on several sets."""
    return _combine([(1 / len(values), value) for value in values])


def mean_of_repeats(repeats: Sequence[Sampled]) -> Sampled:
    """Return the mean over independent ensembles that were evaluated on the same points."""
    mean = mean_of(repeats)
    if len(repeats) < 2 or not mean.parts:
        return mean
    spread = _error_terms(np.array([repeat.value for repeat in repeats]))
    return Sampled(mean.value, mean.parts | {("repeats", len(repeats)): spread}, True)


def jackknife_subsets(members: int) -> np.ndarray:
    """Return `(subsets, members)`: all members, and then all but each group in turn."""
    groups = min(members, MOST_GROUPS) if members >= LEAST_MEMBERS else 0
    return np.arange(members) % max(groups, 1) != np.arange(-1, groups)[:, None]


def _error_terms(values: np.ndarray) -> np.ndarray:
    count = len(values)
    return (values - values.mean()) / math.sqrt(count * max(count - 1, 1))


def _combine(weighted: Iterable[tuple[float, Sampled]]) -> Sampled:
    total, has_error = 0.0, True
    parts: Parts = {}
    for weight, sampled in weighted:
        total += weight * sampled.value
        has_error &= sampled.has_error
        for key, part in sampled.parts.items():
            parts[key] = parts.get(key, 0) + weight * part
    return Sampled(total, parts, has_error)
