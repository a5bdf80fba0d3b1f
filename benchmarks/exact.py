"""Linearised members in float64, by none of the trainers' code."""

import numpy as np
import torch
from torch import Tensor

from benchmarks.problems import SEED, conditions, factory_of, tensors_of, training_of
from benchmarks.worker import Inputs, Work
from ntkvar.adapters.draws import draw_model
from ntkvar.config.training import Training
from ntkvar.kernels.products import Linearisation, jacobian_product

__all__ = ["conditions"]

MEMORY_MB = 4096
# The basis grows by this many vectors at a time, until the fit moves by under this share.
MORE_VECTORS, SETTLED = 10, 1e-6


def linearised_members(inputs: Inputs, device: str) -> Work:
    """Return the work of the variants plain, `c` and `a` of the first member."""
    x, y, x_test = (each.double() for each in tensors_of(inputs, device, "x", "y", "x_test"))
    own, shared = (
        draw_model(factory_of(inputs), SEED, *names).to(x) for names in (("member", 0), ("shared",))
    )

    def work() -> np.ndarray:
        with torch.no_grad():
            on_training, on_test = own(x), own(x_test)
        rows = []
        for start, share in ((own, 1), (own, 0), (shared, 1)):
            kernel = Linearisation(start, x, MEMORY_MB)
            alpha = _fit(kernel, (y - share * on_training).flatten(), training_of(inputs))
            rows.append(share * on_test + jacobian_product(start, x_test, kernel.pull_back(alpha)))
        return torch.stack(rows).numpy(force=True)

    return work


def _fit(kernel: Linearisation, residual: Tensor, training: Training) -> Tensor:
    """Descend within the span of `r, Θ r, Θ² r, ...`, for as long as widening it matters."""
    basis = (residual / residual.norm())[None]
    images, fitted = kernel.product(basis[0])[None], torch.zeros_like(residual)
    while True:
        for _ in range(min(MORE_VECTORS, len(residual) - len(basis))):
            new = images[-1]
            for _ in range(2):
                new = new - basis @ new @ basis
            basis = torch.cat([basis, (new / new.norm())[None]])
            images = torch.cat([images, kernel.product(basis[-1])[None]])
        values, vectors = np.linalg.eigh((basis @ images.T).numpy(force=True))
        wanted = (basis @ residual).numpy(force=True) @ vectors
        alpha, velocity = np.zeros((2, len(values)))
        for _ in range(training.epochs):
            velocity = training.momentum * velocity + 2 * (values * alpha - wanted) / len(residual)
            alpha -= training.learning_rate * velocity
        weights = torch.from_numpy(vectors @ alpha).to(basis)
        before, fitted = fitted, weights @ images
        if (fitted - before).norm() <= SETTLED * fitted.norm():
            return weights @ basis
