"""Which noise drives an ensemble's variance: the initial function's, or the kernel's."""

from typing import Any

import pandas as pd
import torch
from numpy.typing import ArrayLike
from pydantic import Field
from torch import Tensor

from ntkvar.adapters.factory import ModelFactory
from ntkvar.config.base import Count, Integer, NonNegative, Positive, Settings
from ntkvar.config.training import DEFAULT_MEMORY_MB, Training
from ntkvar.devices import repeatable, resolve_device
from ntkvar.variance.sampling import Sampler


class _Design(Settings):
    size: Count = Field(ge=2)
    seed: Integer
    ridge: NonNegative
    target_scale: Positive
    memory_mb: Positive


def decompose_variance(
    make_model: ModelFactory,
    x_train: Any,
    y_train: Tensor | ArrayLike | None,
    x_test: Any,
    size: int = 100,
    *,
    seed: int = 0,
    ridge: float = 0.0,
    target_scale: float = 1.0,
    device: str | torch.device = "auto",
    memory_mb: float = DEFAULT_MEMORY_MB,
) -> pd.DataFrame:
    """Split the variance of a converged, linearised ensemble by its source. Nothing is trained.

    Args:
        make_model: returns a new, randomly initialised module, as for `Ensemble`.
        x_train: `N` inputs, as for `Ensemble`. Time grows as `(N·C)³` and memory as `(N·C)²`, for
            `C` outputs.
        y_train: labels `(N,)` or real targets `(N, C)`, as for `Ensemble` with the loss `mse`.
            None takes them from the items of a data set.
        x_test: the points at which to decompose.
        size: the number of kernels to draw.
        seed: the root of every random stream.
        ridge: the factor on `‖θ − θ_start‖²` that is added to the mean loss.
        target_scale: the factor on the centred one-hot targets made of labels.
        device: `auto`, `cpu`, `cuda`, or a torch device.
        memory_mb: working memory to aim for. Kernels that exceed it are computed twice.

    Returns:
        A row for each test point, with variances summed over outputs. `a` is due to the initial
        function, `c` to the kernel, `i` to their interaction; `cor` is a first-order correction,
        and `res` the remainder. These five add up to `d`, the variance of variant `d`, whose
        function and kernel are independent. `plain` is the variance of the ordinary ensemble, and
        `gap = plain − d` has the standard error `gap_error`. `attrs["jitter"]` is what had to be
        added to the diagonal of a singular kernel.

    Raises:
        InputError: if the model is no fixed function of one input.
        TooLargeError: before any kernel is drawn, if they would not fit in memory.

    Example:
        >>> x, y = torch.randn(8, 20), torch.arange(8) % 2
        >>> def make_model():
        ...     layers = torch.nn.Linear(20, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
        ...     return torch.nn.Sequential(*layers)
        >>> list(decompose_variance(make_model, x, y, torch.randn(3, 20), size=10))
        ['a', 'c', 'i', 'cor', 'res', 'd', 'plain', 'gap', 'gap_error']
    """
    design = _Design.parse(
        {
            "size": size,
            "seed": seed,
            "ridge": ridge,
            "target_scale": target_scale,
            "memory_mb": memory_mb,
        }
    )
    device = resolve_device(device)
    with repeatable(device):
        sampler = Sampler(
            make_model, x_train, x_test, seed=design.seed, device=device, memory_mb=design.memory_mb
        )
        objective = Training(ridge=design.ridge, target_scale=design.target_scale)
        terms = sampler.decompose(y_train, design.size, objective)

    shares = {name: share.numpy() for name, share in terms.shares.items()}
    gap = shares.pop("gap")
    table = pd.DataFrame({"a": terms.a.numpy(), **{k: v.mean(axis=0) for k, v in shares.items()}})
    table["d"] = table.sum(axis=1)
    table["plain"] = table["d"] + gap.mean(axis=0)
    table["gap"] = gap.mean(axis=0)
    table["gap_error"] = gap.std(axis=0, ddof=1) / design.size**0.5
    table.attrs["jitter"] = terms.jitter
    return table
