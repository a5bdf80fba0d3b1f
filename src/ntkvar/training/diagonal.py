"""Momentum descent on a diagonal kernel, hundreds of steps at a time."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from ntkvar.config.training import Training
from ntkvar.training.functions import Fit, divergence

STEPS_AT_ONCE = 512


class _Stretch:
    """Equal steps, as the matrices that advance each `(α, momentum, 1)` by 0 to `steps` of them."""

    def __init__(
        self, eigenvalues: np.ndarray, size: int, training: Training, rate: float, steps: int
    ) -> None:
        beta = training.momentum
        curvature = 2 * eigenvalues / size + 2 * training.ridge
        stable = 2 * (1 + beta) / ((1 + 2 * beta) if training.nesterov else 1)
        if rate * curvature[-1] > stable:
            raise divergence(rate, f"the kernel allows {stable / curvature[-1]:.3g} at most")
        gradient = np.stack([curvature, 0 * curvature, np.full_like(curvature, -2 / size)], axis=1)
        momentum = gradient + np.array([0, beta, 0])
        update = gradient + beta * momentum if training.nesterov else momentum
        constant = np.broadcast_to([0.0, 0.0, 1.0], gradient.shape)
        step = np.stack([np.array([1, 0, 0]) - rate * update, momentum, constant], axis=1)
        # Only α is wanted on the way, which is the first row of each power.
        rows, whole = np.broadcast_to([1.0, 0, 0], (len(step), 1, 3)), step
        while rows.shape[1] < steps:
            rows, whole = np.concatenate([rows, rows @ whole], axis=1), whole @ whole
        self.steps, self.to_alpha, self.whole = rows.shape[1], rows, whole
        self._eigenvalues = eigenvalues
        self._least_kept = rows[..., 0].min(axis=1).clip(min=0)
        self._most_pushed = np.abs(eigenvalues[:, None] * rows[..., 1]).max(axis=1)
        self._most_held = np.abs(1 - rows[..., 0] - eigenvalues[:, None] * rows[..., 2]).max(axis=1)

    def least_residuals(self, state: np.ndarray) -> np.ndarray:
        """Bound from below the share of each first residual that is left at any of these steps."""
        now = np.abs(1 - self._eigenvalues * state[:, 0])
        pushed = self._most_pushed * np.abs(state[:, 1])
        return (self._least_kept * now - pushed - self._most_held).clip(min=0)


def descend_diagonal(
    eigenvalues: np.ndarray, first: np.ndarray, size: int, training: Training, rate: float
) -> tuple[np.ndarray, Fit]:
    """Return `α` after descending from the residual `first`, whose loss is a mean over `size`."""
    limit, threshold = training.step_limit(steps_per_epoch=1), training.loss_threshold
    state = np.tile([0.0, 0.0, 1.0], (len(eigenvalues), 1))
    step = 0
    for stretch in _stretches(eigenvalues, size, training, rate):
        is_last = step + stretch.steps > limit
        if is_last or np.square(first * stretch.least_residuals(state)).sum() / size < threshold:
            alphas = first * (stretch.to_alpha[:, : limit + 1 - step] @ state[..., None])[..., 0].T
            losses = np.square(first - eigenvalues * alphas).sum(axis=1) / size
            below = np.flatnonzero(losses < threshold)
            if below.size or is_last:
                break
        state = np.einsum("kij,kj->ki", stretch.whole, state)
        step += stretch.steps
    last = int(below[0]) if below.size else len(losses) - 1
    return alphas[last], Fit(step + last, float(losses[last]), bool(below.size) or not threshold)


def _stretches(
    eigenvalues: np.ndarray, size: int, training: Training, rate: float
) -> Iterator[_Stretch]:
    for step in range(training.warmup_steps):
        yield _Stretch(eigenvalues, size, training, rate * training.warmup_share(step), 1)
    yield from repeat(_Stretch(eigenvalues, size, training, rate, STEPS_AT_ONCE))
