"""The empirical neural tangent kernel of any module, in blocks under a memory budget."""

import math
from contextlib import nullcontext
from itertools import accumulate
from typing import Any, get_args

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import (
    MEGABYTE,
    activation_bytes,
    count_outputs,
    differentiable,
    evaluation_mode,
    plain_autograd,
    trainable,
)
from ntkvar.adapters.check import check_model, is_plain
from ntkvar.adapters.conversion import as_inputs, as_training_inputs
from ntkvar.adapters.copies import preserved
from ntkvar.adapters.inputs import Inputs, column_names, with_columns
from ntkvar.config.training import DEFAULT_MEMORY_MB
from ntkvar.devices import repeatable, require_memory
from ntkvar.errors import InputError, NumericalError
from ntkvar.kernels.features import FeatureMap, Features, Outputs, add_deferred, kernel_dtype
from ntkvar.progress import Progress, track

# Enough for matrix products at full speed, and few enough to save nearly half by symmetry.
BLOCK_ROWS = {"cpu": 256, "cuda": 2048}
# A large kernel takes larger blocks, for fewer calls, as long as a side still has this many.
BLOCKS_A_SIDE, MAX_BLOCK_ROWS = 20, 1024


@plain_autograd()
def empirical_ntk(
    model: nn.Module,
    x1: Any,
    x2: Any = None,
    *,
    outputs: Outputs = "full",
    memory_mb: float = DEFAULT_MEMORY_MB,
) -> Tensor:
    """Return `Θ(x, x') = J(x) J(x')ᵀ`, with `J` the Jacobian in the trainable parameters.

    The model runs in evaluation mode and is left as it was.

    Args:
        model: maps `(n, ...)` inputs to `(n, C)` outputs.
        x1: `n1` inputs, an array, a dict or tuple of arrays, a `Dataset` or a `DataLoader`.
        x2: `n2` inputs; None means `x1`, and halves the work.
        outputs: "full", "diagonal" for each output with itself, or "trace" for the sum of those.
            The last two never form the full kernel.
        memory_mb: working memory to aim for, beside the result.

    Returns:
        `(n1, n2, C, C)`, `(n1, n2, C)` or `(n1, n2)`, on the model's device, and in its dtype or at
        least float32.

    Raises:
        InputError: if the model is no fixed function of one input.
        TooLargeError: if the result would not fit in memory.

    Example:
        >>> empirical_ntk(torch.nn.Linear(3, 2), torch.ones(5, 3)).shape
        torch.Size([5, 5, 2, 2])
        >>> empirical_ntk(torch.nn.Linear(3, 2), torch.ones(1, 3), outputs="trace")
        tensor([[8.]])
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"model should be a torch.nn.Module, not {type(model).__name__}.")
    if outputs not in get_args(Outputs):
        raise InputError(f"outputs should be 'full', 'diagonal' or 'trace', not {outputs!r}.")
    device = next(iter(trainable(model).values())).device
    left = as_training_inputs(x1, model, "x1")
    right = with_columns(x2, column_names(x1), "x2")
    advice = "Use fewer points." if outputs == "trace" else "Use fewer points, or outputs='trace'."
    with repeatable(device):
        check_model(model, left)
        with nullcontext() if is_plain(model) else preserved(model):
            matrices = _kernel_matrices(model, left, right, outputs, memory_mb, advice)
    if outputs == "diagonal":
        return matrices.movedim(0, -1)
    if outputs == "trace":
        return matrices[0]
    n_outputs = matrices.shape[1] // len(left)
    return matrices.view(len(left), n_outputs, -1, n_outputs).transpose(1, 2)


@plain_autograd()
def kernel_matrix(
    model: nn.Module,
    x1: Any,
    x2: Any = None,
    *,
    memory_mb: float = DEFAULT_MEMORY_MB,
) -> Tensor:
    """Return `empirical_ntk` as an `(n1·C, n2·C)` matrix, each point's outputs side by side."""
    left = as_inputs(x1, model, "x1")
    return _kernel_matrices(model, left, x2, "full", memory_mb, "Use fewer points.")[0]


def _kernel_matrices(
    model: nn.Module, left: Inputs, x2: Any, outputs: Outputs, memory_mb: float, advice: str
) -> Tensor:
    """Return `(1, n1·C, n2·C)` in full, `(C, n1, n2)` for the diagonal, or `(1, n1, n2)`."""
    right = left if x2 is None else as_inputs(x2, model, "x2")
    like = torch.empty(0, dtype=kernel_dtype(model), device=left.device)
    with evaluation_mode(model), differentiable(model):
        n_outputs = count_outputs(model, right)
        if right is not left and (on_left := count_outputs(model, left)) != n_outputs:
            raise InputError(f"The model has {on_left} outputs on x1, and {n_outputs} on x2.")
        rows = n_outputs if outputs == "full" else 1
        shape = n_outputs if outputs == "diagonal" else 1, len(left) * rows, len(right) * rows
        what = f"A kernel of {len(left):,} × {len(right):,} points with {n_outputs} outputs"
        require_memory(math.prod(shape) * like.itemsize, what, like.device, advice)
        kernels = like.new_empty(shape)
        _fill(kernels, model, left, None if x2 is None else right, outputs, memory_mb * MEGABYTE)
    if not torch.stack(kernels.aminmax()).isfinite().all():
        raise NumericalError("The kernel is not finite: the model's gradients overflow or are NaN.")
    return kernels


def _fill(
    kernels: Tensor,
    model: nn.Module,
    x1: Inputs,
    x2: Inputs | None,
    outputs: Outputs,
    budget: float,
) -> None:
    """Hold as many blocks of `x1` as half the budget allows, and stream `x2`'s past them."""
    symmetric, rows_per_point = x2 is None, kernels.shape[1] // len(x1)
    features = FeatureMap(model, x1, *(() if x2 is None else [x2]), outputs=outputs)

    def all_fit() -> bool:
        return len(x1) * features.numbers_per_point * kernels.itemsize <= budget / 2

    if symmetric and not all_fit():
        features.defers = True
        features.defers = all_fit()
    kept_bytes = features.numbers_per_point * kernels.itemsize
    scratch_bytes = 2 * features.scratch_per_point * kernels.itemsize
    peak_bytes = kept_bytes + max(scratch_bytes, features.n_outputs * activation_bytes(model, x1))
    block_rows = BLOCK_ROWS.get(kernels.device.type, BLOCK_ROWS["cuda"])
    block_rows = max(block_rows, min(kernels.shape[1] // BLOCKS_A_SIDE, MAX_BLOCK_ROWS))
    block_points = max(1, min(block_rows // rows_per_point, int(budget / 2 / peak_bytes)))
    blocks_held = len(x1) if all_fit() else max(1, int(budget / 2 / (block_points * kept_bytes)))

    def blocks(x: Inputs) -> list[tuple[slice, Inputs]]:
        parts = x.split(block_points)
        ends = list(accumulate((len(part) * rows_per_point for part in parts), initial=0))
        return [(slice(ends[i], ends[i + 1]), part) for i, part in enumerate(parts)]

    def features_of(points: Inputs) -> list[Features]:
        return features(points).reduced(outputs, features.n_outputs)

    left, right = blocks(x1), blocks(x1 if x2 is None else x2)
    pairs = len(left) * (len(left) + 1) // 2 if symmetric else len(left) * len(right)
    progress, done = None, 0
    for first in range(0, len(left), blocks_held):
        panel = range(first, min(first + blocks_held, len(left)))
        held = {i: features_of(left[i][1]) for i in track(panel, "kernel features")}
        # Timed from here: the first features would pass for the cost of every block.
        progress = progress or Progress("kernel blocks", pairs)
        for j in range(first if symmetric else 0, len(right)):
            columns, points = right[j]
            streamed = held[j] if symmetric and j in held else features_of(points)
            for i in (i for i in panel if i <= j or not symmetric):
                rows = left[i][0]
                for kernel, one, other in zip(kernels, held[i], streamed, strict=True):
                    block = kernel.new_zeros(rows.stop - rows.start, columns.stop - columns.start)
                    one.add_kernel(other, block)
                    kernel[rows, columns] = block
                    if symmetric and i < j:
                        kernel[columns, rows] = block.T
                progress.report(done := done + 1)
        if features.defers:
            for kernel, *parts in zip(kernels, *held.values(), strict=True):
                add_deferred(kernel, parts, budget / 2)
        held.clear()


def kernel_change(start: nn.Module, trained: nn.Module, x: Tensor, memory_mb: float) -> float:
    """Return `‖Θ_0 − Θ_t‖ / ‖Θ_0‖` on `x`."""
    initial = kernel_matrix(start, x, memory_mb=memory_mb)
    moved = kernel_matrix(trained, x, memory_mb=memory_mb).sub_(initial)
    return _frobenius_norm(moved) / _frobenius_norm(initial)


def _frobenius_norm(matrix: Tensor) -> float:
    # By rows: one float32 sum of millions of squares is off in the second digit.
    return float(torch.linalg.vector_norm(matrix, dim=1).double().norm())
