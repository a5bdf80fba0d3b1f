"""Refusing a model whose last activation keeps its outputs from what the loss asks of them."""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import nn

from ntkvar.adapters.calling import gradients, outputs, trainable
from ntkvar.adapters.check import few_points
from ntkvar.adapters.inputs import Inputs
from ntkvar.config.training import Training
from ntkvar.errors import InputError
from ntkvar.training.targets import Targets

# What is added to a parameter, and the size of an output that then counts as unbounded.
PUSH, UNBOUNDED = 1e6, 100.0


def output_ranges(model: nn.Module, x: Inputs) -> Iterator[tuple[float, float]]:
    """Yield each output's least and greatest value, as one parameter at a time is pushed far.

    A model that ends in a linear layer is found to be unbounded in every output by the first push.
    """
    x, parameters = few_points(x), trainable(model)
    with torch.enable_grad():
        start = outputs(model, x)
        totals = start.sum(dim=0).unbind()
    least, most = start.detach().aminmax(dim=0)
    for column, total in enumerate(totals):
        slopes = None
        for place, (name, parameter) in reversed(list(enumerate(parameters.items()))):
            if least[column] < -UNBOUNDED and most[column] > UNBOUNDED:
                break
            slopes = slopes or gradients(total, list(parameters.values()), retain_graph=True)
            push = torch.where(slopes[place] < 0, -PUSH, PUSH)
            with torch.no_grad():
                pushed = [outputs(model, x, {name: parameter + step}) for step in (push, -push)]
            for row in torch.cat(pushed):
                least, most = least.fmin(row), most.fmax(row)
        yield float(least[column]), float(most[column])


def require_reachable(model: nn.Module, x: Inputs, targets: Targets, training: Training) -> None:
    """Refuse a network that cannot fit what was made of the user's targets."""
    if training.loss == "cross_entropy":
        if all(0 <= least < most <= 1 for least, most in islice(output_ranges(model, x), 2)):
            raise InputError(
                "cross_entropy needs logits, and the model's outputs stay between 0 and 1. End the "
                "model before its softmax or sigmoid."
            )
        return
    if targets.scaling:
        what, way_out = "standardised targets", ", or set standardise_targets to false"
    elif targets.classes is not None and targets.values.shape[1] == 1:
        what, way_out = "labels", ""
    else:
        return
    for column, (least, most) in enumerate(output_ranges(model, x)):
        lowest, highest = map(float, targets.values[:, column].aminmax())
        too_low, too_high = least > max(lowest, -UNBOUNDED), most < min(highest, UNBOUNDED)
        if lowest < highest and least < most and (too_low or too_high):
            bound = f"below {least:.3g}" if too_low else f"above {most:.3g}"
            raise InputError(
                f"Output {column} of the model never goes {bound}, but is trained on {what} from "
                f"{lowest:.3g} to {highest:.3g}. End the model before its last activation{way_out}."
            )
