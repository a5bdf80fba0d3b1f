"""Several descents on one kernel in one Krylov space, which takes fewer products than one each.

Every descent meets the tolerance of `lanczos`, but within it depends on the others. So this is
for members that are not stored one by one.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ntkvar.progress import Progress
from ntkvar.training.functions import Fit
from ntkvar.training.lanczos import (
    MAX_ITERATIONS,
    TYPICAL_ITERATIONS,
    Descent,
    Krylov,
    descend_together,
    settle,
)

BlockProduct = Callable[[Tensor], Tensor]

# Relative to the largest, a shorter direction could not be kept orthogonal to the basis.
_SHORTEST = 1e-10


def descend_jointly(product: BlockProduct, descents: Sequence[Descent]) -> list[tuple[Tensor, Fit]]:
    """Return what `descend_together` does. `product` applies the kernel to each row."""

    def products(vectors: list[Tensor]) -> list[Tensor]:
        return list(product(torch.stack(vectors)))

    residuals = torch.stack([descent.residual for descent in descents])
    rounding, residuals = torch.finfo(residuals.dtype).eps, residuals.double()
    results: list[tuple[Tensor, Fit]] = []
    progress = Progress("Lanczos iterations", TYPICAL_ITERATIONS)
    for space in block_lanczos(product, residuals, rounding):
        start = space.basis[: len(descents)]
        firsts = (residuals @ start.T).numpy(force=True) @ space.eigenvectors[: len(start)]
        for descent, first in list(zip(descents, firsts, strict=True))[len(results) :]:
            if not (settled := settle(products, space, descent, first)):
                break
            results.append(settled)
        if len(results) == len(descents):
            break
        size = len(space.basis) // len(descents)
        progress.report(size, total=max(TYPICAL_ITERATIONS, size + size // 4))
    # Whatever the shared space was too small for gets its own, or its error.
    return results + descend_together(products, descents[len(results) :], at_once=False)


def block_lanczos(product: BlockProduct, start: Tensor, rounding: float) -> Iterator[Krylov]:
    """Yield ever larger Krylov spaces of the rows of `start`."""
    block, _ = _orthonormal(start, rounding * start.norm())
    basis, projected = block[:0], np.zeros((0, 0))
    size = previous = next_check = 0
    while len(block) and size + len(block) <= MAX_ITERATIONS:
        end = size + len(block)
        if end > len(basis):
            basis, filled = block.new_empty(2 * end, block.shape[1]), basis[:size]
            basis[:size] = filled
        basis[size:end] = block
        vectors, entries = product(block), block.new_zeros(len(block), end)
        if not vectors.isfinite().all():
            return
        # The last two blocks hold all but rounding error, which a pass over the basis removes.
        for first in (previous, 0):
            overlaps = vectors @ basis[first:end].T
            vectors.addmm_(overlaps, basis[first:end], alpha=-1)
            entries[:, first:] += overlaps
        projected = np.pad(projected, (0, len(block)))
        projected[size:] = entries.numpy(force=True)
        block, leak = _orthonormal(vectors, rounding * projected.diagonal().max())
        previous, size = size, end
        if size >= next_check or not len(block):
            next_check = size + size // 16 + 1
            values, eigenvectors = np.linalg.eigh(projected)  # reads the lower triangle
            yield Krylov(basis[:size], values, eigenvectors, leak @ eigenvectors[previous:])


def _orthonormal(rows: Tensor, noise: Tensor | float) -> tuple[Tensor, np.ndarray]:
    """Return a basis of what the rows span above `noise`, and their coordinates as columns."""
    q, r = torch.linalg.qr(rows.T)
    rotation, lengths, _ = torch.linalg.svd(r, full_matrices=False)
    kept = (lengths > noise) & (lengths > _SHORTEST * lengths[0])
    return rotation[:, kept].T @ q.T, r.numpy(force=True)
