"""Solves with a kernel matrix, always in float64."""

from dataclasses import dataclass

import psutil
import torch
from torch import Tensor

from ntkvar.errors import NumericalError, TooLargeError

GIGABYTE = 2**30
# Tried in turn, as multiples of the kernel's rounding level.
JITTER_LADDER = (0.0, 1e1, 1e2, 1e3, 1e4)


def require_memory(
    n_bytes: float, what: str, device: torch.device | None = None, advice: str = "Use fewer points."
) -> None:
    """Raise TooLargeError unless `n_bytes` are free: "`what` needs ... GB. `advice`"."""
    if device is not None and device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
    else:
        free = psutil.virtual_memory().available
    if n_bytes > free:
        raise TooLargeError(
            f"{what} needs {n_bytes / GIGABYTE:,.1f} GB, and {free / GIGABYTE:,.1f} GB are free. "
            f"{advice}"
        )


@dataclass(frozen=True)
class Cholesky:
    """The factor of `kernel + (ridge + jitter) I`."""

    factor: Tensor
    jitter: float
    """What had to be added to the diagonal of a singular kernel; 0 for any other."""

    @classmethod
    def of(cls, kernel: Tensor, ridge: float = 0.0) -> "Cholesky":
        """Factorise `kernel + ridge I`. The ridge is absolute: not scaled by trace or size."""
        # A pivot this small is rounding error, as from a duplicated point, even if it is positive.
        rounding = torch.finfo(kernel.dtype).eps * float(kernel.diagonal().max())
        diagonal = kernel.diagonal().double() + ridge
        matrix = kernel.to(torch.float64, copy=True)
        for multiple in JITTER_LADDER:
            matrix.diagonal().copy_(diagonal + multiple * rounding)
            factor, failed = torch.linalg.cholesky_ex(matrix)
            if not failed and factor.diagonal().min() ** 2 > 8 * rounding:
                return cls(factor, multiple * rounding)
            del factor
        raise NumericalError(
            "The kernel is not positive definite, even with a jitter of "
            f"{JITTER_LADDER[-1] * rounding:.1e}. Do the outputs depend on the parameters?"
        )

    def solve(self, rhs: Tensor) -> Tensor:
        """Return the float64 solution for a vector, or for each column of a matrix."""
        columns = rhs.to(self.factor).reshape(len(rhs), -1)
        half = torch.linalg.solve_triangular(self.factor, columns, upper=False)
        return torch.linalg.solve_triangular(self.factor.mT, half, upper=True).reshape(rhs.shape)
