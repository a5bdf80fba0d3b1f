"""Products with a model's Jacobian and kernel, which need neither to be stored."""

import warnings
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, nn

from ntkvar.kernels.dense import DenseKernel
from ntkvar.kernels.empirical import kernel_matrix
from ntkvar.kernels.features import FeatureMap
from ntkvar.kernels.solve import Cholesky, require_memory
from ntkvar.models.evaluation import (
    MEGABYTE,
    Parameters,
    chunk_points,
    count_outputs,
    differentiable,
    outputs,
    points_in_budget,
    trainable,
)

TYPICAL_PRODUCTS = 150
# Reading an entry of a stored kernel from memory takes about as long as this many multiplications.
READING_COST = 7
# So many of a stored kernel's rows stay in a CPU's cache while each vector passes over them.
PANEL_BYTES = 4 * MEGABYTE


def jacobian_product(model: nn.Module, x: Tensor, direction: Parameters) -> Tensor:
    """Return `J(x) direction` as `(points, outputs)`, by one forward-mode pass."""
    at = {name: parameter.detach() for name, parameter in trainable(model).items()}
    try:
        with torch.no_grad(), differentiable(model), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")  # torch's own use
            return torch.func.jvp(lambda p: outputs(model, x, p), (at,), (direction,))[1]
    except RuntimeError:
        # Some operators, and most custom ones, have no forward-mode rule.
        return _Graphs(model, [x]).push_forward(list(direction.values()))


def transposed_product(model: nn.Module, x: Tensor, weights: Tensor) -> list[Tensor]:
    """Return `J(x)ᵀ weights`, one tensor for each trainable parameter."""
    with torch.enable_grad(), differentiable(model):
        return _pull_back(model, outputs(model, x), weights)


class _Graphs:
    """The autograd graphs of `f` and of `v ↦ Jᵀ v`, whose own backward pass applies `J`."""

    def __init__(self, model: nn.Module, chunks: Sequence[Tensor]) -> None:
        self._model = model
        with torch.enable_grad(), differentiable(model):
            self._values = [outputs(model, points) for points in chunks]
            self._weights = [torch.zeros_like(value, requires_grad=True) for value in self._values]
            self._pulled = _pull_back(model, self._values, self._weights, create_graph=True)

    def pull_back(self, weights: list[Tensor]) -> list[Tensor]:
        return _pull_back(self._model, self._values, weights, retain_graph=True)

    def push_forward(self, direction: list[Tensor]) -> Tensor:
        used = [i for i, part in enumerate(self._pulled) if part.requires_grad]
        pulled, along = [self._pulled[i] for i in used], [direction[i] for i in used]
        return torch.cat(torch.autograd.grad(pulled, self._weights, along, retain_graph=True))


class Linearisation:
    """A model in evaluation mode, linearised at its weights, on the training inputs `x`.

    Vectors are flat, `(n·C,)`, with each point's outputs side by side.
    """

    def __init__(self, model: nn.Module, x: Tensor, memory_mb: float) -> None:
        self.model, self.x, self.memory_mb = model, x, memory_mb
        self.n_outputs = count_outputs(model, x)
        self.size = len(x) * self.n_outputs
        self.like = next(iter(trainable(model).values())).detach()
        self._chunk = chunk_points(model, x, memory_mb)
        self._factors: dict[float, Cholesky] = {}

    @cached_property
    def matrix(self) -> Tensor:
        """The kernel `Θ(x, x)`, formed on first use."""
        return kernel_matrix(self.model, self.x, memory_mb=self.memory_mb)

    @property
    def matrix_fits(self) -> bool:
        """Whether the kernel is within the memory budget."""
        return self.size**2 * self.like.itemsize <= self.memory_mb * MEGABYTE

    def factor(self, ridge: float = 0.0) -> Cholesky:
        """Return the factor of `Θ + ridge I`, computed once."""
        if ridge not in self._factors:
            # The kernel, its float64 copy and the factor.
            n_bytes = self.size**2 * (self.like.itemsize + 2 * torch.float64.itemsize)
            what = f"An exact solve for {len(self.x):,} points with {self.n_outputs} outputs"
            require_memory(n_bytes, what, self.like.device)
            self._factors[ridge] = Cholesky.of(self.matrix, ridge)
        return self._factors[ridge]

    def pull_back(self, vector: Tensor) -> Parameters:
        """Return `Jᵀ vector`: the change of weights that moves the outputs by `Θ vector`."""
        totals = {name: torch.zeros_like(p) for name, p in trainable(self.model).items()}
        for points, weights in zip(self.x.split(self._chunk), self._split(vector), strict=True):
            parts = transposed_product(self.model, points, weights)
            torch._foreach_add_(list(totals.values()), parts)
        return totals

    def product(self, vector: Tensor) -> Tensor:
        """Return `Θ vector`, in the dtype of `vector`."""
        return self.products([vector])[0]

    def products(self, vectors: list[Tensor]) -> list[Tensor]:
        """Return `product` of each vector, to the bit, reading a stored kernel only once."""
        if self.prefers_matrix:
            rows = max(1, PANEL_BYTES // (self.size * self.like.itemsize))
            panels = self.matrix.split(rows if self.like.is_cpu else self.size)
            columns = [vector.to(self.like) for vector in vectors]
            parts = zip(*([panel @ column for column in columns] for panel in panels), strict=True)
            return [torch.cat(part).to(vectors[0]) for part in parts]
        if self._dense:
            return [self._dense.product(vector.to(self.like)).to(vector) for vector in vectors]
        return list(map(self.product_by_passes, vectors))

    def product_by_passes(self, vector: Tensor) -> Tensor:
        """Return `Θ vector` as `J Jᵀ vector`, without ever forming the kernel."""
        if self._graphs:
            moved = self._graphs.push_forward(self._graphs.pull_back(self._split(vector)))
        else:
            direction = self.pull_back(vector)
            chunks = self.x.split(self._chunk)
            moved = torch.cat([jacobian_product(self.model, x, direction) for x in chunks])
        return moved.flatten().to(vector)

    @cached_property
    def _features(self) -> FeatureMap:
        with differentiable(self.model):
            return FeatureMap(self.model, self.x)

    @property
    def _features_mb(self) -> float:
        return len(self.x) * self._features.numbers_per_point * self.like.itemsize / MEGABYTE

    @cached_property
    def _dense(self) -> DenseKernel | None:
        # While the features are joined, there are two copies of them.
        if not self._features.is_dense or 2 * self._features_mb > self.memory_mb:
            return None
        with differentiable(self.model):
            return DenseKernel(self._features(self.x))

    @cached_property
    def prefers_matrix(self) -> bool:
        """Whether the hundreds of products that a fit takes cost more than forming the kernel."""
        if not self.matrix_fits:
            return False
        if not self._features.is_dense:
            return self._features_mb <= 4 * self.memory_mb
        # In multiplications. Through dense layers, a product is a few large matrix products.
        points, layers = len(self.x), self._features.layers
        product = sum(points * min(points, 2 * each.fan_in) * each.units for each in layers)
        stored = sum(each.units for each in layers) / 2 + TYPICAL_PRODUCTS * READING_COST
        return self.size**2 * stored < TYPICAL_PRODUCTS * product

    @cached_property
    def _graphs(self) -> _Graphs | None:
        # With the graphs kept, a product repeats no forward pass: two fifths of its work.
        fit = len(self.x) <= points_in_budget(self.model, self.x, self.memory_mb)
        return _Graphs(self.model, self.x.split(self._chunk)) if fit else None

    def _split(self, vector: Tensor) -> list[Tensor]:
        return list(vector.to(self.like).view(len(self.x), -1).split(self._chunk))


def _pull_back(
    model: nn.Module, values: Tensor | list[Tensor], weights: Tensor | list[Tensor], **options: bool
) -> list[Tensor]:
    parameters = list(trainable(model).values())
    return list(torch.autograd.grad(values, parameters, weights, materialize_grads=True, **options))
