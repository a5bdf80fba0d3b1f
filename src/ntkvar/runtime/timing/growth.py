"""Extending measurements at small sizes to a larger one."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import nnls

# A term with a smaller share of the last measurement may be noise, which its power would blow up.
LEAST_SHARE = 0.15


def extend(measured: Mapping[int, float], size: float, degree: int = 1) -> float:
    """Return the value at `size` of a polynomial without negative terms through `measured`."""
    if size in measured:
        return measured[int(size)]
    degree = min(degree, len(measured) - 1)
    largest = sorted(measured)[-degree - 2 :]
    last, values = largest[-1], np.array([measured[at] for at in largest])
    if not degree or values[-1] <= 0:
        return max(0.0, measured[last]) * size / last
    powers = np.vander(np.array(largest) / last, degree + 1, increasing=True)
    # Errors are relative, except where a value is next to nothing.
    weights = 1 / np.maximum(values, values[-1] / 16)
    terms = nnls(powers * weights[:, None], values * weights)[0]
    if degree > 1 and terms[-1] < LEAST_SHARE * terms.sum():
        return extend(measured, size, degree - 1)
    return float(np.polynomial.polynomial.polyval(size / last, terms))
