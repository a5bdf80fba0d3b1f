"""Products and solves with a model's Jacobian and kernel. Products need neither to be stored."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import (
    MEGABYTE,
    Parameters,
    chunk_points,
    count_outputs,
    differentiable,
    points_in_budget,
    trainable,
)
from ntkvar.adapters.inputs import Inputs
from ntkvar.devices import require_memory
from ntkvar.errors import NumericalError
from ntkvar.kernels.empirical import kernel_matrix
from ntkvar.kernels.features import FeatureMap, Features
from ntkvar.kernels.jacobian import (
    AutogradGraphs,
    by_second_backward,
    is_exact,
    jacobian_product,
    transposed_product,
)
from ntkvar.matmul import IS_INTEL, matvecs, mm

# Tried in turn, as multiples of the kernel's rounding level.
JITTER_LADDER = (0.0, 1e1, 1e2, 1e3, 1e4)
TYPICAL_PRODUCTS = 150
# Reading an entry of a stored kernel from memory takes about as long as this many multiplications.
READING_COST = 7


@dataclass(frozen=True)
class Cholesky:
    """The factor of `kernel + (ridge + jitter) I`."""

    factor: Tensor
    jitter: float
    """What had to be added to the diagonal of a singular kernel; 0 for any other."""

    @classmethod
    def of(cls, kernel: Tensor, ridge: float = 0.0) -> "Cholesky":
        """Factorise `kernel + ridge I`. The ridge is absolute: not scaled by trace or size."""
        # A pivot this small is rounding error, as from a duplicated point, even if it is positive.
        rounding = torch.finfo(kernel.dtype).eps * float(kernel.diagonal().max())
        diagonal = kernel.diagonal().double() + ridge
        matrix = kernel.to(torch.float64, copy=True)
        for multiple in JITTER_LADDER:
            matrix.diagonal().copy_(diagonal + multiple * rounding)
            factor, failed = torch.linalg.cholesky_ex(matrix)
            if not failed and factor.diagonal().min() ** 2 > 8 * rounding:
                return cls(factor, multiple * rounding)
            del factor
        raise NumericalError(
            "The kernel is not positive definite, even with a jitter of "
            f"{JITTER_LADDER[-1] * rounding:.1e}. Do the outputs depend on the parameters?"
        )

    def solve(self, rhs: Tensor) -> Tensor:
        """Return the float64 solution for a vector, or for each column of a matrix."""
        columns = rhs.to(self.factor).reshape(len(rhs), -1)
        half = torch.linalg.solve_triangular(self.factor, columns, upper=False)
        return torch.linalg.solve_triangular(self.factor.mT, half, upper=True).reshape(rhs.shape)


class DenseKernel:
    """`Θ = Σ_layers (a aᵀ) ∘ (δ δᵀ)`, applied without forming it or passing through the network."""

    def __init__(self, features: Features) -> None:
        self._layers: list[tuple[Tensor, list[Tensor]]] = []
        for (a,), (delta,) in features.factored:
            points, fan_in = a.shape
            factors = [a @ a.T] if points < 2 * fan_in else [a.T, a]
            self._layers.append((delta.view(points, -1, delta.shape[-1]), factors))

    def product(self, vectors: Tensor) -> Tensor:
        """Return `Θ v` for a flat vector, or for each row of a matrix."""
        total = torch.zeros_like(vectors)
        for delta, factors in self._layers:
            points, outputs, units = delta.shape
            moved = (vectors.view(-1, points, outputs).transpose(0, 1) @ delta).flatten(1)
            for factor in factors:
                # oneDNN would first copy a transposed factor, which only pays where MKL is slow.
                by_mkl = IS_INTEL and not factor.is_contiguous()
                moved = factor @ moved if by_mkl else mm(factor, moved)
            total += (moved.view(points, -1, units) @ delta.mT).transpose(0, 1).reshape_as(total)
        return total


class Linearisation:
    """A model in evaluation mode, linearised at its weights, on the training inputs `x`.

    Vectors are flat, `(n·C,)`, with each point's outputs side by side.
    """

    def __init__(self, model: nn.Module, x: Inputs, memory_mb: float) -> None:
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

    def push_forward(self, direction: Parameters) -> Tensor:
        """Return `J direction`, flat."""
        chunks = self.x.split(self._chunk)
        return torch.cat([jacobian_product(self.model, x, direction) for x in chunks]).flatten()

    def product(self, vector: Tensor) -> Tensor:
        """Return `Θ vector`, in the dtype of `vector`."""
        return self.products([vector])[0]

    def products(self, vectors: list[Tensor]) -> list[Tensor]:
        """Return `product` of each vector, to the bit, reading a stored kernel only once."""
        if self.prefers_matrix:
            columns = [vector.to(self.like) for vector in vectors]
            return [product.to(vectors[0]) for product in matvecs(self.matrix, columns)]
        if self._dense:
            return [self._dense.product(vector.to(self.like)).to(vector) for vector in vectors]
        return list(map(self.product_by_passes, vectors))

    def block_product(self, vectors: Tensor) -> Tensor:
        """Return `Θ v` for each row. It is faster than `products`, and rounds differently."""
        if self._dense and not self.prefers_matrix:
            return self._dense.product(vectors.to(self.like).contiguous()).to(vectors)
        return torch.stack(self.products(list(vectors)))

    def product_by_passes(self, vector: Tensor) -> Tensor:
        """Return `Θ vector` as `J Jᵀ vector`, without ever forming the kernel."""
        if self._graphs:
            moved = self._graphs.push_forward(self._graphs.pull_back(self._split(vector)))
            return moved.flatten().to(vector)
        return self.push_forward(self.pull_back(vector)).to(vector)

    @cached_property
    def _features(self) -> FeatureMap:
        with differentiable(self.model):
            return FeatureMap(self.model, self.x)

    @property
    def _features_mb(self) -> float:
        return len(self.x) * self._features.numbers_per_point * self.like.itemsize / MEGABYTE

    @cached_property
    def _dense(self) -> DenseKernel | None:
        if not self._features.is_dense or self._features_mb > self.memory_mb:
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
    def _graphs(self) -> AutogradGraphs | None:
        # With the graphs kept, a product repeats no forward pass: two fifths of its work.
        fit = len(self.x) <= points_in_budget(self.model, self.x, self.memory_mb)
        if not fit or not is_exact(by_second_backward, self.model, self.x):
            return None
        return AutogradGraphs(self.model, self.x.split(self._chunk))

    def _split(self, vector: Tensor) -> list[Tensor]:
        return list(vector.to(self.like).view(len(self.x), -1).split(self._chunk))
