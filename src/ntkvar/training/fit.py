"""How a member's training ended."""

from dataclasses import dataclass

from ntkvar.errors import NumericalError


@dataclass(frozen=True)
class Fit:
    """The end of one training run."""

    steps: int | None
    """Updates taken; None for the converged solution."""
    loss: float
    """Training loss over the last epoch, without the ridge."""
    converged: bool
    """False if training reached `max_steps` before `stop_loss`, if a solve fell short of it, or if
    the member is `underfit`."""
    jitter: float = 0.0
    """What was added to the diagonal of a singular kernel."""
    doubtful: bool = False
    """Whether the jitter or the kernel's rounding decides the solution, and not the data alone."""
    underfit: bool = False
    """Whether a constant fits the training targets, or one column of them, just as well."""
    temperature: float | None = None
    """For `mse` on class labels, the divisor that turns the outputs into logits."""


def divergence(learning_rate: float, evidence: str) -> NumericalError:
    """Return the error for a loss that grows without bound."""
    return NumericalError(
        f"The loss diverges at steps of {learning_rate:g}: {evidence}. "
        "Lower learning_rate or step_factor."
    )
