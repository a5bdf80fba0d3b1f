"""Kernel ridge regression: the kernel form of `h*`, and the choice of its ridge.

`h* = ŝ(x) + k(x) (y − ŝ(X))` with `k(x) = Θ(x,X) (Θ(X,X) + λ n I)⁻¹`. `λ` is the factor of
`‖θ − θ_b‖²` beside the *mean* squared error, whatever the kernel's scale.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh

from ntkvar.errors import NumericalError
from ntkvar.pnc.intervals import Sample, Variance

# Multiples of the kernel's mean diagonal, so that the choice does not depend on its scale.
RELATIVE_RIDGES = np.logspace(-8, 0, 33)
# The ridge that predicts best trades variance for bias, and variance is the easier to estimate.
UNDERSMOOTHING = 2.0


def solve_ridge(
    kernel: np.ndarray, ridge: float, rhs: np.ndarray, counts: np.ndarray | None = None
) -> np.ndarray:
    """Return `(Θ + λ n I)⁻¹ rhs`, or the same for a training set with row `i` `counts[i]` times.

    Copies of a row are merged into one with a smaller ridge, and their coefficients summed.
    """
    counts = np.ones(len(kernel)) if counts is None else counts
    rows = np.flatnonzero(counts)
    system = kernel[np.ix_(rows, rows)].astype(np.float64, copy=False)
    system[np.diag_indices_from(system)] += ridge * counts.sum() / counts[rows]
    try:
        # The transpose is the same matrix in LAPACK's order, which is factorised in place.
        factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError as error:
        raise NumericalError(
            f"The kernel is singular with a ridge of {ridge:g}, as with repeated rows. "
            "Use a larger ridge."
        ) from error
    solution = np.zeros(rhs.shape)
    solution[rows] = cho_solve(factor, rhs[rows], check_finite=False)
    return solution


def smoother(kernel: np.ndarray, cross: np.ndarray, ridge: float) -> np.ndarray:
    """Return `k(x)` as `(queries, n)`, from `Θ(X,X)` and `cross = Θ(x,X)`."""
    return solve_ridge(kernel, ridge, cross.T).T


class KernelFits(NamedTuple):
    """The kernel form of `h*` on several training sets."""

    coefficients: np.ndarray
    """`(n, sets)`."""
    offsets: np.ndarray

    @classmethod
    def of(
        cls,
        kernel: np.ndarray,
        ridge: float,
        samples: Sequence[Sample],
        prior: np.ndarray | float = 0.0,
    ) -> "KernelFits":
        """Fit every set of `samples`. `prior` is `ŝ(X)`."""
        column = np.reshape(prior, (-1, 1))
        coefficients = [
            solve_ridge(kernel, ridge, sample.targets - sample.means - column, sample.counts)
            for sample in samples
        ]
        return cls(np.hstack(coefficients), np.concatenate([sample.means for sample in samples]))

    def corrections(self, cross: np.ndarray) -> np.ndarray:
        """Return `h*(x) − ŝ(x)` as `(queries, sets)`, from `cross = Θ(x,X)`."""
        return self.offsets + cross @ self.coefficients


class Spectrum:
    """The smoothers `mean(y) + k(x) (y − mean(y))` of one kernel `Θ(X,X)`.

    `ridges` is `(r,)`, and `targets` is `(n, r)`, or `(n, 1)` to use the same ones for each ridge.
    `prior` is `ŝ(X)` as a column.
    """

    def __init__(self, kernel: np.ndarray) -> None:
        values, self._vectors = eigh(kernel, driver="evd", check_finite=False)
        self._values = np.maximum(values, 0)
        self._ones = self._vectors.sum(axis=0)
        self.mean_diagonal = float(self._values.mean())

    def coefficients(
        self, targets: np.ndarray, ridges: np.ndarray, prior: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Return `(Θ + λ n I)⁻¹ (y − mean(y) − ŝ(X))`. Times `λ n`, these are the residuals."""
        rotated = self._vectors.T @ (targets - targets.mean(axis=0) - prior)
        return self._vectors @ (self._inverse(ridges) * rotated)

    def held_out_residuals(
        self, targets: np.ndarray, ridges: np.ndarray, prior: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Return each target less the fit on all other rows, at the same `λ n`."""
        # Leaving a row out also moves the mean that is removed from the targets.
        shifts = (targets - targets.mean(axis=0)) / (len(targets) - 1)
        row_sums = self._vectors @ (self._inverse(ridges) * self._ones[:, None])
        coefficients = self.coefficients(targets, ridges, prior) + shifts * row_sums
        return coefficients / self.inverse_diagonal(ridges)

    def inverse_diagonal(self, ridges: np.ndarray) -> np.ndarray:
        """Return the diagonal of `(Θ + λ n I)⁻¹`, `(n, r)`."""
        return self._vectors**2 @ self._inverse(ridges)

    def effective_parameters(self, ridges: np.ndarray) -> np.ndarray:
        """Return the trace of `Θ (Θ + λ n I)⁻¹` for each ridge."""
        return self._values @ self._inverse(ridges)

    def residual_noise_shares(self, ridge: float) -> np.ndarray:
        """Return how much of white noise's variance stays in the residuals, by eigenvector."""
        n = len(self._values)
        unexplained = ridge * n / (self._values + ridge * n)
        return unexplained**2 * np.maximum(1 - self._ones**2 / n, 0)

    def squared_bias(self, cross: np.ndarray, diagonal: np.ndarray, ridge: float) -> np.ndarray:
        """Return the smoother's mean squared error on noiseless functions with covariance `Θ`.

        `cross` is `Θ(x,X)`, and `diagonal` is `Θ(x,x)` for each query.
        """
        n = len(self._values)
        rotated = cross @ self._vectors
        weights = rotated / (self._values + ridge * n)
        weights += np.outer(1 - weights @ self._ones, self._ones / n)
        explained = np.einsum("qi,qi->q", weights, 2 * rotated - weights * self._values)
        return np.maximum(diagonal - explained, 0)

    def _inverse(self, ridges: np.ndarray) -> np.ndarray:
        return 1 / (self._values[:, None] + ridges * len(self._values))


class RidgePath:
    """Residuals of `mean(y) + ŝ(x) + k(x) (y − mean(y) − ŝ(X))` on its training rows."""

    def __init__(self, kernel: np.ndarray, y: np.ndarray, prior: np.ndarray | float = 0.0) -> None:
        self.spectrum = Spectrum(kernel)
        self._y, self._prior = y[:, None], np.reshape(prior, (-1, 1))
        ridges = RELATIVE_RIDGES * self.spectrum.mean_diagonal
        errors = np.mean(self.spectrum.held_out_residuals(self._y, ridges, self._prior) ** 2, 0)
        self.chosen_ridge = float(ridges[errors.argmin()] / UNDERSMOOTHING)
        """Half the ridge with the least leave-one-out error."""

    def residuals(self, ridge: float) -> np.ndarray:
        """Return `y` less the fit."""
        coefficients = self.spectrum.coefficients(self._y, np.array([ridge]), self._prior)
        return ridge * len(self._y) * coefficients[:, 0]

    def held_out_residuals(self, ridge: float) -> np.ndarray:
        """Return the leave-one-out residuals."""
        return self.spectrum.held_out_residuals(self._y, np.array([ridge]), self._prior)[:, 0]

    def noise(self, ridge: float) -> Variance:
        """Estimate the mean noise variance, `E[Var(y|x)]`. It is unbiased if the fit is."""
        shares = self.spectrum.residual_noise_shares(ridge)
        variance = np.sum(self.residuals(ridge) ** 2) / shares.sum()
        return Variance(variance, float(shares.sum() ** 2 / np.sum(shares**2)))

    def prior_scale(self) -> float:
        """Return the `s²` at which a Gaussian process `s² Θ` expects the leave-one-out errors.

        Maximum likelihood would give a far larger one for targets that are smoother than `Θ`.
        """
        precisions = self.spectrum.inverse_diagonal(np.array([self.chosen_ridge]))[:, 0]
        return float(np.mean(self.held_out_residuals(self.chosen_ridge) ** 2 * precisions))
