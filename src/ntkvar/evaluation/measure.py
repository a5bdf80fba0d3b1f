"""From the points of an ensemble's sets to every metric of every score."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ntkvar.evaluation.metrics import METRICS, DetectionMetric, FitMetric
from ntkvar.evaluation.points import SCORES, Points
from ntkvar.evaluation.sampling import Sampled

TEST = "test"
NO_SCORE = ""


class Key(NamedTuple):
    """Which number is meant."""

    score: str
    set: str
    metric: str


def measure(
    test: Points,
    ood: Mapping[str, Points],
    data: Hashable = None,
    members: Hashable = None,
    scores: Iterable[str] = tuple(SCORES),
) -> dict[Key, Sampled]:
    """Return each metric of the first subset. Any further subsets are those of a jackknife.

    `data` names the points and `members` the ensemble, for pairing with another's values.
    """
    values = {}
    for name, metric in METRICS.items():
        if isinstance(metric, FitMetric) and metric.needs in test:
            terms = metric.terms(test)
            means = terms.mean(axis=1)
            sampled = Sampled.of(float(means[0]), {(data, None): terms[0]}, means[1:], members)
            values[Key(NO_SCORE, TEST, name)] = sampled
    detection = {n: metric for n, metric in METRICS.items() if isinstance(metric, DetectionMetric)}
    for score in filter(test.__contains__, scores):
        for set_name, points in ood.items():
            for name, metric in detection.items():
                sets = (data, None), (data, set_name)
                sampled = _detect(metric, test[score], points[score], sets, members)
                values[Key(score, set_name, name)] = sampled
    return values


def _detect(
    metric: DetectionMetric,
    inside: np.ndarray,
    outside: np.ndarray,
    sets: tuple[Hashable, Hashable],
    members: Hashable,
) -> Sampled:
    value = metric.function(inside[0], outside[0])
    if metric.terms is None:
        return Sampled(value)
    terms = metric.terms(inside, outside)
    by_set = {name: of_set[0] for name, of_set in zip(sets, terms, strict=True)}
    return Sampled.of(value, by_set, terms[0][1:].mean(axis=1), members)
