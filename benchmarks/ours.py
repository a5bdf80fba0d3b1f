"""Our side of each case, through the calls that the pipeline makes."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch

from benchmarks.problems import SEED, conditions, factory_of, tensors_of, training_of
from benchmarks.worker import Inputs, Work
from ntkvar import empirical_ntk
from ntkvar.adapters.draws import draw_model
from ntkvar.kernels.features import Outputs
from ntkvar.kernels.products import Linearisation
from ntkvar.matmul import baddbmm
from ntkvar.runtime.config import PAPER_MEMORY_MB
from ntkvar.training.functions import predict_together
from ntkvar.training.members import MemberTrainer

__all__ = ["conditions"]

# On a GPU one product takes milliseconds, so a run takes several.
PRODUCTS = {"cpu": 1, "cuda": 20}


def kernel(inputs: Inputs, device: str, outputs: Outputs = "full") -> Work:
    """Return the work of the whole NTK."""
    model = draw_model(factory_of(inputs), SEED, "member", 0).to(device)
    (x,) = tensors_of(inputs, device, "x")
    return lambda: empirical_ntk(model, x, outputs=outputs).numpy(force=True)


def traced_kernel(inputs: Inputs, device: str) -> Work:
    """Return the work of the NTK's trace over the outputs."""
    return kernel(inputs, device, "trace")


def training_kernel(inputs: Inputs, device: str) -> Work:
    """Return the work of forming the kernel that a linearised member is fitted with."""
    start = _trainer(inputs, device).initial(0)
    return lambda: Linearisation(start.model, start.x, start.memory_mb).matrix[0].numpy(force=True)


def kernel_product(inputs: Inputs, device: str) -> Work:
    """Return the work of a linearised fit's products with its kernel."""
    start = _trainer(inputs, device).initial(0)
    vector = torch.from_numpy(inputs["y"]).to(device).flatten().double()
    start.product(vector)  # the first one stores the features
    return lambda: [start.product(vector) for _ in range(PRODUCTS[device])][-1].numpy(force=True)


def members(inputs: Inputs, device: str) -> Work:
    """Return the work of drawing and training each member, and of its predictions."""
    return _training(inputs, device, partial(_trainer, inputs, device))


def steps(inputs: Inputs, device: str) -> Work:
    """Return the same work with one trainer for all runs, for networks that are slow to draw."""
    return _training(inputs, device, cache(partial(_trainer, inputs, device)))


def matrix_product(inputs: Inputs, device: str) -> Work:
    """Return the work of one product of square matrices, which measures the machine."""
    x = torch.randn(1, size := inputs["size"].item(), size, device=device)
    return lambda: baddbmm(x.new_zeros(()), x, x.mT, beta=0)[0, 0].numpy(force=True)


def _trainer(inputs: Inputs, device: str) -> MemberTrainer:
    x, y = tensors_of(inputs, device, "x", "y")
    return MemberTrainer(
        factory_of(inputs), x, y, seed=SEED, device=x.device, memory_mb=PAPER_MEMORY_MB
    )


def _training(inputs: Inputs, device: str, trainer: Callable[[], MemberTrainer]) -> Work:
    (x_test,) = tensors_of(inputs, device, "x_test")
    indices, variants = range(inputs["members"].item()), inputs["variants"].tolist()
    wanted = [(variant, index) for index in indices for variant in variants]

    def work(**changes: object) -> np.ndarray:
        training = training_of(inputs).model_copy(update=changes)
        trained = dict(trainer().train_many(wanted, inputs["regime"].item(), training))
        return predict_together([trained[key] for key in wanted], x_test).numpy(force=True)

    return work
