"""What the trials of a fast route against plain autograd have in common."""

import torch
from torch import Tensor, nn

from ntkvar.adapters.check import rounding_of
from ntkvar.adapters.inputs import Inputs

# Weights on the outputs this large show up a hook that clips gradients.
LARGE = 2.0**8
# A gradient under this share of the whole may be mere rounding, as that of an attention key's bias.
SMALL_SHARE = 1e-3


def tolerance_of(model: nn.Module, x: Inputs) -> float:
    """Return the relative difference between two routes that rounding may explain."""
    rounding = rounding_of(model, x)
    return max(4 * rounding, min(rounding**0.5, 1e-3))


def random_like(like: Tensor, generator: torch.Generator) -> Tensor:
    """Return normal numbers that are the same on every device."""
    return torch.randn(like.shape, generator=generator).to(like)


def scales_of(gradients: list[Tensor]) -> Tensor:
    """Return the size against which the error of each gradient is judged."""
    norms = torch.stack([gradient.norm().double() for gradient in gradients])
    return norms.clamp(min=SMALL_SHARE * float(norms.norm()) or 1.0)
