"""A deep ensemble of any variant and regime, for any module."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ntkvar.adapters.calling import count_outputs, plain_autograd
from ntkvar.adapters.conversion import as_inputs, stream
from ntkvar.adapters.factory import ModelFactory
from ntkvar.adapters.inputs import Bundle, as_tensor, column_names, with_columns
from ntkvar.adapters.loaders import is_loader
from ntkvar.config.base import Count, Integer, Positive, Settings
from ntkvar.config.training import DEFAULT_MEMORY_MB, Regime, Training, Variant
from ntkvar.devices import repeatable, resolve_device
from ntkvar.errors import NEARLY_SINGULAR, DataError, InputError, ResultWarning
from ntkvar.progress import Progress
from ntkvar.storage import StrPath, load_arrays, save_arrays
from ntkvar.training.calibration import Conformal, as_logits, fit_temperature
from ntkvar.training.functions import Fit, Member, predict_together
from ntkvar.training.members import MemberRequest, MemberTrainer
from ntkvar.training.serialise import pack_members, unpack_members
from ntkvar.training.targets import held_out_targets

Scaling = list[list[float]] | Literal["per_image"]


class _Design(Settings):
    variant: Variant
    regime: Regime
    size: Count
    seed: Integer
    memory_mb: Positive


class _Interval(Settings):
    level: Annotated[Positive, Field(lt=1)]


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
            `optimizer`, `learning_rate`, `schedule`, `batch_size`, `epochs`, `converged` or
            `standardise_targets`.

    Inputs are an array, a DataFrame, a dict or tuple of arrays, a `Dataset` or a `DataLoader`.
    Predictions are tensors for tensors and data sets, and NumPy arrays for anything else. Those of
    a regression are in the targets' own units.

    Attributes:
        columns: after `fit` on a DataFrame, its names, by which a later one is matched.
        classes: after `fit`, the label of each output, or the two labels of a single output's
            negative and positive values; None for regression.
        scaling: from `load_ensemble`, the shift and the divisor of each channel of the inputs, or
            `per_image`.
        temperature: after `calibrate` on classes, the further divisor of all members' logits.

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
        self.scaling: Scaling | None = None
        self.temperature: float | None = None
        self._conformal: Conformal | None = None

    def __repr__(self) -> str:
        design = self.design.model_dump(exclude={"memory_mb"})
        settings = design | self.training.model_dump(exclude_defaults=True)
        arguments = ", ".join(f"{key}={value!r}" for key, value in settings.items())
        if not self.members:
            return f"<Ensemble({arguments}): not fitted>"
        task = "regression" if not self.is_classifier else "soft labels"
        state = [
            task if self.classes is None else f"{len(self.classes)} classes",
            f"{sum(fit.converged for fit in self.fits)} of {len(self.fits)} converged",
            f"loss up to {max(fit.loss for fit in self.fits):.3g}",
            "calibrated" if self.temperature or self._conformal else "not calibrated",
        ]
        return f"<Ensemble({arguments}): {', '.join(state)}>"

    @property
    def is_classifier(self) -> bool:
        """Whether it was fitted to class labels, or to probabilities under cross entropy."""
        return self.classes is not None or self.training.loss == "cross_entropy"

    @property
    def has_probabilities(self) -> bool:
        """Whether its softmax is meaningful. Version 0.1 saved no temperatures under `mse`."""
        is_fitted = self.temperature or all(fit.temperature for fit in self.fits)
        return self.is_classifier and bool(is_fitted or self.training.loss == "cross_entropy")

    @property
    def temperatures(self) -> list[float]:
        """What each member's outputs are divided by, to become the logits of `predict_proba`."""
        return [(fit.temperature or 1.0) * (self.temperature or 1.0) for fit in self.fits]

    @property
    def fits(self) -> list[Fit]:
        """Each member's steps, final loss, convergence and jitter."""
        return [member.fit for member in self.members]

    @plain_autograd()
    def fit(self, x: Any, y: Any = None) -> Self:
        """Train on inputs `(n, ...)` and on labels `(n,)` or real targets `(n, C)`.

        Without `y`, the items of a data set hold the targets. It is held in memory, and read again
        for each epoch if it has a random transform.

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
            classes = trainer.targets(training).classes
            wanted = [
                MemberRequest(design.variant, index, training) for index in range(design.size)
            ]
            members: list[Member] = []
            progress = Progress("members", design.size)
            for block in trainer.blocks(wanted, design.regime):
                members += trainer.assess(trainer.train_block(block, design.regime)).values()
                progress.report(len(members))
        self.members, self.classes, self.columns = members, classes, column_names(x)
        self.scaling = self.temperature = self._conformal = None
        warn_unconverged(self.fits)
        return self

    @plain_autograd()
    def calibrate(self, x: Any, y: Any = None) -> Self:
        """Fit the uncertainty to held-out points, which must not have been trained on.

        For classes this fits one temperature, which `predict_proba` and `evaluate_ensemble` then
        use. For a regression it prepares `predict_interval`. No member's outputs change.
        """
        if y is None and not is_loader(x):
            raise InputError("y is missing, and x is no Dataset or DataLoader that could hold it.")
        parts, held = zip(*self.batch_outputs(x, with_targets=y is None), strict=True)
        outputs = torch.cat(parts, dim=1)
        if y is None:
            y = torch.cat(held) if isinstance(held[0], Tensor) else np.concatenate(held)
        members, points, width = outputs.shape
        targets = held_out_targets(y, points, width, self.classes, self.training)
        if self.is_classifier:
            own = outputs.new_tensor([fit.temperature or 1.0 for fit in self.fits])
            self.temperature = fit_temperature(as_logits(outputs) / own[:, None, None], targets)
        elif members < 2:
            raise InputError("Intervals follow the members' spread, which needs a size of 2.")
        else:
            self._conformal = Conformal.fit(outputs, targets)
        return self

    def predict_members(self, x: Any) -> Any:
        """Return each member's outputs, `(size, n, C)`."""
        return self._predict(x, lambda outputs: outputs, axis=1)

    def predict(self, x: Any) -> Any:
        """Return the members' mean output, `(n, C)`."""
        return self._predict(x, lambda outputs: outputs.mean(dim=0))

    def predict_proba(self, x: Any) -> Any:
        """Return the mean of the members' softmax, with a column for each of `classes`.

        Under `mse`, a member's logits are its outputs over a temperature that was fitted on the
        training set. If the members fit that far better than new points, use `calibrate`.
        """
        self._fitted_members()
        if not self.is_classifier:
            raise InputError(
                "predict_proba needs classes, and the ensemble fitted real targets. Fit it to one "
                "integer or string label a point."
            )
        if not self.has_probabilities:
            warnings.warn(
                "This ensemble was saved without temperatures, so its probabilities only rank the "
                "classes. Call calibrate(x, y) on held-out points to make them meaningful.",
                ResultWarning,
                stacklevel=2,
            )
        temperatures = self.temperatures

        def probabilities(outputs: Tensor) -> Tensor:
            logits = as_logits(outputs) / outputs.new_tensor(temperatures)[:, None, None]
            return logits.softmax(dim=-1).mean(dim=0)

        return self._predict(x, probabilities)

    def predict_interval(self, x: Any, level: float = 0.95) -> tuple[Any, Any]:
        """Return the lower and upper ends, each `(n, C)`, of intervals for new observations.

        Each column covers at `level` on average over points that are drawn as the held-out ones
        were. The width grows with the members' standard deviation.

        Raises:
            InputError: before `calibrate`, or if it had too few points for `level`.
        """
        self._fitted_members()
        if self.is_classifier:
            raise InputError("predict_interval is for regression. For classes, use predict_proba.")
        if (conformal := self._conformal) is None:
            raise InputError(
                "The ensemble is not calibrated, and its members' spread alone covers far too few "
                "observations. Call calibrate(x, y) on held-out points first."
            )
        factor = conformal.factor(_Interval.parse({"level": level}).level)
        lower, upper = self._predict(x, lambda outputs: conformal.interval(outputs, factor), axis=1)
        return lower, upper

    def predict_variance(self, x: Any) -> Any:
        """Return the unbiased variance over members, summed over outputs, `(n,)`."""
        if self.design.size < 2:
            raise InputError("A variance needs a size of at least 2.")
        return self._predict(x, lambda outputs: outputs.var(dim=0).sum(dim=1))

    def batch_outputs(
        self, x: Any, name: str = "x", *, with_targets: bool = False
    ) -> Iterator[tuple[Tensor, Any]]:
        """Yield the members' `(size, n, C)` outputs on each batch, with its targets or None."""
        model = self._fitted_members()[0].terms[0].model
        x = with_columns(x, self.columns, name)
        if self.scaling and not is_loader(x):  # before the cast, which rounds large values
            x = _scaled(as_tensor(x, name), self.scaling, name)
        for whole, targets in stream(x, model, name, with_targets=with_targets):
            if self.scaling and is_loader(x):
                whole = as_inputs(_scaled(as_tensor(whole, name), self.scaling, name), model)
            count_outputs(model, whole)
            for batch in whole.split(len(whole) if is_loader(x) else self.members[0].chunk):
                with repeatable(self.device):
                    outputs = predict_together(self.members, batch)
                yield outputs, targets

    @plain_autograd()
    def save(self, path: StrPath) -> None:
        """Write the settings, weights and calibration as plain arrays, with a format version."""
        arrays, members = pack_members(self._fitted_members())
        if self._conformal:
            arrays |= {f"conformal/{k}": v.numpy() for k, v in vars(self._conformal).items()}
        header = {
            "design": self.design.model_dump(),
            "training": dict(self.training),
            "classes": None if self.classes is None else self.classes.tolist(),
            "columns": self.columns,
            "scaling": self.scaling,
            "temperature": self.temperature,
            "members": members,
        }
        save_arrays(path, arrays, header, finite=False)

    @classmethod
    @plain_autograd()
    def load(
        cls, path: StrPath, make_model: ModelFactory, *, device: str | torch.device = "auto"
    ) -> Self:
        """Read a saved ensemble. The file holds no code, so `make_model` supplies the layers.

        Raises:
            InputError: if `make_model` builds another function than the one that was trained.
        """
        arrays, header = load_arrays(path)
        if "design" not in header:
            raise DataError(f"{path} is not a saved Ensemble.")
        training = {"standardise_targets": False} | header["training"]  # 0.1 did not standardise
        ensemble = cls(make_model, **header["design"], **training, device=device)
        members = unpack_members(arrays, header["members"], make_model, ensemble.device)
        ensemble.members = [replace(m, precision=ensemble.training.precision) for m in members]
        ensemble.classes = None if header["classes"] is None else np.array(header["classes"])
        ensemble.columns, ensemble.scaling = header.get("columns"), header.get("scaling")
        ensemble.temperature = header.get("temperature")
        if "conformal/ratios" in arrays:
            ratios, floor = (
                torch.from_numpy(arrays[f"conformal/{k}"]) for k in ("ratios", "floor")
            )
            ensemble._conformal = Conformal(ratios, floor)
        return ensemble

    def _fitted_members(self) -> list[Member]:
        if not self.members:
            raise InputError("The ensemble has not been trained: call fit(x, y) first.")
        return self.members

    @plain_autograd()
    def _predict(self, x: Any, summarise: Callable[[Tensor], Tensor], axis: int = 0) -> Any:
        """Summarise the members' outputs on each batch, and join the results along `axis`."""
        parts = [_on_device_of(x, summarise(outputs)) for outputs, _ in self.batch_outputs(x)]
        result = torch.cat(parts, dim=axis)
        return result if is_loader(x) or _first_tensor(x) is not None else result.numpy()


def _scaled(x: Tensor, scaling: Scaling, name: str) -> Tensor:
    """Standardise inputs in float64, as the workflow did its training points."""
    if scaling == "per_image":
        flat = x.reshape(len(x), -1).double()
        deviation, mean = torch.std_mean(flat, dim=1, correction=0, keepdim=True)
        varies = flat.amax(dim=1, keepdim=True) > flat.amin(dim=1, keepdim=True)
        return ((flat - mean) / deviation.where(varies, 1)).reshape(x.shape)
    if len(scaling) > 1 and x.shape[1:2] != (len(scaling),):
        raise InputError(
            f"{name} has the shape {tuple(x.shape)}, and needs {len(scaling)} channels or columns."
        )
    pairs = torch.tensor(scaling, dtype=torch.float64, device=x.device)
    shift, divisor = pairs.T.reshape(2, -1, *[1] * (x.ndim - 2))
    return (x - shift) / divisor


def _first_tensor(x: Any) -> Tensor | None:
    if isinstance(x, Bundle):
        return x.tensors[0]
    parts = x.values() if isinstance(x, Mapping) else x if isinstance(x, tuple) else [x]
    return next((part for part in parts if isinstance(part, Tensor)), None)


def _on_device_of(x: Any, result: Tensor) -> Tensor:
    given = _first_tensor(x)
    return result.cpu() if given is None else result.to(given.device)


def warn_unconverged(fits: list[Fit]) -> None:
    """Warn of members that did not converge, from a decorated function that the user called."""
    if losses := [fit.loss for fit in fits if fit.doubtful]:
        warnings.warn(
            f"{NEARLY_SINGULAR} This holds for {len(losses)} of {len(fits)} members, whose "
            f"training loss is up to {max(losses):.3g}.",
            ResultWarning,
            stacklevel=4,
        )
    if count := sum(fit.underfit for fit in fits):
        warnings.warn(
            f"{count} of {len(fits)} members fit the training targets no better than a constant. "
            "Train for longer, lower stop_loss or learning_rate, or standardise the inputs.",
            ResultWarning,
            stacklevel=4,
        )
    if losses := [f.loss for f in fits if not (f.converged or f.doubtful or f.underfit)]:
        warnings.warn(
            f"{len(losses)} of {len(fits)} members reached max_steps with a loss of up to "
            f"{max(losses):.3g}, which is above stop_loss.",
            stacklevel=4,
        )
