"""Full-batch training of a linearised model, without taking its steps.

After `t` steps the weights have moved by `Jᵀ α`, where `α` is a polynomial in the kernel applied
to the first residual. A few dozen Lanczos iterations give a small tridiagonal matrix that stands
in for the kernel, and in its eigenbasis each step is a few scalar operations.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ntkvar.config.training import Training
from ntkvar.errors import NumericalError
from ntkvar.progress import Progress
from ntkvar.training.functions import Fit, divergence

Product = Callable[[Tensor], Tensor]
Products = Callable[[list[Tensor]], list[Tensor]]

MAX_ITERATIONS = 3000
TYPICAL_ITERATIONS = 100
STEPS_AT_ONCE = 512


class Descent(NamedTuple):
    """Momentum descent from a flat first residual."""

    residual: Tensor
    training: Training
    learning_rate: float


@dataclass(frozen=True)
class Krylov:
    """An orthonormal basis of `span(r, Θr, Θ²r, …)`, and the kernel's eigenpairs within it."""

    basis: Tensor
    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    leak: np.ndarray
    """In each column, the part of `Θ · eigenvector` that lies outside the basis."""

    def lift(self, coordinates: np.ndarray) -> Tensor:
        """Return the full vector with these coordinates in the eigenbasis."""
        return torch.from_numpy(self.eigenvectors @ coordinates).to(self.basis) @ self.basis


class _Iteration:
    """A Krylov space that grows by each product that it is given."""

    def __init__(self, start: Tensor, rounding: float) -> None:
        self._rounding, self._limit = rounding, min(len(start), MAX_ITERATIONS)
        self._basis = (start / start.norm())[None]
        self._entries: list[Tensor] = []
        self._leaks: list[Tensor] = []
        self._next_check = 1
        self.is_exhausted = False

    @property
    def newest(self) -> Tensor:
        """The vector whose product is wanted next."""
        return self._basis[len(self._leaks)]

    def grow(self, vector: Tensor) -> Krylov | None:
        """Take in `Θ newest`. Now and then, and at the end, return the space so far."""
        self._entries.append(vector @ self.newest)
        size = len(self._leaks) + 1
        basis = self._basis[:size]
        for _ in range(2):  # one pass leaves the basis only roughly orthogonal
            vector = vector - (basis @ vector) @ basis
        self._leaks.append(vector.norm())
        if size < self._limit:
            if size == len(self._basis):
                self._basis = torch.cat([basis, torch.empty_like(basis[: self._limit - size])])
            self._basis[size] = vector / self._leaks[-1].clamp(min=torch.finfo(vector.dtype).tiny)
            if size < self._next_check:
                return None
        self._next_check += max(8, size // 8)
        return self._space()

    def _space(self) -> Krylov:
        # Only here are numbers read from the device, so the space may have ended a little earlier.
        diagonal, leaks = torch.stack(self._entries + self._leaks).view(2, -1).numpy(force=True)
        ends = np.flatnonzero(leaks <= self._rounding * np.maximum.accumulate(diagonal))
        size = int(ends[0]) + 1 if ends.size else len(leaks)
        if not math.isfinite(leaks[size - 1]):
            raise NumericalError("The kernel is not finite: the model's gradients overflow.")
        self.is_exhausted = bool(ends.size) or size == self._limit
        tridiagonal = np.diag(diagonal[:size]) + np.diag(leaks[: size - 1], -1)
        values, vectors = np.linalg.eigh(tridiagonal)
        return Krylov(self._basis[:size], values, vectors, leaks[size - 1] * vectors[-1:])


def lanczos(product: Product, start: Tensor, rounding: float) -> Iterator[Krylov]:
    """Yield ever larger Krylov spaces of `start`, until they hold all that `product` can reach."""
    iteration = _Iteration(start, rounding)
    while not iteration.is_exhausted:
        if space := iteration.grow(product(iteration.newest)):
            yield space


def top_eigenvalue(product: Product, start: Tensor, rounding: float) -> float:
    """Return the kernel's largest eigenvalue, to about a percent."""
    estimate = 0.0
    for space in lanczos(product, start, rounding):
        previous, estimate = estimate, float(space.eigenvalues[-1])
        if estimate <= 1.01 * previous:
            break
    return estimate


def descend_together(
    products: Products, descents: Sequence[Descent], at_once: bool = True
) -> list[tuple[Tensor, Fit]]:
    """Return for each descent the `α` that stepping would reach, and how it would end.

    No bit of one depends on the others. Descents from equal residuals, such as those to several
    stopping losses, share one space. With `at_once`, all spaces grow side by side, so that one
    pass over the kernel serves them all.
    """
    results: dict[int, tuple[Tensor, Fit]] = {}
    pending: list[tuple[_Iteration, list[int]]] = []
    for place, (residual, _, _) in enumerate(descents):
        twins = (places for _, places in pending if residual.equal(descents[places[0]].residual))
        if not residual.any():
            results[place] = residual.double(), Fit(steps=0, loss=0.0, converged=True)
        elif places := next(twins, None):
            places.append(place)
        else:
            pending.append((_Iteration(residual.double(), _rounding(residual)), [place]))
    progress = None
    while pending:
        active = pending if at_once else pending[:1]
        vectors = products([iteration.newest for iteration, _ in active])
        # The first product may have formed the kernel, which says nothing of the time left.
        progress = progress or Progress("Lanczos iterations", TYPICAL_ITERATIONS, done=1)
        for (iteration, places), vector in zip(active, vectors, strict=True):
            if not (space := iteration.grow(vector)):
                continue
            for place in list(places):
                first = float(descents[place].residual.double().norm()) * space.eigenvectors[0]
                if settled := settle(products, space, descents[place], first):
                    results[place] = settled
                    places.remove(place)
            size = len(space.basis)
            if places and iteration.is_exhausted:
                raise NumericalError(
                    f"The linearised fit did not settle in {size:,} Lanczos iterations. "
                    "Standardise the inputs, stop earlier, or use a float64 model."
                )
            progress.report(size, total=max(TYPICAL_ITERATIONS, size + size // 4))
        if not any(places for _, places in active):
            progress = None  # the next space counts from its own first iteration
        pending = [(iteration, places) for iteration, places in pending if places]
    return [results[place] for place in range(len(descents))]


def settle(
    products: Products, space: Krylov, descent: Descent, first: np.ndarray
) -> tuple[Tensor, Fit] | None:
    """Return the descent within `space`, if its true residual agrees with the small matrix's.

    `first` is its first residual in the eigenbasis. The small matrix alone can report a loss that
    the full problem has not reached.
    """
    rounding, residual = _rounding(descent.residual), descent.residual.double()
    alpha, fit = descend_diagonal(
        space.eigenvalues, first, len(residual), descent.training, descent.learning_rate
    )
    remaining = first - space.eigenvalues * alpha
    product_error = 4 * rounding * space.eigenvalues[-1] * np.linalg.norm(alpha)
    allowed = 3 * math.sqrt(rounding) * np.linalg.norm(remaining) + product_error
    # The mismatch in exact arithmetic; it saves the product while the space is far too small.
    if np.linalg.norm(space.leak @ alpha) > allowed:
        return None
    solution = space.lift(alpha)
    mismatch = residual - products([solution])[0] - space.lift(remaining)
    return (solution, fit) if mismatch.norm() <= 2 * allowed else None


def _rounding(residual: Tensor) -> float:
    return torch.finfo(residual.dtype).eps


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
    """Return `α` for a diagonal kernel and the residual `first`. Losses are means over `size`."""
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
