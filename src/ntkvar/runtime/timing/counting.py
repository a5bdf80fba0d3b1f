"""Counting the operations of a real pass through a model."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ntkvar.adapters.factory import model_factory
from ntkvar.config.training import ModelSettings
from ntkvar.data.task import Task
from ntkvar.runtime.operations import Operations, Sizes


def sizes_of(task: Task) -> Sizes:
    """Return the true sizes of a task."""
    queries = len(task.x_test) + sum(map(len, task.ood.values()))
    return Sizes(len(task.x_train), queries, task.x_train.shape[1:], task.count_outputs())


def count_operations(settings: ModelSettings, task: Task, loss: str = "mse") -> Operations:
    """Count a pass of one point. A built-in network needs no weights for that."""
    shape, outputs = task.x_train.shape[1:], task.count_outputs(loss)
    with torch.device("cpu" if ":" in settings.architecture else "meta"):
        model = model_factory(settings, shape, outputs)().eval()
        x = torch.zeros(1, *shape, dtype=next(model.parameters()).dtype)
    with FlopCounterMode(display=False) as counter:
        total = model(x).sum()
        forward = counter.get_total_flops()
        total.backward()
    # A dense layer's share of the kernel is a product of two Gram matrices.
    dense = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    grams = sum(layer.out_features + layer.in_features / outputs**2 for layer in dense)
    others = _count_weights(model) - sum(map(_count_weights, dense))
    # A model may have no product at all, and its counts are divided by.
    return Operations(outputs, forward or 1, counter.get_total_flops() or 1, 2 * (grams + others))


def _count_weights(module: nn.Module) -> int:
    return sum(p.numel() for p in module.parameters() if p.requires_grad)
