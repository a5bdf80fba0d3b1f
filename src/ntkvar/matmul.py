"""Matrix products that are faster on a CPU than torch's own.

Large float32 products go to oneDNN, which torch ships: torch calls MKL, which leaves AVX-512 unused
on AMD's processors and is then half as fast. Each choice depends on the processor and the shapes
alone, so bits repeat.
"""

import torch
from torch import Tensor
from torch.nn import functional

# Under this many multiplications, or with a narrower result, calling oneDNN gains nothing.
LEAST_WORK, SHORTEST_SIDE = 2**21, 32
# So many of a matrix's rows stay in a CPU's cache while several vectors pass over them.
PANEL_BYTES = 4 * 2**20
USES_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
# MKL has its best routines only there. An older torch does not name the processor.
IS_INTEL = "Intel" in getattr(torch.cpu, "get_capabilities", dict[str, str])().get("cpu_name", "")


def mm(a: Tensor, b: Tensor) -> Tensor:
    """Return the product of two matrices."""
    return _by_onednn(a[None], b[None], 1)[0] if prefers_onednn(a[None], b[None]) else a @ b


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return a dense layer's outputs."""
    if x.ndim != 2 or not prefers_onednn(x[None], weight.T[None]):
        return functional.linear(x, weight, bias)
    return mm(x, weight.T) if bias is None else mm(x, weight.T).add_(bias)


def addmm_(total: Tensor, a: Tensor, b: Tensor) -> None:
    """Add the product of two matrices to `total`."""
    if prefers_onednn(a[None], b[None]):
        total.add_(mm(a, b))
    else:
        total.addmm_(a, b)


def baddbmm(added: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """Return `torch.baddbmm` of the same arguments, up to rounding."""
    if not prefers_onednn(a, b):
        return torch.baddbmm(added, a, b, beta=beta, alpha=alpha)
    product = _by_onednn(a, b, alpha)
    return product.add_(added, alpha=beta) if beta else product


def baddbmm_(total: Tensor, a: Tensor, b: Tensor, *, beta: float, alpha: float) -> None:
    """Do as `total.baddbmm_` does, up to rounding."""
    if prefers_onednn(a, b):
        torch.add(_by_onednn(a, b, alpha), total, alpha=beta, out=total)
    else:
        total.baddbmm_(a, b, beta=beta, alpha=alpha)


def matvecs(matrix: Tensor, vectors: list[Tensor]) -> list[Tensor]:
    """Return `matrix @ vector` for each vector, whose bits do not depend on the others.

    On a CPU the time goes into reading a large matrix, so several vectors share each reading.
    """
    if not matrix.is_cpu or matrix.nbytes <= PANEL_BYTES:
        return [matrix @ vector for vector in vectors]
    if IS_INTEL:
        # MKL takes two at the speed of one. Its order of summation may depend on their number and
        # their addresses, so it always gets two, and each starts on a cache line.
        size = matrix.shape[1]
        even = torch.stack(vectors + vectors[: len(vectors) % 2])
        pairs = functional.pad(even, (0, -size % 16))[:, :size].split(2)
        products = [pair @ matrix.T for pair in pairs]
        return list(torch.cat(products)[: len(vectors)])
    panels = matrix.split(max(1, PANEL_BYTES // matrix[0].nbytes))
    parts = zip(*([panel @ vector for vector in vectors] for panel in panels), strict=True)
    return list(map(torch.cat, parts))


def prefers_onednn(a: Tensor, b: Tensor) -> bool:
    """Whether it gets this batch of products. Those that are large enough come one at a time."""
    return (
        USES_ONEDNN
        and (a.is_cpu, a.dtype, len(a)) == (True, torch.float32, 1)
        and a.numel() * b.shape[2] >= LEAST_WORK
        and min(a.shape[1], b.shape[2]) >= SHORTEST_SIDE
        and (b.is_contiguous() or b.mT.is_contiguous())
        # The operator has no derivative, and autocast does not know it.
        and not (torch.is_grad_enabled() and (a.requires_grad or b.requires_grad))
        and not torch.is_autocast_enabled("cpu")
    )


def _by_onednn(a: Tensor, b: Tensor, alpha: float) -> Tensor:
    left = a[0] if alpha == 1 else a[0] * alpha
    return torch.ops.mkldnn._linear_pointwise(left, b[0].T, None, "none", [], "")[None]
