"""Kernel ridge regression at every ridge from one eigendecomposition, and the choice of ridge."""

import numpy as np
from scipy.linalg import eigh

from ntkvar.pnc.intervals import Variance

# Multiples of the kernel's mean diagonal, so that the choice does not depend on its scale.
RELATIVE_RIDGES = np.logspace(-8, 0, 33)
# The ridge that predicts best trades variance for bias, and variance is the easier to estimate.
UNDERSMOOTHING = 2.0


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
