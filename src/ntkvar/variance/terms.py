"""The paper's terms of the variance, from drawn kernels and the initial function's moments.

Rows run over points and, within a point, over outputs. `X` is the training set, `x` the test set.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from ntkvar.kernels.products import Cholesky


@dataclass(frozen=True)
class Draw:
    """One initialisation, seen on the training rows and then the test rows."""

    kernel: Tensor
    """`Θ_j(X ∪ x, X)`, in the model's dtype."""
    function: Tensor
    """`f(X ∪ x, θ_j)`."""


@dataclass(frozen=True)
class Means:
    """Float64 means over initialisations, on the training rows and then the test rows."""

    kernel: Tensor
    """`Θ̄(X ∪ x, X)`."""
    function: Tensor
    covariance: Tensor
    """`K̄(X ∪ x, X)`."""
    test_variance: Tensor
    """The diagonal of `K̄(x, x)`."""


@dataclass(frozen=True)
class NoiseTerms:
    """The paper's terms, with each draw's contribution kept apart for error bars."""

    a: Tensor
    """`V^a` of each test row."""
    shares: dict[str, Tensor]
    """`(draws, test rows)` for `c`, `i`, `cor`, `res` and `gap`: their mean is the term."""
    jitter: float
    """The most that was added to the diagonal of a singular kernel."""
    misfits: Tensor
    """`(draws, training rows)`: about what jitter and rounding leave of each fit's residual."""


class MeanPredictor:
    """The converged linearised model that has the mean kernel."""

    def __init__(self, means: Means, ridge: float) -> None:
        n = means.kernel.shape[1]
        self.cholesky = Cholesky.of(means.kernel[:n], ridge)
        self.weights = self.solve_rows(means.kernel[n:])  # Q̄
        self.cross = means.covariance[n:] - self.weights @ means.covariance[:n]  # rᵀ
        explained = row_dots(self.weights, means.covariance[n:] + self.cross)
        # Zero at a training point, where rounding could leave it negative.
        self.variance = (means.test_variance - explained).clamp_min(0)  # V^a

    def solve_rows(self, rows: Tensor) -> Tensor:
        """Return `rows · Θ̄(X, X)⁻¹`."""
        return self.cholesky.solve(rows.T).T


def split_variance(
    draws: Iterable[Draw],
    means: Means,
    targets: Tensor,
    *,
    ridge: float = 0.0,
    dtype: torch.dtype = torch.float64,
    observe: Callable[[Tensor], None] = lambda weights: None,
) -> NoiseTerms:
    """Return the terms for `targets`, a vector over the training rows.

    `means.kernel` must be the sample mean of these same `draws`. Whatever is linear in the kernel
    noise then cancels exactly, which leaves the small residual visible. `ridge` is added to the
    diagonal of every kernel, and `dtype` is the precision in which the kernels were computed.
    `observe` is given each kernel's `Q_j = Θ_j(x,X) Θ_j(X,X)⁻¹`.
    """
    n = len(targets)
    shared_jitter = Cholesky.of(means.kernel[:n].to(dtype), ridge).jitter
    mean = MeanPredictor(means, ridge + shared_jitter)
    covariance, cross_solved = means.covariance[:n], mean.solve_rows(mean.cross)
    residuals = targets - means.function[:n]

    own_jitter, parts = mean.cholesky.jitter, []
    for draw in draws:
        noise = draw.kernel - means.kernel
        own = Cholesky.of(draw.kernel[:n], ridge + shared_jitter)
        own_jitter = max(own_jitter, own.jitter)
        exact = own.solve(draw.kernel[n:].T).T
        observe(exact)
        exact -= mean.weights  # P_j
        linear = mean.solve_rows(noise[n:] - mean.weights @ noise[:n])  # D_j A, P_j to first order
        function = draw.function - means.function
        rounding = torch.finfo(dtype).eps * draw.kernel[:n].diagonal().max()
        alpha = own.solve(targets - draw.function[:n])
        parts.append(
            {
                "c": (linear @ residuals) ** 2,
                "i": row_dots(linear @ covariance, linear),
                "cor": 2 * row_dots(linear @ noise[:n], cross_solved),
                "fit": exact @ residuals,
                "rest": row_dots(exact @ covariance, exact)
                - 2 * row_dots(exact - linear, mean.cross),
                "by_function": function[n:] - mean.weights @ function[:n],
                "by_kernel": exact @ (residuals - function[:n]),
                "misfit": (shared_jitter + own.jitter + rounding) * alpha,
            }
        )
    stacked = {name: torch.stack([part[name] for part in parts]) for name in parts[0]}
    return NoiseTerms(
        mean.variance, _shares(stacked), shared_jitter + own_jitter, stacked["misfit"]
    )


def _shares(parts: dict[str, Tensor]) -> dict[str, Tensor]:
    fit, by_function, by_kernel = (
        parts[name] - parts[name].mean(dim=0) for name in ("fit", "by_function", "by_kernel")
    )
    beyond_a = fit**2 + parts["rest"]
    shares = {name: parts[name] for name in ("c", "i", "cor")}
    shares["res"] = beyond_a - parts["c"] - parts["i"] - parts["cor"]
    # A plain member is by_function + by_kernel. The variance of the first is V^a, which is known
    # far better than its sample variance, so only the rest is taken from the sample.
    shares["gap"] = by_kernel**2 + 2 * by_function * by_kernel - beyond_a
    bessel = len(fit) / (len(fit) - 1)
    return {name: bessel * share for name, share in shares.items()}


def row_dots(left: Tensor, right: Tensor) -> Tensor:
    """Return the diagonal of `left · rightᵀ`."""
    return (left * right).sum(dim=1)
