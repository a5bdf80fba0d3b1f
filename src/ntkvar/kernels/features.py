"""What a block of points contributes to the kernel, and the kernel between two such blocks."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ntkvar.kernels.layers import Layer, WeightLayer, find_layers, observing
from ntkvar.models.evaluation import MEGABYTE, Parameters, count_outputs, outputs, trainable

# A CPU takes so few points at a time that their patches and sensitivities stay in its cache.
CACHE_BYTES = 16 * MEGABYTE
# Rows of the kernel's upper triangle in one product: full speed, with little done twice.
PANEL_ROWS = 1024


@dataclass(frozen=True)
class Features:
    """The Jacobian of a block of `n` points with `C` outputs, in pieces."""

    factored: list[tuple[Tensor, Tensor]]
    """Activations `(T, n, fan_in)` and sensitivities `(T, n·C, units)` of layers in Gram form."""
    gradients: list[Tensor]
    """`(n·C, parameters)` for everything else."""
    deferred: list[tuple[Tensor, Tensor]]
    """Activations `(n, T, fan_in)` and sensitivities `(n, C, T, units)` of layers whose gradients
    are too large to hold. Only `add_deferred` reads them."""

    @classmethod
    def joined(cls, parts: list["Features"]) -> "Features":
        """Return the features of all the parts' points."""
        factored = [
            (torch.cat([a for a, _ in layer], 1), torch.cat([delta for _, delta in layer], 1))
            for layer in zip(*(part.factored for part in parts), strict=True)
        ]
        gradients = zip(*(part.gradients for part in parts), strict=True)
        deferred = [
            (torch.cat([a for a, _ in layer]), torch.cat([delta for _, delta in layer]))
            for layer in zip(*(part.deferred for part in parts), strict=True)
        ]
        return cls(factored, [torch.cat(layer) for layer in gradients], deferred)

    def add_kernel(self, other: "Features", block: Tensor) -> None:
        """Add the kernel between these points and `other`'s to `block`, `(n·C, m·C)`."""
        for left, right in zip(self.gradients, other.gradients, strict=True):
            block.addmm_(left, right.T)
        for (a, delta), (other_a, other_delta) in zip(self.factored, other.factored, strict=True):
            positions, n, m = len(a), a.shape[1], other_a.shape[1]
            by_point = block.view(n, -1, m, len(block) // n)
            for t in range(positions):
                inputs = (a[t] @ other_a.flatten(0, 1).T).view(n, 1, positions, m, 1)
                sensitivities = delta[t] @ other_delta.flatten(0, 1).T
                sensitivities = sensitivities.view(n, -1, positions, m, by_point.shape[-1])
                for u in range(positions):
                    by_point.addcmul_(inputs[:, :, u], sensitivities[:, :, u])


class FeatureMap:
    """Computes the features of a model in evaluation mode, by the cheapest exact route."""

    def __init__(self, model: nn.Module, x: Tensor) -> None:
        self._model = model
        self.n_outputs = count_outputs(model, x)
        self._layers = find_layers(model, x)
        covered = {id(p) for layer in self._layers for p in layer.module.parameters()}
        self._others = {n: p.detach() for n, p in trainable(model).items() if id(p) not in covered}
        # Under vmap, the weights' order in memory alone decides that of the backward pass.
        reordered = {id(layer.module.weight) for layer in self._layers if layer.channels_last}
        self._reordered = {
            name: p.detach().contiguous(memory_format=torch.channels_last)
            for name, p in trainable(model).items()
            if id(p) in reordered
        }
        self._vectorised = True
        self.defers = False
        """Whether to keep `a` and `δ` in place of a layer's gradients, where they are smaller."""
        try:
            self._all_at_once(x[:1])
        except RuntimeError:
            # vmap cannot follow control flow that depends on the data, nor some operators.
            self._layers, self._others, self._vectorised = [], trainable(model), False

    @property
    def layers(self) -> list[Layer]:
        """The layers whose share has a closed form."""
        return self._layers

    @property
    def is_dense(self) -> bool:
        """Whether every parameter belongs to a dense layer that is applied once."""
        return not self._others and all(layer.positions == 1 for layer in self._layers)

    @property
    def numbers_per_point(self) -> int:
        """The size of one point's features."""
        size = self.n_outputs * sum(p.numel() for p in self._others.values())
        for layer in self._layers:
            if layer.prefers_gram(self.n_outputs) or self._is_deferred(layer):
                size += layer.positions * (layer.fan_in + self.n_outputs * layer.units)
            else:
                size += self.n_outputs * layer.units * layer.fan_in
        return size

    @property
    def scratch_per_point(self) -> int:
        """The numbers that one point's layer inputs and sensitivities take on the way."""
        return sum(
            layer.positions * (layer.fan_in + self.n_outputs * layer.units)
            for layer in self._layers
        )

    def __call__(self, x: Tensor) -> Features:
        if not self._vectorised:
            return self._one_by_one(x)
        points = max(1, CACHE_BYTES // (1 + self.scratch_per_point * x.itemsize))
        if not x.is_cpu or len(x) <= points:
            return self._all_at_once(x)
        return Features.joined([self._all_at_once(part) for part in x.split(points)])

    def _is_deferred(self, layer: Layer) -> bool:
        pieces = layer.positions * (layer.fan_in + self.n_outputs * layer.units)
        return self.defers and pieces < self.n_outputs * layer.units * layer.fan_in

    def _all_at_once(self, x: Tensor) -> Features:
        modules = [layer.module for layer in self._layers]

        def point_outputs(
            probes: list[Tensor], others: Parameters, point: Tensor
        ) -> tuple[Tensor, list[Tensor]]:
            seen = {}

            def add_probe(module: WeightLayer, inputs: Tensor, output: Tensor) -> Tensor:
                seen[module] = inputs
                return output + probes[modules.index(module)]

            with observing(modules, add_probe):
                result = outputs(self._model, point[None], others | self._reordered)
            return result[0], [seen[module] for module in modules]

        # The derivative in a zero that is added to a layer's output is that layer's sensitivity.
        probes = [
            layer.module.weight.new_zeros(()).expand(layer.output_shape) for layer in self._layers
        ]
        jacobian = torch.func.jacrev(point_outputs, argnums=(0, 1), has_aux=True)
        with torch.no_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            each_point = torch.func.vmap(jacobian, in_dims=(None, None, 0))
            (by_probe, by_parameter), inputs = each_point(probes, self._others, x)

        rows = len(x) * self.n_outputs
        features = Features([], [part.reshape(rows, -1) for part in by_parameter.values()], [])
        for layer, seen, gradient in zip(self._layers, inputs, by_probe, strict=True):
            a, delta = layer.activations(seen), layer.sensitivities(gradient)
            if layer.prefers_gram(self.n_outputs):
                by_position = a.transpose(0, 1), delta.flatten(0, 1).transpose(0, 1)
                features.factored.append((by_position[0].contiguous(), by_position[1].contiguous()))
            elif self._is_deferred(layer):
                features.deferred.append((a, delta))
            else:
                features.gradients.append(_outer_sums(delta, a).view(rows, -1))
        return features

    def _one_by_one(self, x: Tensor) -> Features:
        parameters = list(self._others.values())
        rows = []
        with torch.enable_grad():
            for point in x.split(1):
                for output in outputs(self._model, point)[0]:
                    parts = torch.autograd.grad(
                        output, parameters, retain_graph=True, materialize_grads=True
                    )
                    rows.append(torch.cat([part.flatten() for part in parts]))
        return Features([], [torch.stack(rows)], [])


def add_deferred(kernel: Tensor, blocks: list[Features], budget: float) -> None:
    """Add the share of the deferred layers to the kernel of all the blocks' points.

    Gradients are formed for all points and a few units at a time, so each only once.
    """
    rows = len(kernel)
    panels = [slice(start, start + PANEL_ROWS) for start in range(0, rows, PANEL_ROWS)]
    for layer in zip(*(block.deferred for block in blocks), strict=True):
        fan_in, units = layer[0][0].shape[-1], layer[0][1].shape[-1]
        # The pieces and their concatenation are held together for a moment.
        most = max(1, int(budget / (2 * rows * fan_in * kernel.itemsize)))
        step = 2 ** (most.bit_length() - 1)
        for some in (slice(start, start + step) for start in range(0, units, step)):
            gradients = torch.cat([_outer_sums(d[..., some], a).flatten(1) for a, d in layer])
            gradients = gradients.view(rows, -1)
            for panel in panels:
                kernel[panel, panel.start :].addmm_(gradients[panel], gradients[panel.start :].T)
            del gradients
    for panel in panels:
        kernel[panel.stop :, panel] = kernel[panel, panel.stop :].T


def _outer_sums(delta: Tensor, a: Tensor) -> Tensor:
    """Return each point's and output's gradient, `Σ_t δ_t a_tᵀ`."""
    points, n_outputs, _, units = delta.shape
    if n_outputs == 1 or not delta.is_cpu:
        return delta.mT.flatten(1, 2) @ a
    # One batched product would first copy every δ, which costs a CPU more than this loop.
    sums = a.new_empty(points, n_outputs, units, a.shape[-1])
    for point in range(points):
        torch.bmm(delta[point].mT, a[point].expand(n_outputs, -1, -1), out=sums[point])
    return sums
