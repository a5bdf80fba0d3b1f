"""Made-up inputs, whose outputs are saved with the weights to expose an edited model."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ntkvar.adapters.conversion import as_inputs
from ntkvar.adapters.inputs import Arguments, Bundle, Inputs, tensors_of

POINTS = 8


@dataclass(frozen=True)
class Part:
    """One tensor of a model's inputs, whose made-up values lie between `low` and `high`."""

    shape: list[int]
    dtype: str
    low: float
    high: float

    @classmethod
    def like(cls, x: Tensor) -> Self:
        """Describe training inputs by their sign and their order of magnitude."""
        shape, dtype = list(x.shape[1:]), str(x.dtype).removeprefix("torch.")
        if not x.is_floating_point():  # indices and masks: 0 and 1 are valid, if they occur
            return cls(shape, dtype, 0, int(x.any()))
        least, most = map(float, x.aminmax())
        high = 2.0 ** math.floor(math.log2(max(-least, most) or 1))
        return cls(shape, dtype, -high if least < 0 else 0, high)

    def draw(self, seed: int) -> Tensor:
        """Return the same points on any machine: NumPy never changes `RandomState`'s stream."""
        shares = np.random.RandomState(seed).random_sample((POINTS, *self.shape))
        values = torch.from_numpy(self.low + (self.high - self.low) * shares)
        dtype: torch.dtype = getattr(torch, self.dtype)
        return (values if dtype.is_floating_point else values.round()).to(dtype)


@dataclass(frozen=True)
class Probe:
    """How to make up inputs that a model takes. It holds no value of any training point."""

    parts: list[Part]
    arguments: Arguments | None
    """How the parts reach `forward`, or None for a single tensor."""

    @classmethod
    def like(cls, x: Inputs) -> Self:
        """Describe inputs of the same form as `x`."""
        call = x.call if isinstance(x, Bundle) and isinstance(x.call, Arguments) else None
        return cls(list(map(Part.like, tensors_of(x))), call)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Undo `dataclasses.asdict`."""
        call = saved["arguments"]
        arguments = call and Arguments(call["keys"] and tuple(call["keys"]), call["unpacked"])
        return cls([Part(**part) for part in saved["parts"]], arguments)

    def inputs(self, model: nn.Module) -> Inputs:
        """Return the made-up points, on the model's device."""
        tensors = [part.draw(seed) for seed, part in enumerate(self.parts)]
        x: Inputs = Bundle(tensors, self.arguments) if self.arguments else tensors[0]
        return as_inputs(x, model)
