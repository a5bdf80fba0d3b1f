"""`h* = ŝ(x) + k(x) (y − ŝ(X))` with `k(x) = Θ(x,X) (Θ(X,X) + λ n I)⁻¹`.

`λ` is the factor of `‖θ − θ_b‖²` beside the *mean* squared error, whatever the kernel's scale.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ntkvar.errors import NumericalError
from ntkvar.pnc.intervals import Sample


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
