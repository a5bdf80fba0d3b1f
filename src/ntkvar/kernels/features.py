"""What a block of points contributes to the kernel, and the kernel between two such blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import MEGABYTE, count_outputs, trainable
from ntkvar.adapters.check import is_plain
from ntkvar.adapters.inputs import Inputs, Shapes, point_shapes
from ntkvar.kernels.derivatives import Differentiate, all_at_once, one_by_one
from ntkvar.kernels.jacobian import LARGE, random_like, scales_of, tolerance_of, transposed_product
from ntkvar.kernels.layers import Layer, WeightLayer, find_layers
from ntkvar.matmul import IS_INTEL, addmm_, mm, prefers_onednn
from ntkvar.progress import track

# The patches and sensitivities of the points that a CPU takes at a time: about the size of its last
# cache, and enough to repay the milliseconds that each call of vmap costs.
CACHE_BYTES = 64 * MEGABYTE
# Rows of the kernel's upper triangle in one product: full speed, with little done twice.
PANEL_ROWS = 1024
# Features that come one by one are costly to compute again, so their smaller form may cost this
# many times the products.
GRAM_ALLOWANCE = 8

Outputs = Literal["full", "diagonal", "trace"]
"""Which entries of the `C × C` kernel between two points are wanted."""

# Tried in turn: how to differentiate, and whether to use the layers' closed forms.
_ROUTES = (all_at_once, True), (all_at_once, False), (one_by_one, True)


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

    def resized(self, points: int, wanted: int) -> "Features":
        """Return unfilled features for `wanted` points, like these of `points`."""

        def room(tensor: Tensor, axis: int = 0) -> Tensor:
            shape = list(tensor.shape)
            shape[axis] = shape[axis] // points * wanted
            return tensor.new_empty(shape)

        return Features(
            [(room(a, 1), room(delta, 1)) for a, delta in self.factored],
            list(map(room, self.gradients)),
            [(room(a), room(delta)) for a, delta in self.deferred],
        )

    def by_point(self, points: int) -> list[Tensor]:
        """Return a view of each piece with the `points` as its first axis."""
        factored = (tensor.transpose(0, 1) for pair in self.factored for tensor in pair)
        deferred = (tensor for pair in self.deferred for tensor in pair)
        return [t.unflatten(0, (points, -1)) for t in (*factored, *self.gradients, *deferred)]

    def reduced(self, outputs: Outputs, n_outputs: int) -> list["Features"]:
        """Return the features of each matrix of the result: one, or `C` for the diagonal."""
        if outputs == "full":
            return [self]
        if outputs == "diagonal":
            return [
                Features(
                    [(a, delta[:, c::n_outputs]) for a, delta in self.factored],
                    [rows[c::n_outputs] for rows in self.gradients],
                    [(a, delta[:, c : c + 1]) for a, delta in self.deferred],
                )
                for c in range(n_outputs)
            ]
        # The trace is the kernel of one output, whose gradient is those of all outputs in a row.
        return [
            Features(
                [(a, delta.reshape(*a.shape[:2], -1)) for a, delta in self.factored],
                [rows.reshape(len(rows) // n_outputs, -1) for rows in self.gradients],
                [(a, delta.transpose(1, 2).flatten(2)[:, None]) for a, delta in self.deferred],
            )
        ]

    def add_kernel(self, other: "Features", block: Tensor) -> None:
        """Add the kernel between these points and `other`'s to `block`, `(n·C, m·C)`."""
        for left, right in zip(self.gradients, other.gradients, strict=True):
            addmm_(block, left, right.T)
        for (a, delta), (other_a, other_delta) in zip(self.factored, other.factored, strict=True):
            positions, n, m = len(other_a), a.shape[1], other_a.shape[1]
            n_outputs = len(block) // n
            by_point = block.view(n, n_outputs, -1)
            for t in range(len(a)):
                inputs = mm(a[t], other_a.flatten(0, 1).T).view(n, 1, positions, m, 1)
                # Repeated along a row, so that the product below runs over whole rows.
                inputs = inputs.expand(-1, -1, -1, -1, n_outputs).flatten(3)
                sensitivities = mm(delta[t], other_delta.flatten(0, 1).T)
                sensitivities = sensitivities.view(n, n_outputs, positions, -1)
                for u in range(positions):
                    by_point.addcmul_(inputs[:, :, u], sensitivities[:, :, u])


class FeatureMap:
    """Computes the features of a model in evaluation mode, by the cheapest exact route.

    It takes any of the points of `sets`, whose shapes may differ, as padded sentences' do.
    """

    def __init__(self, model: nn.Module, *sets: Inputs, outputs: Outputs = "full") -> None:
        self._model, self._dtype = model, kernel_dtype(model)
        self.n_outputs = count_outputs(model, sets[0])
        self._entries = self.n_outputs**2 if outputs == "full" else self.n_outputs
        self.defers = False
        """Whether to keep `a` and `δ` in place of a layer's gradients, where they are smaller."""
        for differentiate, closed_forms in _ROUTES:
            self._use(differentiate, closed_forms, sets)
            if is_plain(model) or all(map(self._agrees_with_autograd, sets)):
                return
        self._use(one_by_one, False, sets)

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
            if self._prefers_gram(layer) or self._is_deferred(layer):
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

    def __call__(self, x: Inputs) -> Features:
        points = max(1, CACHE_BYTES // (1 + self.scratch_per_point * self._dtype.itemsize))
        if not x.is_cpu or len(x) <= points:
            return self._features(x)
        # Each part is copied to its place as it comes, so that the features are held only once.
        whole = None
        for start in range(0, len(x), points):
            some = x[start : start + points]
            part = self._features(some)
            whole = whole or part.resized(len(some), len(x))
            for place, piece in zip(whole.by_point(len(x)), part.by_point(len(some)), strict=True):
                place[start : start + points] = piece
        assert whole
        return whole

    def _use(
        self, differentiate: Differentiate, closed_forms: bool, sets: Sequence[Inputs]
    ) -> None:
        """Take the closed form of the layers that have one at every point."""
        # Where vmap can follow a model, all points of one shape go the same way through it.
        points = (p for x in sets for p in (x.split(1) if differentiate is one_by_one else [x[:1]]))
        found: dict[Shapes, dict[WeightLayer, Layer]] = {}
        for point in points:
            layers = find_layers(self._model, point) if closed_forms else []
            so_far = found.get(point_shapes(point))
            found[point_shapes(point)] = {
                layer.module: layer
                for layer in layers
                if so_far is None or so_far.get(layer.module) == layer
            }
        common = [m for m in next(iter(found.values())) if all(m in f for f in found.values())]
        self._differentiate = differentiate
        self._traced = {shapes: [found[shapes][module] for module in common] for shapes in found}
        # The most positions decide a layer's form, which is the same for all points.
        self._layers = [
            max(same, key=lambda layer: layer.positions)
            for same in zip(*self._traced.values(), strict=True)
        ]
        covered = {id(p) for module in common for p in module.parameters()}
        self._others = {n: p for n, p in trainable(self._model).items() if id(p) not in covered}

    def _prefers_gram(self, layer: Layer) -> bool:
        allowance = GRAM_ALLOWANCE if self._differentiate is one_by_one else 1
        return layer.prefers_gram(self._entries, allowance)

    def _agrees_with_autograd(self, x: Inputs) -> bool:
        """Whether each parameter's gradient is plain autograd's, at the first and last point."""
        parameters, generator = trainable(self._model), torch.Generator().manual_seed(0)
        layers, tolerance = self._traced[point_shapes(x)], tolerance_of(self._model, x)
        like = torch.empty(self.n_outputs, dtype=self._dtype, device=x.device)
        for point in (x[:1], x[-1:]):
            try:
                others, pieces = self._derivatives(point)
            except Exception:  # whatever the model's own code raises on this route
                return False
            weights = LARGE * random_like(like, generator)
            ours = [weights @ part for part in others]
            ours += [torch.tensordot(weights, delta[0], 1).T @ a[0] for a, delta in pieces]
            pulled = transposed_product(self._model, point, weights[None])
            gradient_of = dict(zip(parameters.values(), pulled, strict=True))
            theirs = [gradient_of[parameters[name]].flatten() for name in self._others]
            theirs += [layer.arranged(gradient_of) for layer in layers]
            errors = torch.stack([(a - b).norm() for a, b in zip(ours, theirs, strict=True)])
            if not (errors <= tolerance * scales_of(theirs)).all():
                return False
        return True

    def _is_deferred(self, layer: Layer) -> bool:
        pieces = layer.positions * (layer.fan_in + self.n_outputs * layer.units)
        return self.defers and pieces < self.n_outputs * layer.units * layer.fan_in

    def _features(self, x: Inputs) -> Features:
        others, pieces = self._derivatives(x)
        features = Features([], others, [])
        for layer, (a, delta) in zip(self._layers, pieces, strict=True):
            if self._prefers_gram(layer):
                by_position = a.transpose(0, 1), delta.flatten(0, 1).transpose(0, 1)
                features.factored.append((by_position[0].contiguous(), by_position[1].contiguous()))
            elif self._is_deferred(layer):
                features.deferred.append((a, delta))
            else:
                gradients = a.new_empty(len(x) * self.n_outputs, layer.units * layer.fan_in)
                _write_outer_sums(delta, a, gradients)
                features.gradients.append(gradients)
        return features

    def _derivatives(self, x: Inputs) -> tuple[list[Tensor], Iterator[tuple[Tensor, Tensor]]]:
        """Return the other parameters' gradients, and each layer's `a` and `δ` in turn."""
        layers = self._traced[point_shapes(x)]
        found = self._differentiate(self._model, layers, list(self._others), x)
        rows, dtype = len(x) * self.n_outputs, self._dtype
        return [part.reshape(rows, -1).to(dtype) for part in found.by_parameter], (
            (layer.activations(seen, dtype), layer.sensitivities(gradient.to(dtype)))
            for layer, seen, gradient in zip(layers, found.inputs, found.by_layer, strict=True)
        )


def kernel_dtype(model: nn.Module) -> torch.dtype:
    """Return the type of the model's weights, or float32 if that is finer."""
    return torch.promote_types(next(iter(trainable(model).values())).dtype, torch.float32)


def add_deferred(kernel: Tensor, blocks: list[Features], budget: float) -> None:
    """Add the share of the deferred layers to the kernel of all the blocks' points.

    Gradients are formed for all points and a few units at a time, so each only once.
    """
    rows = len(kernel)
    panels = [slice(start, start + PANEL_ROWS) for start in range(0, rows, PANEL_ROWS)]
    for layer in zip(*(block.deferred for block in blocks), strict=True):
        fan_in, units = layer[0][0].shape[-1], layer[0][1].shape[-1]
        most = max(1, int(budget / (rows * fan_in * kernel.itemsize)))
        step = 2 ** (most.bit_length() - 1)
        heights = [delta.shape[:2].numel() for _, delta in layer]
        # One buffer for all groups: the first touch of new memory is slow.
        room = kernel.new_empty(rows * min(step, units) * fan_in)
        for start in track(range(0, units, step), "kernel, groups of a layer's units"):
            gradients = room[: rows * min(step, units - start) * fan_in].view(rows, -1)
            for (a, delta), place in zip(layer, gradients.split(heights), strict=True):
                _write_outer_sums(delta[..., start : start + step], a, place)
            for panel in panels:
                addmm_(kernel[panel, panel.start :], gradients[panel], gradients[panel.start :].T)
        del room, gradients, place
    for panel in panels:
        kernel[panel.stop :, panel] = kernel[panel, panel.stop :].T


def _write_outer_sums(delta: Tensor, a: Tensor, gradients: Tensor) -> None:
    """Fill the rows of `gradients` with each point's and output's gradient, `Σ_t δ_t a_tᵀ`."""
    sums = gradients.view(len(a), -1, a.shape[-1])
    # oneDNN first transposes both sides, which pays only where MKL is slow.
    by_onednn = not IS_INTEL and prefers_onednn(delta[0, :1].mT, a[:1].contiguous())
    if not by_onednn and (delta.shape[1] == 1 or not delta.is_cpu):
        torch.bmm(delta.mT.flatten(1, 2), a, out=sums)
        return
    # One product for all outputs of a point, whose δ is rearranged within the CPU's cache.
    for point, place in enumerate(sums):
        by_unit = delta[point].transpose(0, 1).flatten(1).T
        if by_onednn:
            place.copy_(mm(by_unit, a[point].T.contiguous().T))
        else:
            torch.mm(by_unit, a[point], out=place)
