"""Making an ensemble's uncertainty agree with data: temperatures, and conformal intervals."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from ntkvar.errors import InputError

# A temperature is sought within this factor of the size of the logits.
TEMPERATURE_RANGE = 1e4
# The least spread, as a share of the held-out error. Members may agree exactly, and still be wrong.
SPREAD_FLOOR = 0.01


def as_logits(outputs: Tensor) -> Tensor:
    """Return a logit for each class. A single output is that of the second class of two."""
    if outputs.shape[-1] > 1:
        return outputs
    return torch.cat([torch.zeros_like(outputs), outputs], dim=-1)


def fit_temperature(logits: Tensor, probabilities: Tensor) -> float:
    """Return the divisor of `(members, n, C)` logits under which their mean softmax fits best.

    The `(n, C)` targets are smoothed by Laplace's rule of succession, as if one of `n + 2` points
    were mislabelled. Without that, a fit that makes no mistakes would get the temperature 0.
    """
    logits, (points, classes) = logits.double().cpu(), probabilities.shape
    probabilities = probabilities.double().cpu()
    smoothed = torch.lerp(probabilities, (1 - probabilities) / (classes - 1), 1 / (points + 2))
    size = float(logits.std(dim=-1).mean()) or 1.0

    def cross_entropy(log_ratio: float) -> float:
        members = (logits / (size * math.exp(log_ratio))).log_softmax(dim=-1)
        return -float((smoothed * members.logsumexp(dim=0)).sum())

    bound = math.log(TEMPERATURE_RANGE)
    best = minimize_scalar(cross_entropy, bounds=(-bound, bound), options={"xatol": 1e-4})
    return size * math.exp(best.x)


@dataclass(frozen=True)
class Conformal:
    """Split conformal intervals for each column of a regression, scaled by the members' spread."""

    ratios: Tensor
    """`(n, C)`: each held-out point's error over its spread, with each column sorted."""
    floor: Tensor
    """`(C,)`: what is added to each spread: mostly its mean on the held-out points. A few members
    often agree by chance, and the large ratios of those points would widen every interval."""

    @classmethod
    def fit(cls, outputs: Tensor, targets: Tensor) -> Self:
        """Calibrate on the `(members, n, C)` outputs at held-out points."""
        spread, mean = torch.std_mean(outputs.double().cpu(), dim=0)
        errors = (targets.cpu() - mean).abs()
        floor = (spread + SPREAD_FLOOR * errors).mean(dim=0).clamp(min=torch.finfo(mean.dtype).tiny)
        return cls((errors / (spread + floor)).sort(dim=0).values, floor)

    def factor(self, level: float) -> Tensor:
        """Return the `(C,)` multiples of the spread that cover a new observation at `level`."""
        points = len(self.ratios)
        rank = math.ceil(round((points + 1) * level, 9))
        if rank > points:
            raise InputError(
                f"The level {level:g} needs {math.ceil(round(level / (1 - level), 6)):,} held-out "
                f"points or more, and calibrate was given {points:,}. Give it more, or lower level."
            )
        return self.ratios[max(rank, 1) - 1]

    def interval(self, outputs: Tensor, factor: Tensor) -> Tensor:
        """Return the `(2, n, C)` lower and upper ends for `(members, n, C)` outputs."""
        spread, mean = torch.std_mean(outputs.double(), dim=0)
        half = factor.to(mean) * (spread + self.floor.to(mean))
        return torch.stack([mean - half, mean + half]).to(outputs.dtype)
