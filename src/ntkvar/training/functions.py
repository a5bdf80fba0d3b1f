"""A member: the draws that make it up, its sum of terms, and how its training ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import Parameters, outputs, plain_autograd
from ntkvar.adapters.check import is_plain
from ntkvar.adapters.inputs import Inputs
from ntkvar.config.training import Precision, Variant
from ntkvar.devices import forward_passes
from ntkvar.errors import NumericalError
from ntkvar.kernels.jacobian import jacobian_product
from ntkvar.models.chain import is_chain, push_forward
from ntkvar.training.probe import Probe
from ntkvar.training.targets import TargetScaling

Stream = tuple[str] | tuple[str, int]
SHARED: Stream = ("shared",)


class Recipe(NamedTuple):
    """The random streams behind `member_j(x) = g_j(x) + [f(x, θ_t) − f(x, θ_start)]`."""

    start: Stream
    """That of `θ_start`."""
    initial: Stream | None
    """That of the network behind `g_j`, or None where `g_j` is zero."""
    fitted: bool = False
    """Whether `g_j` is that network's fit to its own outputs, and not the network itself."""

    @property
    def cancels(self) -> bool:
        """Whether `g_j` is `f(·, θ_start)`, which leaves the trained network alone."""
        return self.initial == self.start and not self.fitted


def recipe(variant: Variant, index: int) -> Recipe:
    """Return the draws of member `index`."""
    own = ("member", index)
    return {
        "plain": Recipe(own, own),
        "c": Recipe(own, None),
        "a": Recipe(SHARED, own),
        "i": Recipe(SHARED, own, fitted=True),
        "d": Recipe(own, ("independent", index)),
    }[variant]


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


@dataclass(frozen=True)
class Term:
    """`sign · f(x)` for a network in evaluation mode, or `sign · J(x) direction`."""

    model: nn.Module
    direction: Parameters | None = None
    sign: int = 1

    def __call__(self, x: Inputs) -> Tensor:
        return _sums([[self]], x)[0]


def evaluate(terms: list[Term], x: Inputs, chunk: int, precision: Precision = "float32") -> Tensor:
    """Return the sum of one or more terms as `(points, outputs)`, `chunk` points at a time."""
    return _in_chunks([terms], x, chunk, precision)[0]


@dataclass(frozen=True)
class Member:
    """A trained member. Its last term is the trained one."""

    terms: list[Term]
    fit: Fit
    chunk: int
    """Points to evaluate at a time."""
    precision: Precision = "float32"
    target_scaling: TargetScaling | None = None
    """For a regression whose terms were trained on standardised targets."""
    probe: Probe | None = None
    """The form of its inputs, for the check of a saved member."""

    def predict(self, x: Inputs) -> Tensor:
        """Return the `(points, outputs)` predictions for inputs on the member's device."""
        return predict_together([self], x)[0]


@plain_autograd()
def predict_together(members: Sequence[Member], x: Inputs) -> Tensor:
    """Return `(members, points, outputs)` for members of one trainer and one precision.

    They are in the targets' own units. Each member gets the bits that it would alone, but a
    network that several hold is run once.
    """
    sums = [member.terms for member in members]
    predictions = _in_chunks(sums, x, members[0].chunk, members[0].precision)
    if any(member.target_scaling for member in members):
        pairs = zip((member.target_scaling for member in members), predictions, strict=True)
        predictions = torch.stack([units.restore(own) if units else own for units, own in pairs])
    if not predictions.isfinite().all():
        raise NumericalError("A member's predictions are not finite: its outputs overflow.")
    return predictions


def _in_chunks(sums: list[list[Term]], x: Inputs, chunk: int, precision: Precision) -> Tensor:
    with forward_passes(precision, x.device):
        return torch.cat([_sums(sums, part) for part in x.split(chunk)], dim=1)


@torch.no_grad()
def _sums(sums: list[list[Term]], x: Inputs) -> Tensor:
    by_model: dict[nn.Module, dict[int, Parameters | None]] = {}
    for term in (term for terms in sums for term in terms):
        by_model.setdefault(term.model, {})[id(term.direction)] = term.direction
    values = {model: _apply(model, directions, x) for model, directions in by_model.items()}

    def value(term: Term) -> Tensor:
        # Terms nearly cancel, so a lower precision must end before they are added.
        found = values[term.model][id(term.direction)]
        return term.sign * found.to(torch.promote_types(found.dtype, torch.float32))

    return torch.stack([sum(map(value, terms[1:]), start=value(terms[0])) for terms in sums])


def _apply(model: nn.Module, wanted: dict[int, Parameters | None], x: Inputs) -> dict[int, Tensor]:
    """Return `f(x)` for the direction None, and `J(x) direction` for any other."""
    if not (isinstance(x, Tensor) and is_chain(model) and is_plain(model)):
        return {
            key: outputs(model, x) if direction is None else jacobian_product(model, x, direction)
            for key, direction in wanted.items()
        }
    directions = {key: direction for key, direction in wanted.items() if direction is not None}
    values, tangents = push_forward(model, x, list(directions.values()))
    return {id(None): values} | dict(zip(directions, tangents, strict=True))
