"""Each point's derivatives: in some layers' outputs, and in the parameters of all others."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import Parameters, gradients, outputs, trainable
from ntkvar.adapters.inputs import Inputs
from ntkvar.kernels.layers import Layer, WeightLayer, observing


class Derivatives(NamedTuple):
    """Every tensor has a leading axis of points, and a derivative then one of outputs."""

    inputs: list[Tensor]
    """What each layer was given."""
    by_layer: list[Tensor]
    by_parameter: list[Tensor]


Differentiate = Callable[[nn.Module, list[Layer], list[str], Inputs], Derivatives]
"""Takes the model, the layers, the names of the other parameters, and the points."""


def all_at_once(model: nn.Module, layers: list[Layer], names: list[str], x: Inputs) -> Derivatives:
    """By vmap, which cannot follow control flow that depends on the data, nor some operators."""
    parameters = trainable(model)
    # Under vmap, the weights' order in memory alone decides that of the backward pass.
    weights = {id(layer.module.weight) for layer in layers if layer.channels_last}
    reordered = {
        name: p.detach().contiguous(memory_format=torch.channels_last)
        for name, p in parameters.items()
        if id(p) in weights
    }

    def point_outputs(
        probes: list[Tensor], others: Parameters, point: Inputs
    ) -> tuple[Tensor, list[Tensor]]:
        return _probed(model, layers, probes, point[None], others | reordered)

    jacobian = torch.func.jacrev(point_outputs, argnums=(0, 1), has_aux=True)
    others = {name: parameters[name].detach() for name in names}
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is a performance drop")
        each_point = torch.func.vmap(jacobian, in_dims=(None, None, 0))
        (by_probe, by_parameter), inputs = each_point(_probes(layers), others, x)
    return Derivatives(inputs, by_probe, list(by_parameter.values()))


def one_by_one(model: nn.Module, layers: list[Layer], names: list[str], x: Inputs) -> Derivatives:
    """By a backward pass for each output of each point, which is plain autograd."""
    parameters, probes = trainable(model), [probe.requires_grad_() for probe in _probes(layers)]
    wanted = [*probes, *(parameters[name] for name in names)]
    inputs, rows = [], []
    for point in x.split(1):
        with torch.enable_grad():
            values, seen = _probed(model, layers, probes, point)
            rows += [gradients(value, wanted, retain_graph=True) for value in values]
        inputs.append([each.detach() for each in seen])
    found = [torch.stack(parts).unflatten(0, (len(x), -1)) for parts in zip(*rows, strict=True)]
    given = [torch.stack(parts) for parts in zip(*inputs, strict=True)]
    return Derivatives(given, found[: len(layers)], found[len(layers) :])


def _probes(layers: list[Layer]) -> list[Tensor]:
    """The derivative in a zero that is added to a layer's output is that layer's sensitivity."""
    return [layer.module.weight.new_zeros(()).expand(layer.output_shape) for layer in layers]


def _probed(
    model: nn.Module,
    layers: list[Layer],
    probes: list[Tensor],
    point: Inputs,
    parameters: Parameters | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """Return the outputs of one point, and each layer's inputs."""
    probe_of = {layer.module: probe for layer, probe in zip(layers, probes, strict=True)}
    seen = {}

    def add_probe(module: WeightLayer, inputs: Tensor, output: Tensor) -> Tensor:
        seen[module] = inputs
        return output.add_(probe_of[module])

    with observing(probe_of, add_probe):
        result = outputs(model, point, parameters)
    return result[0], [seen[module] for module in probe_of]
