"""Counting the operations that some work really spends in matrix products and convolutions."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

_aten = torch.ops.aten
# torch's own table, which lacks products in place and with vectors.
_FORMULAS: dict[Any, Callable[..., int]] = {
    **flop_registry,
    _aten.addmm_: flop_registry[_aten.addmm],
    _aten.baddbmm_: flop_registry[_aten.baddbmm],
    _aten.mv: lambda matrix, vector, **_: 2 * matrix.numel(),
}
if torch.backends.mkldnn.is_available():
    _FORMULAS[torch.ops.mkldnn._linear_pointwise] = lambda a, b, *_, **__: 2 * a.numel() * len(b)


class Counter(TorchDispatchMode):
    """`FlopCounterMode` also tracks modules, which `autograd.grad` does not allow."""

    total = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if formula := _FORMULAS.get(func.overloadpacket):
            self.total += formula(*args, out_val=result)
        return result
