"""Each point's uncertainty scores and prediction errors."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, logsumexp

from ntkvar.evaluation.reading import Reading

Points = dict[str, np.ndarray]
"""Quantities by name, each `(subsets of the members, points)`, or `(points,)` for one subset."""

# Points are taken in blocks of about this many outputs, so that memory does not grow with a set.
BLOCK_ELEMENTS = 2**19
# Saturated members vote, so probabilities such as 1/3 tie. Rounding errors must not decide then.
TIE_DECIMALS = 12
# Stands for the logarithm of 0, since the metrics take only finite scores.
LOG_ZERO = -1e300


@dataclass(frozen=True)
class Score:
    """A measure of how unfamiliar a point is. Higher is less familiar."""

    label: str
    of_disagreement: bool
    """Whether it measures how members differ, and so needs two."""
    is_logarithm: bool = False
    """Whether `describe_points` gives its logarithm, which still ranks where it would underflow."""


SCORES = {
    "variance": Score("variance", True),
    "probability_variance": Score("probability variance", True, True),
    "mutual_information": Score("mutual information", True, True),
    "entropy": Score("entropy", False, True),
    "max_probability": Score("1 − max probability", False, True),
    "energy": Score("energy", False),
}


def describe_points(
    outputs: np.ndarray, subsets: np.ndarray, reading: Reading, targets: np.ndarray | None = None
) -> Points:
    """Return the scores of each point and, given `targets`, its part in each measure of fit.

    Args:
        outputs: `(members, points, C)`.
        subsets: `(subsets, members)`, true for the members of each ensemble to describe.
        targets: labels `(points,)` in classification, or else values `(points, C)`.
    """
    members, count, width = outputs.shape
    step = max(1, BLOCK_ELEMENTS // (max(members, len(subsets)) * width))
    blocks = []
    for start in range(0, count, step):
        block = np.ascontiguousarray(outputs[:, start : start + step], dtype=float)
        wanted = None if targets is None else targets[start : start + step]
        mean, variance = _moments(block, subsets)
        blocks.append({"variance": variance})
        if reading.classifies:
            blocks[-1] |= _classification(block, subsets, reading, wanted)
            if wanted is not None:
                blocks[-1]["correct"] = reading.per_class(mean).argmax(axis=-1) == wanted
        elif wanted is not None:
            blocks[-1]["squared_error"] = np.square(mean - wanted).mean(axis=-1)
            blocks[-1]["spread"] = variance / width
    return join_points(blocks)


def join_points(blocks: list[Points]) -> Points:
    """Return the points of several blocks as one."""
    return {name: np.concatenate([b[name] for b in blocks], axis=1) for name in blocks[0]}


def predicted_labels(outputs: np.ndarray) -> np.ndarray:
    """Return the class of the largest output. A single output is positive for class 1."""
    return outputs[..., 0] > 0 if outputs.shape[-1] == 1 else outputs.argmax(axis=-1)


def _classification(
    outputs: np.ndarray, subsets: np.ndarray, reading: Reading, labels: np.ndarray | None
) -> Points:
    logits = reading.logits(outputs)
    normaliser = logsumexp(logits, axis=-1, keepdims=True)
    log_probabilities = logits - normaliser
    probabilities = np.exp(log_probabilities)
    points = _log_scores(log_probabilities, probabilities.sum(axis=0).argmax(axis=-1), subsets)
    if reading.output_type in ("logits", "raw"):  # anything normalised has the energy 0
        points["energy"] = -_mean(normaliser[..., 0], subsets)
    if labels is None or reading.output_type == "raw":
        return points
    mean = _mean(probabilities, subsets).clip(0, 1)
    # In logarithms, since a confident mistake has a probability below the smallest float.
    of_label = log_probabilities[:, np.arange(len(labels)), labels]
    summed = logsumexp(np.where(subsets[..., None], of_label, -np.inf), axis=1)
    return points | {
        "surprise": np.log(subsets.sum(axis=1, keepdims=True)) - summed,
        "brier": np.square(mean - (labels[:, None] == np.arange(mean.shape[-1]))).sum(axis=-1),
        "confidence": mean.max(axis=-1),
        "likeliest_correct": mean.round(TIE_DECIMALS).argmax(axis=-1) == labels,
    }


def _log_scores(log_probabilities: np.ndarray, top: np.ndarray, subsets: np.ndarray) -> Points:
    """Return the logarithm of each score of the probabilities, at any size of the logits.

    The probability of a point's `top` class rounds to 1, so only the other classes are used. They
    are held in a `unit` for each point, the largest of them, so that they do not underflow.
    """
    is_top = top[:, None] == np.arange(log_probabilities.shape[-1])
    log_others = np.where(is_top, -np.inf, log_probabilities)
    log_unit = log_others.max(axis=(0, 2))
    unit, others = np.exp(log_unit), np.exp(log_others - log_unit[:, None])

    def entropy_but_unit(others: np.ndarray) -> np.ndarray:
        """Return `entropy / unit + rest · log(unit)`, where `rest` is the sum of `others`."""
        rest = others.sum(axis=-1)
        share = np.clip(rest * unit, np.finfo(float).tiny, 1 - np.finfo(float).epsneg)
        return entr(others).sum(axis=-1) - rest * (1 - share) * np.log1p(-share) / share

    def log(values: np.ndarray, units: int = 1) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.maximum(np.log(np.maximum(values, 0)) + units * log_unit, LOG_ZERO)

    mean, variance = _moments(others, subsets)
    rest, entropy = mean.sum(axis=-1), entropy_but_unit(mean)
    top_variance = _moments(others.sum(axis=-1, keepdims=True), subsets)[1]
    # In a subset of the members, another class may be the likeliest.
    but_runner_up = log(1 - unit * mean.max(axis=-1), units=0)
    return {
        "probability_variance": log(variance + top_variance, units=2),
        "mutual_information": log(entropy - _mean(entropy_but_unit(others), subsets)),
        "entropy": log(entropy - rest * log_unit),
        "max_probability": np.minimum(log(rest), but_runner_up),
    }


def _mean(values: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    # Taken about the first member, so that equal members give exact ties and not rounding noise.
    weights = subsets / subsets.sum(axis=1, keepdims=True)
    return values[0] + np.einsum("sm,m...->s...", weights, values - values[0])


def _moments(values: np.ndarray, subsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each subset's mean, and its unbiased variance summed over the last axis."""
    deviations = values - values[0]
    shift = _mean(deviations, subsets)
    spread = _mean(np.square(deviations).sum(axis=-1), subsets) - np.square(shift).sum(axis=-1)
    sizes = subsets.sum(axis=1, keepdims=True)
    return values[0] + shift, np.maximum(spread, 0) * sizes / np.maximum(sizes - 1, 1)
