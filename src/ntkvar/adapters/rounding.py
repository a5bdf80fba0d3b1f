"""Noticing inputs that lose their differences in the model's type."""

import warnings

import torch
from torch import Tensor

from ntkvar.errors import ResultWarning

# Of a column's range.
TOLERATED_ERROR = 1e-3
# Fewer points may lie close together by chance.
MIN_POINTS = 3


def warn_of_rounding(given: Tensor, cast: Tensor, name: str) -> None:
    """Warn if `cast` has lost the differences within a column of `given`, as of timestamps."""
    narrows = cast.is_floating_point() and given.dtype != cast.dtype
    if not narrows or given.itemsize < cast.itemsize or len(given) < MIN_POINTS:
        return
    columns = (given if given.is_floating_point() else given.double()).reshape(len(given), -1)
    low, high = columns.amin(dim=0).double(), columns.amax(dim=0).double()
    size, extent = torch.maximum(low.abs(), high.abs()), high - low
    # A constant may come with noise in its last digits, which nobody misses.
    noise = 16 * torch.finfo(given.dtype).eps if given.is_floating_point() else 0
    at_risk = (extent > noise * size) & (
        torch.finfo(cast.dtype).eps * size > TOLERATED_ERROR * extent
    )
    for column in at_risk.nonzero().flatten().tolist():
        exact = columns[:, column].double()
        error = float((exact.to(cast.dtype) - exact).abs().max())
        if error > TOLERATED_ERROR * extent[column]:
            kind = str(cast.dtype).removeprefix("torch.")
            warnings.warn(
                f"Rounding to {kind} decides the result: it moves column {column} of {name} by up "
                f"to {error:.2g}, and that column's values span only {extent[column]:.2g}. "
                "Centre the inputs, or use a float64 model.",
                ResultWarning,
                stacklevel=2,
            )
            return
