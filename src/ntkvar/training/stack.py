"""Momentum descent on several dense networks at once, written out by hand.

Each tensor has a leading axis of members. `M ← β M + δᵀ a` is one product with an accumulator, so
no gradient is stored and no graph is built. A member that has stopped takes steps of size 0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import MEGABYTE
from ntkvar.config.training import Training
from ntkvar.devices import at_precision
from ntkvar.matmul import baddbmm, baddbmm_
from ntkvar.models.chain import DENSE, is_chain
from ntkvar.models.layers import WITH_DERIVATIVE
from ntkvar.models.parameterised import Scale
from ntkvar.training.batches import Draw, send
from ntkvar.training.objective import Objective
from ntkvar.training.span import prefers_span

# The members in a stack, by the most multiplications in one's forward pass: enough to keep the
# device busy, and a divisor of the usual ensemble sizes. Timing plays no part, so bits repeat.
STACK_SIZES = {"cpu": {5: 2e6}, "cuda": {20: 5e7, 10: 5e8, 5: 5e9}}
# Reading and writing an activation takes about as long as this many multiplications.
_ACTIVATION_COST = 64


@dataclass
class _Layer:
    """`activation(factor · W a + b)`."""

    module: nn.Linear
    factor: float
    activation: nn.Module | None = None


def stack_size(model: nn.Module, objective: Objective, memory_mb: float) -> int | None:
    """Return how many such networks are trained at once, or None if they cannot be stacked."""
    training, x = objective.training, objective.batches.x
    if training.optimizer != "sgd" or training.nesterov or training.augment:
        return None
    if not is_chain(model) or not (layers := _layers(model, x)):
        return None
    batch = math.ceil(len(x) / objective.batches.per_epoch)
    weights = sum(layer.module.weight.numel() for layer in layers)
    activations = batch * sum(layer.module.out_features for layer in layers)
    work = batch * weights + _ACTIVATION_COST * activations
    room = memory_mb * MEGABYTE / (4 * (weights + activations) * x.itemsize)
    if batch > (objective.chunk or batch) and room < 1:
        return None
    sizes = STACK_SIZES.get(x.device.type, {}).items()
    return next((size for size, most in sizes if work <= most and size <= room), 1)


class Stack:
    """A block of dense networks of one shape, each with its own start, targets and batches."""

    has_statistics = False

    def __init__(
        self, models: Sequence[nn.Module], objectives: Sequence[Objective], memory_mb: float
    ) -> None:
        self.size, self.objective, self._objectives = len(models), objectives[0], objectives
        training, x = self.objective.training, self.objective.batches.x
        self._training, self._x = training, x.flatten(1)
        self._layers = _layers(models[0], x)
        is_low = training.precision == "bfloat16" and x.dtype == torch.float32
        self._dtype = torch.bfloat16 if is_low else x.dtype
        self._members = torch.arange(self.size, device=x.device)[:, None]
        self._offsets = torch.stack([objective.whole_offset() for objective in objectives])
        self._targets = torch.stack([objective.targets for objective in objectives])
        self._zero = x.new_zeros((), dtype=self._dtype)

        linear = [[layer.module for layer in _layers(model, x)] for model in models]
        self._weights: list[list[Tensor]] = [
            [torch.stack([m.weight.detach() for m in modules])]
            + [torch.stack([m.bias.detach()[None] for m in modules]) for _ in _bias(modules[0])]
            for modules in zip(*linear, strict=True)
        ]
        # On a GPU, mini-batches are bound by the update, which is no smaller in the span.
        self._in_span = prefers_span(
            len(x), self._x.shape[1], x.itemsize, training, memory_mb
        ) and (x.is_cpu or self.objective.batches.per_epoch == 1)
        if self._in_span:
            scaled = self._layers[0].factor * self._x
            self._gram = (scaled @ scaled.T).add_(len(self._weights[0]) - 1)
            self._first_values = torch.stack([modules[0](scaled).detach() for modules in linear])
            self._weights[0] = [torch.zeros_like(self._first_values)]
        self._momenta = [list(map(torch.zeros_like, tensors)) for tensors in self._weights]
        self._pairs = [
            pair
            for tensors, momenta in zip(self._weights, self._momenta, strict=True)
            for pair in zip(tensors, momenta, strict=True)
        ]
        self._start = [weight.clone() for weight, _ in self._pairs if training.ridge]
        self.state = [tensor for pair in self._pairs for tensor in pair]

    def draws(self, epoch: int) -> list[Draw]:
        if (per_epoch := self.objective.batches.per_epoch) == 1:
            return [()]
        orders = torch.stack([objective.batches.order(epoch) for objective in self._objectives])
        return [(rows,) for rows in send(orders, self._x.device).tensor_split(per_epoch, dim=1)]

    def differentiate(self, draw: Draw) -> Tensor:
        beta, low = self._training.momentum, self._dtype
        with at_precision(self._training.precision, self._x.device):
            values, passed = self._forward(draw)
            loss, delta = _loss_and_slope(
                self._own(self._offsets, draw) + values,
                self._own(self._targets, draw),
                self._training,
            )
            delta = delta.to(low)
            for depth in reversed(range(len(self._layers))):
                inputs, weight, derivative = passed.pop()
                momenta, factor = self._momenta[depth], self._layers[depth].factor
                delta = derivative(delta) if derivative else delta
                if inputs is None:
                    self._accumulate_in_span(delta, draw)
                    break
                if low == momenta[0].dtype:
                    baddbmm_(momenta[0], delta.mT, inputs, beta=beta, alpha=factor)
                else:
                    momenta[0].mul_(beta).add_(delta.mT @ inputs, alpha=factor)
                for bias in momenta[1:]:
                    torch.add(delta.sum(1, keepdim=True), bias, alpha=beta, out=bias)
                if depth:
                    delta = baddbmm(self._zero, delta, weight, beta=0, alpha=factor)
        return loss

    def update(self, rate: Tensor, stopped: Tensor) -> None:
        rates = (rate.to(self._x.dtype) * (1 - stopped.to(self._x.dtype))).view(-1, 1, 1)
        for place, (weight, momentum) in enumerate(self._pairs):
            if self._training.ridge:
                momentum.add_(weight - self._start[place], alpha=2 * self._training.ridge)
            if self._training.weight_decay:
                momentum.add_(weight, alpha=self._training.weight_decay)
            weight.addcmul_(momentum, rates, value=-1)

    @torch.no_grad()
    def write_weights(self, place: int, model: nn.Module) -> None:
        """Move `model`, a copy of the start of the member at `place`, to where training ended."""
        for depth, layer in enumerate(_layers(model, self.objective.batches.x)):
            module, tensors = layer.module, [tensor[place] for tensor in self._weights[depth]]
            if self._in_span and not depth:
                module.weight.addmm_(tensors[0].T, self._x, alpha=layer.factor)
                for bias in _bias(module):
                    bias.add_(tensors[0].sum(dim=0))
            else:
                for parameter, tensor in zip(module.parameters(), tensors, strict=True):
                    parameter.copy_(tensor.view_as(parameter))

    def _forward(self, draw: Draw) -> tuple[Tensor, list[tuple[Any, Any, Any]]]:
        """Return the outputs, and each layer's inputs, weights and activation's derivative."""
        values: Any = None if self._in_span else self._shared(self._x, draw).to(self._dtype)
        passed = []
        for layer, tensors in zip(self._layers, self._weights, strict=True):
            inputs, weight, derivative = values, None, None
            if inputs is None:
                start, gram = self._own(self._first_values, draw), self._shared(self._gram, draw)
                values = baddbmm(start, gram, tensors[0]).to(self._dtype)
            else:
                weight, *bias = (tensor.to(self._dtype) for tensor in tensors)
                added = bias[0] if bias else self._zero
                values = baddbmm(added, inputs, weight.mT, beta=len(bias), alpha=layer.factor)
            if module := layer.activation:
                values, derivative = WITH_DERIVATIVE[type(module)](module, values)
            passed.append((inputs, weight, derivative))
        return values, passed

    def _accumulate_in_span(self, delta: Tensor, draw: Draw) -> None:
        (momentum,), beta = self._momenta[0], self._training.momentum
        if not draw:
            torch.add(delta, momentum, alpha=beta, out=momentum)
            return
        for own, rows, slope in zip(momentum.mul_(beta), draw[0], delta, strict=True):
            own.index_add_(0, rows, slope.to(own))

    def _shared(self, table: Tensor, draw: Draw) -> Tensor:
        """Return each member's batch of a table that has a row for each point."""
        return nn.functional.embedding(draw[0], table) if draw else table.expand(self.size, -1, -1)

    def _own(self, tables: Tensor, draw: Draw) -> Tensor:
        """Return each member's batch of its own table."""
        if not draw:
            return tables
        rows = torch.add(draw[0], self._members, alpha=tables.shape[1])
        return nn.functional.embedding(rows, tables.flatten(0, 1))


def _layers(chain: Any, x: Tensor) -> list[_Layer]:
    """Return the layers of a dense chain, or none if it is anything else."""
    layers: list[_Layer] = []
    factor, is_flat = 1.0, x.ndim == 2
    for module in chain:
        if type(module) is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1):
            is_flat = is_flat or x.ndim > 2
        elif type(module) is Scale:
            factor *= module.factor
        elif type(module) in DENSE and is_flat:
            layers.append(_Layer(module, factor))
            factor = 1.0
        elif type(module) in WITH_DERIVATIVE and factor == 1 and layers:
            if layers[-1].activation:
                return []
            layers[-1].activation = module
        else:
            return []
    return layers if factor == 1 else []


def _bias(module: nn.Linear) -> list[Tensor]:
    return [] if module.bias is None else [module.bias]


def _loss_and_slope(values: Tensor, targets: Tensor, training: Training) -> tuple[Tensor, Tensor]:
    """Return each member's `mean_loss`, and its derivative in `values`."""
    _, points, outputs = values.shape
    if training.loss == "mse":
        errors = values - targets
        return errors.square().mean(dim=(1, 2)), errors * (2 / (points * outputs))
    logs = values.log_softmax(dim=2)
    slope = logs.exp() * targets.sum(dim=2, keepdim=True) - targets
    return -(logs * targets).sum(dim=(1, 2)) / points, slope / points
