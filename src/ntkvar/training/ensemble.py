"""A deep ensemble of any variant and regime, for any module."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ntkvar.adapters.calling import count_outputs, plain_autograd, stream
from ntkvar.adapters.factory import ModelFactory
from ntkvar.adapters.inputs import Bundle, column_names, with_columns
from ntkvar.adapters.loaders import is_loader
from ntkvar.config.base import Count, Integer, Positive, Settings
from ntkvar.config.training import DEFAULT_MEMORY_MB, Regime, Training, Variant
from ntkvar.devices import repeatable, resolve_device
from ntkvar.errors import NEARLY_SINGULAR, DataError, InputError, ResultWarning
from ntkvar.progress import track
from ntkvar.storage import StrPath, load_arrays, save_arrays
from ntkvar.training.fit import Fit
from ntkvar.training.functions import Member, predict_together
from ntkvar.training.members import MemberRequest, MemberTrainer
from ntkvar.training.serialise import pack_members, unpack_members
from ntkvar.training.targets import as_targets


class _Design(Settings):
    variant: Variant
    regime: Regime
    size: Count
    seed: Integer
    memory_mb: Positive


class Ensemble:
    """Networks trained on the same data, which differ only in the noise that `variant` keeps.

    Args:
        make_model: returns a new, randomly initialised module. It is called under a seeded
            random state, and what it returns is copied, never changed.
        variant: `plain` keeps all noise, `c` the kernel's, `a` the initial function's, `i` their
            interaction, and `d` all of it but decorrelated.
        regime: `gd` and `sgd` train the network in full and mini-batches; `lin` and `sgd-lin`
            train its linearisation.
        size: the number of members. Member `j` is the same at any size.
        seed: the root of every random stream.
        device: `auto`, `cpu`, `cuda`, or a torch device.
        memory_mb: working memory to aim for.
        **training: any field of `ntkvar.config.training.Training`, such as `loss`,
            `optimizer`, `learning_rate`, `schedule`, `batch_size`, `epochs` or `converged`.

    Inputs are an array, a DataFrame, a dict or tuple of arrays, a `Dataset` or a `DataLoader`.
    Predictions are tensors for tensors and data sets, and NumPy arrays for anything else.

    Attributes:
        columns: after `fit` on a DataFrame, its names, by which a later one is matched.
        classes: after `fit`, the label of each output, or the two labels of a single output's
            negative and positive values; None for regression.
        scaling: from `load_ensemble`, the shift and the divisor of each channel of the inputs.

    Example:
        >>> x, y = torch.randn(20, 3), torch.arange(20) % 2
        >>> ensemble = Ensemble(lambda: torch.nn.Linear(3, 2), size=4, epochs=50).fit(x, y)
        >>> ensemble.predict_members(x).shape
        torch.Size([4, 20, 2])
    """

    def __init__(
        self,
        make_model: ModelFactory,
        variant: Variant = "plain",
        regime: Regime = "sgd",
        size: int = 10,
        seed: int = 0,
        *,
        device: str | torch.device = "auto",
        memory_mb: float = DEFAULT_MEMORY_MB,
        **training: Any,
    ) -> None:
        self.make_model = make_model
        self.design = _Design.parse(
            {
                "variant": variant,
                "regime": regime,
                "size": size,
                "seed": seed,
                "memory_mb": memory_mb,
            }
        )
        self.training = Training.parse(training)
        self.device = resolve_device(device)
        self.members: list[Member] = []
        self.classes: np.ndarray | None = None
        self.columns: list[str] | None = None
        self.scaling: list[list[float]] | None = None

    @property
    def fits(self) -> list[Fit]:
        """Each member's steps, final loss, convergence and jitter."""
        return [member.fit for member in self.members]

    @plain_autograd()
    def fit(self, x: Any, y: Any = None) -> Self:
        """Train on inputs `(n, ...)` and on labels `(n,)` or real targets `(n, C)`.

        Without `y`, the items of a data set hold the targets. It is read once, into memory.

        Raises:
            InputError: if the model is no fixed function of one input.
            NumericalError: if the loss diverges.
            TooLargeError: if variant `i` or `converged=True` needs more memory than is free.
        """
        design, training = self.design, self.training
        with repeatable(self.device):
            trainer = MemberTrainer(
                self.make_model,
                x,
                y,
                seed=design.seed,
                device=self.device,
                memory_mb=design.memory_mb,
            )
            classes = as_targets(trainer.y, len(trainer.x), trainer.shared.n_outputs, training)[1]
            wanted = [
                MemberRequest(design.variant, index, training) for index in range(design.size)
            ]
            self.members = [
                member
                for block in track(trainer.blocks(wanted, design.regime), "blocks of members")
                for member in trainer.train_block(block, design.regime).values()
            ]
        self.classes, self.columns, self.scaling = classes, column_names(x), None
        _warn_of_fits(self.fits)
        return self

    def predict_members(self, x: Any) -> Any:
        """Return each member's outputs, `(size, n, C)`."""
        return self._predict(x, lambda outputs: outputs, axis=1)

    def predict(self, x: Any) -> Any:
        """Return the members' mean output, `(n, C)`."""
        return self._predict(x, lambda outputs: outputs.mean(dim=0))

    def predict_proba(self, x: Any) -> Any:
        """Return the mean of the members' softmax, with a column for each of `classes`.

        Outputs are taken as logits, which they are only under the loss `cross_entropy`.
        """
        self._fitted_members()
        if self.classes is None and self.training.loss != "cross_entropy":
            raise InputError("predict_proba needs classes, and the ensemble fitted real targets.")
        return self._predict(x, _mean_probabilities)

    def predict_variance(self, x: Any) -> Any:
        """Return the unbiased variance over members, summed over outputs, `(n,)`."""
        if self.design.size < 2:
            raise InputError("A variance needs a size of at least 2.")
        return self._predict(x, lambda outputs: outputs.var(dim=0).sum(dim=1))

    def save(self, path: StrPath) -> None:
        """Write the settings and weights as plain arrays, with a format version."""
        arrays, members = pack_members(self._fitted_members())
        header = {
            "design": self.design.model_dump(),
            "training": self.training.model_dump(),
            "classes": None if self.classes is None else self.classes.tolist(),
            "columns": self.columns,
            "scaling": self.scaling,
            "members": members,
        }
        save_arrays(path, arrays, header, finite=False)

    @classmethod
    @plain_autograd()
    def load(
        cls, path: StrPath, make_model: ModelFactory, *, device: str | torch.device = "auto"
    ) -> Self:
        """Read a saved ensemble. The file holds no code, so `make_model` supplies the layers."""
        arrays, header = load_arrays(path)
        if "design" not in header:
            raise DataError(f"{path} is not a saved Ensemble.")
        ensemble = cls(make_model, **header["design"], **header["training"], device=device)
        members = unpack_members(arrays, header["members"], make_model, ensemble.device)
        ensemble.members = [replace(m, precision=ensemble.training.precision) for m in members]
        ensemble.classes = None if header["classes"] is None else np.array(header["classes"])
        ensemble.columns, ensemble.scaling = header.get("columns"), header.get("scaling")
        return ensemble

    def _fitted_members(self) -> list[Member]:
        if not self.members:
            raise InputError("The ensemble has not been trained: call fit(x, y) first.")
        return self.members

    @plain_autograd()
    def _predict(self, x: Any, summarise: Callable[[Tensor], Tensor], axis: int = 0) -> Any:
        """Summarise the members' outputs on each batch, and join the results along `axis`."""
        model, parts = self._fitted_members()[0].terms[0].model, []
        with repeatable(self.device):
            for inputs, _ in stream(with_columns(x, self.columns, "x"), model):
                count_outputs(model, inputs)
                scaled = _scaled(inputs, self.scaling) if self.scaling else inputs
                parts.append(_beside(x, summarise(predict_together(self.members, scaled))))
        result = torch.cat(parts, dim=axis)
        return result if is_loader(x) or _first_tensor(x) is not None else result.numpy()


def _scaled(x: Any, scaling: list[list[float]]) -> Tensor:
    shift, divisor = x.new_tensor(scaling, dtype=torch.float64).T.reshape(
        2, -1, *[1] * (x.ndim - 2)
    )
    return ((x - shift) / divisor).to(x.dtype)


def _mean_probabilities(outputs: Tensor) -> Tensor:
    if outputs.shape[-1] == 1:
        outputs = torch.cat([torch.zeros_like(outputs), outputs], dim=-1)
    return outputs.softmax(dim=-1).mean(dim=0)


def _first_tensor(x: Any) -> Tensor | None:
    if isinstance(x, Bundle):
        return x.tensors[0]
    parts = x.values() if isinstance(x, Mapping) else x if isinstance(x, tuple) else [x]
    return next((part for part in parts if isinstance(part, Tensor)), None)


def _beside(x: Any, result: Tensor) -> Tensor:
    given = _first_tensor(x)
    return result.cpu() if given is None else result.to(given.device)


def _warn_of_fits(fits: list[Fit]) -> None:
    # Past the decorator of `fit`, to its caller.
    if losses := [fit.loss for fit in fits if fit.doubtful]:
        warnings.warn(
            f"{NEARLY_SINGULAR} This holds for {len(losses)} of {len(fits)} members, whose "
            f"training loss is up to {max(losses):.3g}.",
            ResultWarning,
            stacklevel=4,
        )
    if losses := [fit.loss for fit in fits if not fit.converged and not fit.doubtful]:
        warnings.warn(
            f"{len(losses)} of {len(fits)} members reached max_steps with a loss of up to "
            f"{max(losses):.3g}, which is above stop_loss.",
            stacklevel=4,
        )
