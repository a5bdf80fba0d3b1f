"""Which noise drives an ensemble's variance: the initial function, the kernel or the batches."""

from typing import Any

import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ntkvar.adapters.calling import plain_autograd
from ntkvar.adapters.factory import ModelFactory
from ntkvar.adapters.inputs import column_names, with_columns
from ntkvar.config.base import Integer, Positive
from ntkvar.config.training import DEFAULT_MEMORY_MB, Design, Regime, Training
from ntkvar.devices import repeatable, resolve_device
from ntkvar.training.members import MemberTrainer
from ntkvar.variance.crossed import train_design
from ntkvar.variance.sampling import Sampler


class _Arguments(Design):
    seed: Integer
    memory_mb: Positive


def decompose_variance(
    make_model: ModelFactory,
    x_train: Any,
    y_train: Tensor | ArrayLike | None,
    x_test: Any,
    size: int | None = None,
    *,
    regime: Regime | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
    memory_mb: float = DEFAULT_MEMORY_MB,
    **training: Any,
) -> pd.DataFrame:
    """Split the variance of an ensemble's predictions by its source.

    With a `regime`, it trains `size` initial functions from each of `size` sets of starting
    weights, twice if there are batches or dropout, and the ordinary ensemble too. Without one,
    it trains nothing: the shares are those of the linearised model, fitted to convergence under
    squared error. That takes `(N·C)³` time and `(N·C)²` memory, for `N` points and `C` outputs.

    Args:
        make_model: returns a new, randomly initialised module, as for `Ensemble`.
        x_train: `N` inputs, as for `Ensemble`.
        y_train: labels `(N,)` or real targets `(N, C)`. None takes them from a data set's items.
        x_test: the points at which to decompose.
        size: the number of kernels: by default 100, or 4 with a regime, which needs at least 3.
        regime: `gd`, `sgd`, `lin` or `sgd-lin`, as for `Ensemble`.
        seed: the root of every random stream.
        device: `auto`, `cpu`, `cuda`, or a torch device.
        memory_mb: working memory to aim for.
        **training: as for `Ensemble`. Without a regime, only `ridge`, `target_scale` and
            `standardise_targets` apply.

    Returns:
        A row for each test point. Variances are summed over outputs, and are those of the
        probabilities under cross entropy. The shares `function`, `kernel`, `interaction` (of those
        two) and `batches` (order, dropout and augmentation) add up to `d`, the variance when
        the function and the kernel are drawn independently. With a regime they are unbiased, so a
        small one can come out negative. `plain` is the ordinary ensemble's variance, and `gap` is
        `plain − d`. For the mean of each of these columns, `attrs["errors"]` holds the standard
        error and `attrs["intervals"]` a 95% interval.

        Without a regime there are also the terms of the paper's expansion for wide networks, `a`,
        `c`, `i`, `cor` and the remainder `res`; each point's `gap_error`; and in `attrs["jitter"]`
        what was added to the diagonal of a singular kernel.

    Raises:
        InputError: if the model is no fixed function of one input.
        TooLargeError: before any work, if it would not fit in memory.
        NumericalError: if training diverges, or rounding would decide the converged fit.

    Example:
        >>> x, y = torch.randn(8, 20), torch.arange(8) % 2
        >>> def make_model():
        ...     layers = torch.nn.Linear(20, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
        ...     return torch.nn.Sequential(*layers)
        >>> list(decompose_variance(make_model, x, y, torch.randn(3, 20), regime="gd"))
        ['function', 'kernel', 'interaction', 'batches', 'd', 'plain', 'gap']
    """
    given = {"size": size, "regime": regime, "seed": seed, "memory_mb": memory_mb}
    design = _Arguments.parse(given | {"training": Training.parse(training)})
    device = resolve_device(device)
    run: dict[str, Any] = {"seed": design.seed, "device": device, "memory_mb": design.memory_mb}
    with repeatable(device), plain_autograd():
        if design.regime is None:
            sampler = Sampler(make_model, x_train, x_test, **run)
            return sampler.shares(y_train, design.kernels, design.training)[0]
        trainer = MemberTrainer(make_model, x_train, y_train, joint_fits=True, **run)
        x_test = with_columns(x_test, column_names(x_train), "x_test")
        return train_design(trainer, x_test, design.regime, design.kernels, design.training)
