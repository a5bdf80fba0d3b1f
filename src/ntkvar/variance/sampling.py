"""Drawing the networks whose kernels and initial functions the decomposition averages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ntkvar.adapters.calling import (
    MEGABYTE,
    chunk_points,
    count_outputs,
    plain_autograd,
    predict,
    trainable,
)
from ntkvar.adapters.check import check_model
from ntkvar.adapters.conversion import NEEDS_FIXED_INPUTS, as_inputs, read_examples
from ntkvar.adapters.draws import draw_model, freeze_statistics
from ntkvar.adapters.factory import ModelFactory, require_random_factory
from ntkvar.adapters.inputs import (
    Bundle,
    Inputs,
    column_names,
    joined,
    point_shapes,
    tensors_of,
    with_columns,
)
from ntkvar.config.training import Training
from ntkvar.devices import require_memory
from ntkvar.errors import InputError, NumericalError
from ntkvar.kernels.empirical import kernel_matrix
from ntkvar.progress import track
from ntkvar.training.targets import Targets
from ntkvar.variance.exact import ExactShares, exact_tables
from ntkvar.variance.initial_function import (
    HEADS_KEPT,
    FunctionMoments,
    Recombiner,
    find_head,
    is_independent,
)
from ntkvar.variance.jackknife import Pool, pseudo_values
from ntkvar.variance.terms import Draw, Means, NoiseTerms, split_variance

# Without a last dense layer to recombine, this many whole networks are evaluated for each kernel.
NETWORKS_PER_KERNEL = 8
# Float64 arrays alive at the peak: the size of a kernel, and the size of one term's shares.
_KERNEL_COPIES, _EXACT_COPIES = 11, 4
_SHARE_COPIES = 36
_HEADS_COMPARED, _POINTS_COMPARED = 8, 64
# Of the variance at a typical test point, and of the targets' variance.
TOLERATED_MISFIT = 0.01
# Of the targets' mean square. A test variance below it, as at a training point, counts as this.
NEGLIGIBLE_VARIANCE = 1e-4

_NO_LIMIT = (
    "The kernel is singular or nearly so, and a fit to convergence would be decided by rounding. "
    "Set a ridge, such as 1e-3, or split the variance of a trained ensemble with regime='sgd'. "
    "Centring and scaling the inputs, a wider model or fewer points can also help."
)
_TOO_LARGE = (
    "Use fewer points, or split the variance of a trained ensemble with regime='lin' or 'sgd', "
    "which needs no whole kernel."
)


class Sampler:
    """Draws one model's kernels and initial functions on a training set and a test set."""

    @plain_autograd()
    def __init__(
        self,
        make_model: ModelFactory,
        x_train: Any,
        x_test: Any,
        *,
        seed: int,
        device: torch.device,
        memory_mb: float,
    ) -> None:
        self._make_model, self._seed, self._memory_mb = make_model, seed, memory_mb
        example = draw_model(make_model, seed, "example").to(device)
        require_random_factory(make_model)
        train, self._y, redraw = read_examples(x_train, example, seed, "x_train")
        if redraw:
            raise InputError(NEEDS_FIXED_INPUTS)
        self._x_train = train
        test = as_inputs(with_columns(x_test, column_names(x_train), "x_test"), example, "x_test")
        if point_shapes(test) == point_shapes(train):
            self._sets = [joined(train, test)]
        elif isinstance(train, Bundle):  # such as sentences padded to two lengths
            self._sets = [train, test]
        else:
            raise InputError(
                f"A point of x_test has the shape {point_shapes(test)[0]}, and one of x_train "
                f"{point_shapes(train)[0]}."
            )
        check_model(example, train)
        self._device, self._n_test = device, len(test)
        self._n_outputs = count_outputs(example, test)
        self._entries = (len(train) + len(test)) * len(train) * self._n_outputs**2  # of a kernel
        self._dtype = next(iter(trainable(example).values())).dtype
        self._in_float64 = False
        self._chunk = chunk_points(example, test, memory_mb)
        self._head = find_head(example, test)

    @plain_autograd()
    def decompose(
        self, y: Tensor | ArrayLike | None, size: int, objective: Training, groups: int = 0
    ) -> tuple[dict[str, Tensor], float]:
        """Return the paper's terms from `size` draws at each test point, and the most jitter.

        Of `objective`, only the ridge and the targets' scaling matter: the fit is the converged
        one. Without `y`, the training set's items hold the targets. With `groups`, each term
        has a row of jackknife pseudo-values for each of that many groups of draws.
        """
        targets, scale = self._targets(y, objective)
        while True:
            pool = self._pool(size)
            whole = self._split(*pool.without(), targets, objective)
            if not _is_doubtful(whole, targets):
                break
            self._switch_to_float64()
            del pool

        def estimate(left_out: Sequence[int] = ()) -> Tensor:
            terms = self._split(*pool.without(left_out), targets, objective) if left_out else whole
            means = [terms.a, *(rows.mean(dim=0) for rows in terms.shares.values())]
            return self._sum_outputs(torch.stack(means) * scale**2)

        values = pseudo_values(estimate, size, groups) if groups else estimate()
        return dict(zip(["a", *whole.shares], values.unbind(-2), strict=True)), whole.jitter

    @plain_autograd()
    def shares(
        self, y: Tensor | ArrayLike | None, size: int, objective: Training, sets: Sequence[int] = ()
    ) -> list[pd.DataFrame]:
        """Return the table of `decompose_variance` for each set; `sets` counts their points."""
        sets = list(sets) or [self._n_test]
        targets, scale = self._targets(y, objective)
        if self._head and not self._head_is_independent(self._head):
            self._head = None
        while True:
            means, draws = self._first_pass(size, _KERNEL_COPIES + _EXACT_COPIES + len(sets))
            rows = [count * self._n_outputs for count in sets]
            exact = ExactShares(means, targets.flatten(), scale, rows)
            terms = self._split(draws, means, targets, objective, exact.add)
            if not _is_doubtful(terms, targets):
                break
            self._switch_to_float64()
            del means, draws, exact
        by_kernel = self._sum_outputs(exact.by_kernel())
        by_function = self._function_influence(exact, size)
        return exact_tables(self._by_point(terms, scale), by_kernel, by_function, sets)

    def _targets(self, y: Tensor | ArrayLike | None, objective: Training) -> tuple[Tensor, Tensor]:
        """Return the targets that are fitted, and the factor from each test row to their units."""
        if (y := self._y if y is None else y) is None:
            raise InputError("y_train is missing, and x_train is no data set that holds targets.")
        targets = Targets.of(y, len(self._x_train), self._n_outputs, objective)
        values = _average_repeats(self._x_train, targets.values).to(self._device)
        scale = targets.scaling.scale if targets.scaling else [1.0] * self._n_outputs
        return values, values.new_tensor(scale).repeat(self._n_test)

    def _split(
        self,
        draws: Iterable[Draw],
        means: Means,
        targets: Tensor,
        objective: Training,
        observe: Callable[[Tensor], None] = lambda weights: None,
    ) -> NoiseTerms:
        ridge = objective.ridge * targets.numel()
        return split_variance(
            draws, means, targets.flatten(), ridge=ridge, dtype=self._dtype, observe=observe
        )

    def _sum_outputs(self, rows: Tensor) -> Tensor:
        return rows.unflatten(-1, (-1, self._n_outputs)).sum(dim=-1).cpu()

    def _by_point(self, terms: NoiseTerms, scale: Tensor) -> NoiseTerms:
        shares = {name: self._sum_outputs(rows * scale**2) for name, rows in terms.shares.items()}
        return replace(terms, a=self._sum_outputs(terms.a * scale**2), shares=shares)

    def _head_is_independent(self, head: str) -> bool:
        models = [self._network("heads", index) for index in range(_HEADS_COMPARED)]
        return is_independent(head, models, self._x_train[:_POINTS_COMPARED], self._chunk)

    def _switch_to_float64(self) -> None:
        """Draw float64 networks from now on, or refuse if they are already or fail in that type."""
        if self._dtype == torch.float64:
            raise NumericalError(_NO_LIMIT)
        self._in_float64, self._dtype = True, torch.float64
        example = draw_model(self._make_model, self._seed, "example").to(self._device).double()
        self._x_train = as_inputs(self._x_train, example)
        self._sets = [as_inputs(x, example) for x in self._sets]
        try:
            count_outputs(example, self._x_train)
        except InputError:
            raise NumericalError(_NO_LIMIT) from None

    def _network(self, *names: str | int) -> nn.Module:
        model = draw_model(self._make_model, self._seed, "decomposition", *names).to(self._device)
        return freeze_statistics(model.double() if self._in_float64 else model, self._x_train)

    def _kernel(self, model: nn.Module) -> Tensor:
        # With few test points, their own block costs less than the training features a second time.
        whole = self._n_test <= len(self._x_train) and len(self._sets) == 1
        columns = None if whole else self._x_train
        blocks = [kernel_matrix(model, x, columns, memory_mb=self._memory_mb) for x in self._sets]
        kernel = blocks[0] if len(blocks) == 1 else torch.cat(blocks)
        return kernel[:, : len(self._x_train) * self._n_outputs].contiguous()

    def _require_memory(self, size: int, kernel_copies: float) -> None:
        n_points, n_outputs = len(self._x_train), self._n_outputs
        shares = _SHARE_COPIES * size * self._n_test * n_outputs
        require_memory(
            8 * (kernel_copies * self._entries + shares),
            f"Decomposing the variance of {n_outputs} output(s) with {n_points:,} training and "
            f"{self._n_test:,} test points",
            self._device,
            advice=_TOO_LARGE,
        )

    def _pool(self, size: int) -> Pool:
        rows_of_samples = HEADS_KEPT / (len(self._x_train) * self._n_outputs)
        kept = size * (1 + rows_of_samples) * self._dtype.itemsize / 8
        self._require_memory(size, _KERNEL_COPIES + kept)
        kernels, samples = [], []
        for model, own in self._networks_with_samples(size, "kernels"):
            kernels.append(self._kernel(model))
            samples.append(own)
        return Pool(kernels, samples, recombined=self._head is not None)

    def _first_pass(self, size: int, kernel_copies: int) -> tuple[Means, Iterable[Draw]]:
        """Return the means, and the draws again: kept if they fit, else computed a second time."""
        self._require_memory(size, kernel_copies)
        keep = size * self._entries * self._dtype.itemsize <= self._memory_mb * MEGABYTE
        total, moments = torch.zeros(()), None
        functions, kernels = [], []
        for model, samples in self._networks_with_samples(size, "kernels"):
            kernel = self._kernel(model)
            total = total + kernel.double()
            moments = moments or FunctionMoments(kernel.shape[1], centre=samples[0])
            moments.add(samples)
            functions.append(samples[0].clone())
            if keep:
                kernels.append(kernel)
        assert moments is not None
        indices = track(range(size), "kernels, second pass")
        again = kernels if keep else (self._kernel(self._network(index)) for index in indices)
        return Means(total / size, *moments.result()), map(Draw, again, functions)

    def _function_influence(self, exact: ExactShares, size: int) -> Tensor:
        """Return `(draws, 3, sets)`: how far each draw's initial functions move the shares."""
        draws = self._networks_with_samples(size, "initial functions")
        influences = [exact.by_function(samples).cpu() for _, samples in draws]
        every = torch.cat(influences)
        mean, totals = every.mean(dim=0), every.new_zeros(size, *every.shape[1:])
        for index, influence in enumerate(influences):
            totals[index] += (influence - mean).sum(dim=0)
            if self._head:  # The other samples also count for the draws that lent their last layer.
                totals[index + 1 - len(influence) : index] += (influence[1:] - mean).flip(0)
        return totals / len(every)

    def _networks_with_samples(
        self, size: int, description: str
    ) -> Iterator[tuple[nn.Module, Tensor]]:
        """Yield each draw with samples of the initial function, the first of which is its own."""
        recombiner = None if self._head is None else Recombiner(self._head, self._chunk)
        for index in track(range(size), description):
            model = self._network(index)
            if recombiner:
                samples = recombiner.samples(model, *self._sets)
            else:
                others = (self._network(index, extra) for extra in range(1, NETWORKS_PER_KERNEL))
                rows = [
                    torch.cat([predict(each, x, self._chunk) for x in self._sets])
                    for each in chain([model], others)
                ]
                samples = torch.stack(rows).flatten(1)
            if not samples.isfinite().all():
                raise NumericalError("The model's initial outputs are NaN or infinite.")
            yield model, samples


def _is_doubtful(terms: NoiseTerms, targets: Tensor) -> bool:
    """Whether what the fits leave at the training points matters, where it should be nothing."""
    variance = terms.a + sum(terms.shares[name].mean(dim=0) for name in ("c", "i", "cor", "res"))
    typical = variance.view(-1, targets.shape[1]).sum(dim=1).median()
    floor = NEGLIGIBLE_VARIANCE * targets.square().sum(dim=1).mean()
    spread = terms.misfits.var(dim=0).sum() / len(targets)
    bias = terms.misfits.mean(dim=0).square().mean()
    scale = targets.var(dim=0, correction=0).mean()
    return bool(
        spread > TOLERATED_MISFIT * typical.maximum(floor) or 0 < TOLERATED_MISFIT * scale < bias
    )


def _average_repeats(x: Inputs, targets: Tensor) -> Tensor:
    """Give equal inputs their mean target.

    The least-squares fit stays the same, but no solve divides their difference by the jitter.
    """
    rows = torch.cat([tensor.cpu().reshape(len(x), -1) for tensor in tensors_of(x)], dim=1)
    _, group, counts = rows.unique(dim=0, return_inverse=True, return_counts=True)
    sums = targets.new_zeros(len(counts), targets.shape[1]).index_add_(0, group, targets)
    return (sums / counts[:, None])[group]
