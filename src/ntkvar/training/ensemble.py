"""A deep ensemble of any variant and regime, for any module."""

import warnings
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ntkvar.config.base import Count, Integer, Positive, Settings
from ntkvar.config.training import DEFAULT_MEMORY_MB, Regime, Training, Variant
from ntkvar.devices import repeatable, resolve_device
from ntkvar.errors import DataError, InputError
from ntkvar.models.evaluation import as_inputs, count_outputs
from ntkvar.models.factory import ModelFactory
from ntkvar.progress import track
from ntkvar.storage import StrPath, load_arrays, save_arrays
from ntkvar.training.fit import Fit
from ntkvar.training.functions import Member, predict_together
from ntkvar.training.members import MemberTrainer, Wanted
from ntkvar.training.serialise import pack_members, unpack_members
from ntkvar.training.targets import as_targets

Array = TypeVar("Array", Tensor, np.ndarray)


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
            `learning_rate`, `batch_size`, `stop_loss`, `epochs` or `converged`.

    Attributes:
        classes: after `fit`, the label of each output, or the two labels of a single output's
            negative and positive values; None for regression.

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

    @property
    def fits(self) -> list[Fit]:
        """Each member's steps, final loss, convergence and jitter."""
        return [member.fit for member in self.members]

    def fit(self, x: Tensor | ArrayLike, y: Tensor | ArrayLike) -> Self:
        """Train on inputs `(n, ...)` and on labels `(n,)` or real targets `(n, C)`.

        Raises:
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
            classes = as_targets(y, len(trainer.x), trainer.shared.n_outputs, training)[1]
            wanted = [Wanted(design.variant, index, training) for index in range(design.size)]
            self.members = [
                member
                for block in track(trainer.blocks(wanted, design.regime), "blocks of members")
                for member in trainer.train_block(block, design.regime).values()
            ]
        self.classes = classes
        if losses := [fit.loss for fit in self.fits if not fit.converged]:
            warnings.warn(
                f"{len(losses)} of {design.size} members reached max_steps with a loss of up to "
                f"{max(losses):.3g}, which is above stop_loss.",
                stacklevel=2,
            )
        return self

    def predict_members(self, x: Array) -> Array:
        """Return each member's outputs, `(size, n, C)`: a tensor for a tensor, else an array."""
        return _like(x, self._outputs(x))

    def predict(self, x: Array) -> Array:
        """Return the members' mean output, `(n, C)`."""
        return _like(x, self._outputs(x).mean(dim=0))

    def predict_variance(self, x: Array) -> Array:
        """Return the unbiased variance over members, summed over outputs, `(n,)`."""
        if self.design.size < 2:
            raise InputError("A variance needs a size of at least 2.")
        return _like(x, self._outputs(x).var(dim=0).sum(dim=1))

    def save(self, path: StrPath) -> None:
        """Write the settings and weights as plain arrays, with a format version."""
        arrays, members = pack_members(self._fitted_members())
        header = {
            "design": self.design.model_dump(),
            "training": self.training.model_dump(),
            "classes": None if self.classes is None else self.classes.tolist(),
            "members": members,
        }
        save_arrays(path, arrays, header)

    @classmethod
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
        return ensemble

    def _fitted_members(self) -> list[Member]:
        if not self.members:
            raise InputError("The ensemble has not been trained: call fit(x, y) first.")
        return self.members

    def _outputs(self, x: Tensor | np.ndarray) -> Tensor:
        model = self._fitted_members()[0].terms[0].model
        inputs = as_inputs(x, model)
        with repeatable(self.device):
            count_outputs(model, inputs)
            return predict_together(self.members, inputs)


def _like(x: Array, result: Tensor) -> Array:
    return result.to(x.device) if isinstance(x, Tensor) else result.cpu().numpy()
