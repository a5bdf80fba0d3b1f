"""Training networks from given weights: dense ones as a stack, and any other by autograd."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from torch import Tensor, nn

from ntkvar.adapters.calling import naming_failure
from ntkvar.adapters.check import is_plain
from ntkvar.adapters.draws import moving_buffers, share_frozen, training_copy
from ntkvar.models.layers import reorder_filters
from ntkvar.training.functions import Fit
from ntkvar.training.learners import NetworkLearner
from ntkvar.training.objective import Objective
from ntkvar.training.optimisers import AutogradBlock
from ntkvar.training.span import SpanLearner
from ntkvar.training.stack import Stack, stack_size
from ntkvar.training.stepping import Checkpoint, descend

Start = tuple[nn.Module, Objective]
"""A draw, which is copied and never changed, and its loss."""
Trained = tuple[nn.Module, Fit]


def block_size(start: Start, memory_mb: float) -> int:
    """Return how many networks like this one `train_block` takes."""
    return _stack_size(*start, memory_mb) or 1


def train_networks(starts: Sequence[Start], rate: float, memory_mb: float) -> list[Trained]:
    """Train any number of networks of one shape and the same settings, in full blocks."""
    size = block_size(starts[0], memory_mb)
    blocks = (starts[at : at + size] for at in range(0, len(starts), size))
    return [trained for block in blocks for trained in train_block(block, rate, memory_mb)]


def train_block(
    starts: Sequence[Start], rate: float, memory_mb: float, checkpoint: Checkpoint | None = None
) -> list[Trained]:
    """Train up to `block_size` networks. One's bits depend on its place and on their number."""
    if not _stack_size(*starts[0], memory_mb):
        (start,) = starts
        return [_by_autograd(*start, rate, memory_mb, checkpoint)]
    stack = Stack([model for model, _ in starts], [objective for _, objective in starts], memory_mb)
    fits = descend(stack, rate, checkpoint)
    models = [copy.deepcopy(model) for model, _ in starts]
    for place, model in enumerate(models):
        stack.write_weights(place, model)
    return list(zip(models, fits, strict=True))


def _stack_size(model: nn.Module, objective: Objective, memory_mb: float) -> int | None:
    is_known = is_plain(model) and isinstance(objective.batches.x, Tensor)
    return stack_size(model, objective, memory_mb) if is_known else None


def _by_autograd(
    start: nn.Module,
    objective: Objective,
    rate: float,
    memory_mb: float,
    checkpoint: Checkpoint | None,
) -> Trained:
    model = training_copy(start)
    reorder_filters(model)
    if any(buffer.is_floating_point() for buffer in moving_buffers(model)):
        # They may be statistics of the whole batch.
        objective = replace(objective, chunk=None)
    span = SpanLearner.of(model, objective.batches.x, objective.training, memory_mb)
    with nullcontext() if is_plain(model) else naming_failure(objective.batches.x):
        (fit,) = descend(AutogradBlock(span or NetworkLearner(model), objective), rate, checkpoint)
    if span:
        span.write_weights()
    return share_frozen(model.eval(), start), fit
