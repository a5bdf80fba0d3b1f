"""Products with the kernel of a network of dense layers, from its features alone."""

import torch
from torch import Tensor

from ntkvar.kernels.features import Features
from ntkvar.matmul import mm


class DenseKernel:
    """`Θ = Σ_layers (a aᵀ) ∘ (δ δᵀ)`, applied without forming it or passing through the network."""

    def __init__(self, features: Features) -> None:
        self._layers: list[tuple[Tensor, list[Tensor]]] = []
        for (a,), (delta,) in features.factored:
            points, fan_in = a.shape
            factors = [a @ a.T] if points < 2 * fan_in else [a.T, a]
            self._layers.append((delta.view(points, -1, delta.shape[-1]), factors))

    def product(self, vector: Tensor) -> Tensor:
        """Return `Θ vector` for a flat vector."""
        total = torch.zeros_like(vector)
        for delta, factors in self._layers:
            moved = (vector.view(len(delta), 1, -1) @ delta).squeeze(1)
            for factor in factors:
                moved = mm(factor, moved)
            total += (moved[:, None] @ delta.mT).flatten()
        return total
