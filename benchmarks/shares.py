"""The shares of a trained ensemble's variance, as a user asks for them, and member by member."""

import numpy as np
import torch
from torch import nn

from benchmarks.problems import SEED, conditions, factory_of, tensors_of, training_of
from benchmarks.worker import Inputs, Work
from ntkvar import decompose_variance
from ntkvar.adapters.draws import draw_model
from ntkvar.config.training import DEFAULT_MEMORY_MB
from ntkvar.kernels.products import Linearisation
from ntkvar.training.block_lanczos import block_lanczos
from ntkvar.training.members import MemberRequest, MemberTrainer
from ntkvar.variance.shares import crossed_shares

__all__ = ["conditions"]

# The residuals on one kernel of a design of size 4, and the iterations that are timed.
RESIDUALS, ITERATIONS = 5, 8


def mlp() -> nn.Module:
    """Return an ordinary MLP, with torch's initialisation."""
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def design(inputs: Inputs, device: str) -> Work:
    """Return the work of one call of `decompose_variance`, with the default working memory."""
    x, y, x_test = tensors_of(inputs, device, "x", "y", "x_test")
    arguments = factory_of(inputs), x, y.argmax(dim=1), x_test, inputs["members"].item()
    options = training_of(inputs).model_dump(exclude_defaults=True)
    options |= {"regime": inputs["regime"].item(), "seed": SEED, "device": device}
    return lambda: decompose_variance(*arguments, **options).to_numpy()


def members_alone(inputs: Inputs, device: str) -> Work:
    """Return the work of the same design, with each member fitted as an `Ensemble` of one is."""
    x, y, x_test = tensors_of(inputs, device, "x", "y", "x_test")
    regime, size, training = inputs["regime"].item(), inputs["members"].item(), training_of(inputs)
    shape = size, size, 2 if "sgd" in regime else 1

    def predictions(request: MemberRequest) -> np.ndarray:
        trainer = MemberTrainer(factory_of(inputs), x, y.argmax(dim=1), seed=SEED, device=x.device)
        outputs = trainer.assess(trainer.train_block([request], regime))[request].predict(x_test)
        return (outputs.softmax(-1) if training.loss != "mse" else outputs).numpy(force=True)

    def work() -> np.ndarray:
        plain = np.stack([predictions(MemberRequest("plain", k, training)) for k in range(size)])
        cells = [MemberRequest("d", k, training, (f, order)) for f, k, order in np.ndindex(shape)]
        crossed = np.reshape([predictions(cell) for cell in cells], (*shape, *plain.shape[1:]))
        return crossed_shares(crossed, plain).to_numpy()

    return work


def design_iterations(inputs: Inputs, device: str) -> Work:
    """Return the work of a fixed number of the `lin` design's iterations on one kernel."""
    x, y = tensors_of(inputs, device, "x", "y")
    model = draw_model(factory_of(inputs), SEED, "member", 0).to(device)
    residuals = torch.stack([y.roll(shift, 0).flatten() for shift in range(RESIDUALS)]).double()
    Linearisation(model, x[:2], DEFAULT_MEMORY_MB).product(y[:2].flatten())  # torch's lazy imports

    def work() -> np.ndarray:
        kernel = Linearisation(model, x, DEFAULT_MEMORY_MB)
        spaces = block_lanczos(kernel.block_product, residuals, rounding=0)
        return next(s for s in spaces if len(s.basis) >= RESIDUALS * ITERATIONS).eigenvalues

    return work
