"""Large float32 products on a CPU by oneDNN, which torch ships but does not use for them.

torch calls MKL, which leaves AVX-512 unused on AMD's processors and is then half as fast. The
choice depends on the processor and the shapes alone, so bits repeat. No gradient passes through.
"""

import torch
from torch import Tensor

# Under this many multiplications, or with a shorter side, calling oneDNN gains nothing.
LEAST_WORK, SHORTEST_SIDE = 2**21, 32
USES_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


def baddbmm(added: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """Return `torch.baddbmm` of the same arguments, up to rounding."""
    if not _prefers_onednn(a, b):
        return torch.baddbmm(added, a, b, beta=beta, alpha=alpha)
    product = _by_onednn(a, b, alpha)
    return product.add_(added, alpha=beta) if beta else product


def baddbmm_(total: Tensor, a: Tensor, b: Tensor, *, beta: float, alpha: float) -> None:
    """Do as `total.baddbmm_` does, up to rounding."""
    if _prefers_onednn(a, b):
        torch.add(_by_onednn(a, b, alpha), total, alpha=beta, out=total)
    else:
        total.baddbmm_(a, b, beta=beta, alpha=alpha)


def _prefers_onednn(a: Tensor, b: Tensor) -> bool:
    # Products that are large enough come one at a time.
    return (
        USES_ONEDNN
        and (a.is_cpu, a.dtype, len(a)) == (True, torch.float32, 1)
        and a.numel() * b.shape[2] >= LEAST_WORK
        and min(*a.shape[1:], b.shape[2]) >= SHORTEST_SIDE
        and (b.is_contiguous() or b.mT.is_contiguous())
    )


def _by_onednn(a: Tensor, b: Tensor, alpha: float) -> Tensor:
    left = a[0] if alpha == 1 else a[0] * alpha
    return torch.ops.mkldnn._linear_pointwise(left, b[0].T, None, "none", [], "")[None]
