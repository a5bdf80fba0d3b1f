"""Settings of a model, of its training, and of a decomposition of its variance."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ntkvar.config.architectures import check_architecture
from ntkvar.config.base import (
    Count,
    Integer,
    LargeCount,
    NonNegative,
    Positive,
    Settings,
    SmallCount,
    Width,
)

Variant = Literal["plain", "c", "a", "i", "d"]
Regime = Literal["gd", "sgd", "lin", "sgd-lin"]
Activation = Literal["relu", "softplus", "tanh", "gelu"]
Precision = Literal["float32", "tf32", "bfloat16"]

DEFAULT_MEMORY_MB = 1024
# The most members that are trained together.
LARGEST_BLOCK = 20
# The points whose kernel sets the default step size.
CURVATURE_POINTS = 256
CLOSED_FORM_SIZE, CROSSED_SIZE = 100, 4
# The jackknife leaves one out, and a variance needs two.
LEAST_CROSSED_SIZE = 3
READ_BY_CLOSED_FORM = {"ridge", "target_scale", "standardise_targets"}
# The closed form is converged anyway, and a run's precision is given to every experiment.
_ALLOWED_IN_CLOSED_FORM = READ_BY_CLOSED_FORM | {"converged", "precision"}


class ModelSettings(Settings):
    """A network."""

    architecture: Annotated[str, AfterValidator(check_architecture)]
    """`mlp`, `cnn`, `wrn`, `alexnet`, or your own factory as `module:function`."""
    width: Width = 64
    """Units or channels a layer; for `wrn` the widening factor; for `alexnet` the first layer's."""
    depth: Annotated[SmallCount, Field(ge=2)] = 2
    """Weight layers of `mlp`, `cnn` and `wrn`."""
    activation: Activation = "relu"
    """Activation of `mlp` and `cnn`."""
    sharpness: Positive = 1.0
    """`β` in `softplus(βx) / β`, which tends to `relu` as it grows."""
    bias_std: NonNegative = 1.0
    """Standard deviation of the initial biases of `mlp` and `cnn`."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for your own factory."""

    @model_validator(mode="after")
    def _check_architecture(self) -> Self:
        if self.architecture == "wrn" and (self.depth < 10 or (self.depth - 4) % 6):
            raise ValueError(f"the depth of a wrn is 10, 16, 22, 28, ..., not {self.depth}")
        if self.arguments and ":" not in self.architecture:
            raise ValueError("arguments are only for your own factory, `module:function`")
        return self


class Training(Settings):
    """How a member is trained. The regime decides whether `batch_size` applies."""

    loss: Literal["mse", "cross_entropy"] = "mse"
    """`mse` is `(f − y)²` averaged over points and outputs."""
    target_scale: Positive = 1.0
    """Factor on the centred one-hot targets that `mse` makes of class labels."""
    standardise_targets: bool = Field(default=True, exclude_if=bool)
    """Under `mse`, train on real-valued targets with each column at mean 0 and variance 1.
    Predictions are in the targets' own units; losses, `stop_loss` and `ridge` are not."""
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    """The optimiser of that name in `torch.optim`."""
    learning_rate: Positive | None = None
    """Step size; by default from the top eigenvalue of the kernel, and 0.001 for Adam."""
    schedule: Literal["constant", "cosine", "step"] = "constant"
    """Over `epochs` or `max_steps`, `cosine` takes the rate to 0, and `step` divides it by 10 at a
    half and again at three quarters."""
    step_factor: Annotated[Positive, Field(ge=1)] = 1.0
    """Take steps this many times larger, and divide `max_steps` by as much."""
    warmup_steps: Annotated[Integer, Field(ge=0, le=10**12)] = 0
    """Grow the steps, slowly at first, to `step_factor` times their size over this many steps."""
    momentum: Annotated[NonNegative, Field(lt=1)] = 0.9
    """Momentum, as in `torch.optim.SGD`; for Adam, its `β₁`."""
    nesterov: bool = False
    """Use Nesterov's momentum."""
    weight_decay: NonNegative = 0.0
    """Decay towards zero, as the optimiser defines it."""
    ridge: NonNegative = 0.0
    """Add `ridge · ‖θ − θ_start‖²` to the loss."""
    batch_size: Count = 128
    """Points a step in the regimes `sgd` and `sgd-lin`."""
    augment: bool = False
    """Crop images at random after padding by 4, and flip them."""
    stop_loss: NonNegative | None = None
    """Stop once the training loss over an epoch, without the ridge, is below this; 0 never does.
    By default it is a share of the best constant prediction's loss: a tenth for `mse` on class
    labels, and else a hundredth."""
    max_steps: Count = 10_000
    """Stop here at the latest, and record the member as not converged."""
    epochs: Count | None = None
    """Train for exactly this many epochs, in place of `stop_loss` and `max_steps`."""
    converged: bool = False
    """In the regime `lin`, solve for the limit of endless training."""
    fit_initial: Literal["converged", "stopped"] = "converged"
    """Whether variant `i` fits its initial function exactly, or stops as the member does."""
    precision: Precision = "float32"
    """Of the products in stepping and evaluating; on a CPU, `tf32` is `float32`. Weights, kernels
    and solves keep the model's own type."""

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum above 0")
        if self.nesterov and self.optimizer != "sgd":
            raise ValueError("nesterov is for the optimizer sgd")
        needs = "needs the loss mse, without augment or weight_decay, and the optimizer sgd"
        if self.converged and not self.is_least_squares:
            raise ValueError(f"converged {needs}")
        if self.fit_initial == "stopped" and not self.is_polynomial:
            raise ValueError(f"fit_initial: stopped {needs} at a constant rate")
        return self

    def identity(self, regression: bool, stops: bool = True) -> dict[str, Any]:
        """Return these settings for a key in the store, with each default that applies spelt out.

        Version 0.1 stored units with an absolute default `stop_loss` and with raw targets. A unit
        keeps that version's key exactly if it has the same numbers. `stops` is false for one that
        reads no stopping loss.
        """
        values = self.model_dump(mode="json", exclude={"standardise_targets"})
        if stops and self.stop_loss is None and not (self.epochs or self.converged):
            values["stop_loss"] = "relative"
        if regression and self.loss == "mse" and self.standardise_targets:
            values["standardise_targets"] = True
        return values

    @property
    def stays_in_span(self) -> bool:
        """Whether each step is a sum of gradients at the training points."""
        return self.optimizer == "sgd" and not self.augment and not self.weight_decay

    @property
    def is_least_squares(self) -> bool:
        """Whether a linearised model's fit is a function of its kernel alone."""
        return self.loss == "mse" and self.stays_in_span

    @property
    def is_polynomial(self) -> bool:
        """Whether, past the warm-up, each full-batch step of such a fit is the same linear map."""
        return self.is_least_squares and self.schedule == "constant"

    @property
    def loss_threshold(self) -> float:
        """The loss below which training stops."""
        return 0.0 if self.epochs or self.stop_loss is None else self.stop_loss

    def warmup_share(self, step: int) -> float:
        """Return the size of this step as a share of the full one.

        The first residual is large. Full steps overshoot it, which moves the kernel far and leaves
        many ReLUs dead for good.
        """
        if step >= self.warmup_steps:
            return 1.0
        return float(self.step_factor ** ((step / self.warmup_steps) ** 2 - 1))

    def rate_share(self, step: int, steps: int) -> float:
        """Return the size of this step among `steps`, under the warm-up and the schedule."""
        share = self.warmup_share(step)
        if self.schedule == "cosine":
            return share * (1 + math.cos(math.pi * step / steps)) / 2
        if self.schedule == "step":
            return share / 10 ** ((step >= steps / 2) + (step >= 3 * steps / 4))
        return share

    def step_limit(self, steps_per_epoch: int) -> int:
        """Return the most steps that training may take."""
        if self.epochs:
            return self.epochs * steps_per_epoch
        return math.ceil(self.max_steps / self.step_factor)


class Design(Settings):
    """Which ensemble is decomposed, and from how many draws."""

    regime: Regime | None = None
    """Train a crossed design in this regime. Without one, the shares are those of the linearised
    model at convergence, and nothing is trained."""
    size: Annotated[LargeCount, Field(ge=2)] | None = None
    """Kernels to draw: by default 100, or 4 with a regime. A crossed design has as many initial
    functions, and trains up to `2 · size² + size` networks."""
    training: Training = Field(default_factory=Training)
    """How each member is trained. Without a regime, only `ridge`, `target_scale` and
    `standardise_targets` apply."""

    @model_validator(mode="after")
    def _check_design(self) -> Self:
        changed = self.training.model_dump(exclude_defaults=True)
        unused = [key for key in changed if key not in _ALLOWED_IN_CLOSED_FORM]
        if self.regime is None and unused:
            raise ValueError(
                f"{unused[0]} applies only to a trained ensemble, so set a regime, such as 'sgd'"
            )
        if self.regime and self.kernels < LEAST_CROSSED_SIZE:
            raise ValueError(
                f"with a regime, size must be at least {LEAST_CROSSED_SIZE}: the shares of a "
                "smaller design have no standard errors"
            )
        if self.training.converged and self.regime not in (None, "lin"):
            raise ValueError(f"converged is for the regime lin, not {self.regime}")
        return self

    @property
    def kernels(self) -> int:
        """The `size`, or its default."""
        return self.size or (CROSSED_SIZE if self.regime else CLOSED_FORM_SIZE)
