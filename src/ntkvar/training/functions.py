"""A member as a function: a signed sum of networks and of their linearisations."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import Parameters, outputs, plain_autograd
from ntkvar.adapters.check import is_plain
from ntkvar.adapters.inputs import Inputs
from ntkvar.config.training import Precision
from ntkvar.devices import forward_passes
from ntkvar.errors import NumericalError
from ntkvar.kernels.jacobian import jacobian_product
from ntkvar.models.chain import is_chain, push_forward
from ntkvar.training.fit import Fit
from ntkvar.training.probe import Probe
from ntkvar.training.targets import TargetScaling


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
