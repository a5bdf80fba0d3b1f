"""What an ensemble says of each point: its scores, and how near it comes to the target."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, logsumexp

Points = dict[str, np.ndarray]
"""Quantities by name, each `(subsets of the members, points)`, or `(points,)` for one subset."""

# Points are taken in blocks of about this many outputs, so that memory does not grow with a set.
BLOCK_ELEMENTS = 2**19
# Saturated members vote, so probabilities such as 1/3 tie. Rounding errors must not decide then.
TIE_DECIMALS = 12


@dataclass(frozen=True)
class Score:
    """A measure of how unfamiliar a point is. Higher is less familiar."""

    label: str
    of_disagreement: bool
    """Whether it measures how members differ, and so needs two."""


SCORES = {
    "variance": Score("variance", True),
    "probability_variance": Score("probability variance", True),
    "mutual_information": Score("mutual information", True),
    "entropy": Score("entropy", False),
    "max_probability": Score("1 − max probability", False),
    "energy": Score("energy", False),
}


def describe_points(
    outputs: np.ndarray, subsets: np.ndarray, classify: bool, targets: np.ndarray | None = None
) -> Points:
    """Return the scores of each point and, given `targets`, its part in each measure of fit.

    Args:
        outputs: `(members, points, C)`. To `classify`, they are logits; a single one, `z`,
            stands for `(−z/2, z/2)`.
        subsets: `(subsets, members)`, true for the members of each ensemble to describe.
        targets: labels `(points,)` to `classify`, or else values `(points, C)`.
    """
    members, count, width = outputs.shape
    step = max(1, BLOCK_ELEMENTS // (max(members, len(subsets)) * width))
    blocks = []
    for start in range(0, count, step):
        block = np.ascontiguousarray(outputs[:, start : start + step], dtype=float)
        wanted = None if targets is None else targets[start : start + step]
        mean, variance = _moments(block, subsets)
        blocks.append({"variance": variance})
        if classify:
            blocks[-1] |= _classification(block, mean, subsets, wanted)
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
    outputs: np.ndarray, mean_output: np.ndarray, subsets: np.ndarray, labels: np.ndarray | None
) -> Points:
    logits = outputs * [-0.5, 0.5] if outputs.shape[-1] == 1 else outputs
    normaliser = logsumexp(logits, axis=-1, keepdims=True)
    log_probabilities = logits - normaliser
    probabilities = np.exp(log_probabilities)
    mean, variance = _moments(probabilities, subsets)
    mean = mean.clip(0, 1)
    entropy, confidence = entr(mean).sum(axis=-1), mean.max(axis=-1)
    own_entropy = _mean(entr(probabilities).sum(axis=-1), subsets)
    points = {
        "probability_variance": variance,
        "mutual_information": np.maximum(entropy - own_entropy, 0),
        "entropy": entropy,
        "max_probability": 1 - confidence,
        "energy": -_mean(normaliser[..., 0], subsets),
    }
    if labels is None:
        return points
    # In logarithms, since a confident mistake has a probability below the smallest float.
    of_label = log_probabilities[:, np.arange(len(labels)), labels]
    summed = logsumexp(np.where(subsets[..., None], of_label, -np.inf), axis=1)
    return points | {
        "correct": predicted_labels(mean_output) == labels,
        "surprise": np.log(subsets.sum(axis=1, keepdims=True)) - summed,
        "brier": np.square(mean - (labels[:, None] == np.arange(mean.shape[-1]))).sum(axis=-1),
        "confidence": confidence,
        "likeliest_correct": mean.round(TIE_DECIMALS).argmax(axis=-1) == labels,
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
