"""Training a crossed design: every initial function from every set of starting weights."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from ntkvar.adapters.calling import count_outputs, outputs
from ntkvar.adapters.check import random_state
from ntkvar.adapters.conversion import as_inputs
from ntkvar.adapters.draws import training_copy
from ntkvar.adapters.factory import seeded
from ntkvar.adapters.inputs import Inputs
from ntkvar.config.training import Regime, Training
from ntkvar.devices import require_memory
from ntkvar.progress import Progress
from ntkvar.training.ensemble import warn_unconverged
from ntkvar.training.functions import predict_together
from ntkvar.training.members import MemberRequest, MemberTrainer
from ntkvar.variance.shares import crossed_shares

# The predictions, and the temporaries of their analysis.
_PREDICTION_COPIES = 4


def train_design(
    trainer: MemberTrainer, x_test: Any, regime: Regime, size: int, training: Training
) -> pd.DataFrame:
    """Return the shares from `size` functions on each of `size` kernels, and the plain ensemble.

    Only predictions are kept, and under cross entropy they are probabilities.
    """
    model = trainer.shared.model
    test = as_inputs(x_test, model, "x_test")
    orders = 2 if _training_is_random(trainer, regime, training) else 1
    shape = len(test), count_outputs(model, test)
    count = size * (size * orders + 1)
    require_memory(
        _PREDICTION_COPIES * 8 * count * np.prod(shape, dtype=float),
        f"A design of size {size:,}, with {count:,} members at {len(test):,} test points,",
        advice="Use a smaller size, or fewer test points.",
    )
    crossed, plain = np.empty((size, size, orders, *shape)), np.empty((size, *shape))
    requests = [MemberRequest("plain", kernel, training) for kernel in range(size)] + [
        MemberRequest("d", kernel, training, (function, order))
        for kernel, order, function in product(range(size), range(orders), range(size))
    ]
    fits, progress = [], Progress("members", count)
    for block in trainer.blocks(requests, regime):
        members = trainer.assess(trainer.train_block(block, regime))
        predictions = predict_together(list(members.values()), test).double()
        if training.loss == "cross_entropy":
            predictions = predictions.softmax(dim=-1)
        for request, values in zip(members, predictions.numpy(force=True), strict=True):
            if request.cell:
                function, order = request.cell
                crossed[function, request.member, order] = values
            else:
                plain[request.member] = values
        fits += [member.fit for member in members.values()]
        progress.report(len(fits))
    warn_unconverged(fits)
    return crossed_shares(crossed, plain)


def _training_is_random(trainer: MemberTrainer, regime: Regime, training: Training) -> bool:
    """Whether two members with the same function and starting weights can end up apart."""
    has_batches = "sgd" in regime and training.batch_size < len(trainer.x)
    if has_batches or training.augment or trainer.redraw:
        return True
    return "lin" not in regime and _draws_random_numbers(trainer.shared.model, trainer.x[:2])


@torch.no_grad()
def _draws_random_numbers(model: nn.Module, x: Inputs) -> bool:
    """Whether a pass in training mode advances a generator, as dropout does."""

    copy = training_copy(model)
    with seeded(0, x.device):
        before = random_state(x.device)
        outputs(copy, x)
        return random_state(x.device) != before
