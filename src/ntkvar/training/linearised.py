"""Training linearised models, each by the cheapest route that its settings allow."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ntkvar.adapters.calling import MEGABYTE, Parameters
from ntkvar.config.training import Training
from ntkvar.kernels.products import Linearisation
from ntkvar.training.block_lanczos import descend_jointly
from ntkvar.training.functions import Fit
from ntkvar.training.lanczos import TYPICAL_ITERATIONS, Descent, descend_together
from ntkvar.training.learners import KernelLearner, TangentLearner
from ntkvar.training.objective import Objective
from ntkvar.training.optimisers import AutogradBlock
from ntkvar.training.stepping import Checkpoint, descend
from ntkvar.training.targets import default_stop_loss

# Of the change of weights. A solve is doubtful if refining it once would add more than this.
TOLERATED_CORRECTION = 0.05
# Descents in one Krylov space. Beyond this, orthogonalising costs what the products save.
LARGEST_BLOCK = 12

Moved = tuple[Parameters, Fit]
"""`θ_t − θ_start`, and how training ended."""


def fit_without_steps(
    start: Linearisation, descents: Sequence[Descent], jointly: bool = False
) -> list[Moved]:
    """Fit several residuals in full batches, sharing each pass over the kernel.

    `jointly` is faster where the kernel is not stored, but lets each one's rounding depend on the
    others.
    """
    solved = iter(_descend(start, [d for d in descents if not d.training.converged], jointly))
    moved = ((start.pull_back(alpha), fit) for alpha, fit in solved)
    return [
        _converged(start, residual, training) if training.converged else next(moved)
        for residual, training, _ in descents
    ]


def fit_by_steps(
    start: Linearisation, objective: Objective, rate: float, checkpoint: Checkpoint | None
) -> Moved:
    """Step the kernel's coefficients if it fits in memory, and else the weights."""
    learner: KernelLearner | TangentLearner
    if start.matrix_fits and objective.training.stays_in_span:
        # The coefficients cancel heavily, so they take no lower precision.
        training = objective.training.model_copy(update={"precision": "float32"})
        learner, objective = KernelLearner(start), replace(objective, training=training, chunk=None)
    else:
        learner = TangentLearner(start.model)
    (fit,) = descend(AutogradBlock(learner, objective), rate, checkpoint)
    return learner.direction(), fit


def _descend(
    start: Linearisation, descents: list[Descent], jointly: bool
) -> list[tuple[Tensor, Fit]]:
    if not descents:
        return []
    # A block's space takes about half as many iterations, each with a float64 vector for each.
    fitting = int(start.memory_mb * MEGABYTE / (4 * TYPICAL_ITERATIONS * start.size))
    if jointly and not start.prefers_matrix and (size := min(fitting, LARGEST_BLOCK)) > 1:
        blocks = (descents[at : at + size] for at in range(0, len(descents), size))
        return [fit for block in blocks for fit in descend_jointly(start.block_product, block)]
    # Side by side, their bases take more memory, which only a stored kernel repays.
    return descend_together(start.products, descents, start.prefers_matrix)


def _converged(start: Linearisation, residual: Tensor, training: Training) -> Moved:
    """Solve, and measure on the network itself what the solution leaves."""
    ridge = training.ridge * start.size
    factor = start.factor(ridge)
    alpha = factor.solve(residual)
    direction = start.pull_back(alpha)
    left = residual.double() - start.push_forward(direction)
    unexplained = left - ridge * alpha
    small = training.stop_loss or default_stop_loss(
        residual.view(len(start.x), -1), False, training
    )
    converged = bool(unexplained.square().mean() < small)
    correction = start.pull_back(factor.solve(unexplained))
    doubtful = not converged or _norm(correction) > TOLERATED_CORRECTION * _norm(direction)
    return direction, Fit(None, float(left.square().mean()), converged, factor.jitter, doubtful)


def _norm(direction: Parameters) -> float:
    return float(torch.stack([part.norm() for part in direction.values()]).norm())
