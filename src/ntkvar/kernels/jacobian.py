"""Products with a model's Jacobian, each by the quickest route that agrees with plain autograd."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import (
    Parameters,
    differentiable,
    gradients,
    outputs,
    plain_autograd,
    trainable,
)
from ntkvar.adapters.check import few_points, is_plain, rounding_of
from ntkvar.adapters.inputs import Inputs
from ntkvar.devices import repeatable
from ntkvar.errors import InputError

Route = Callable[[nn.Module, Inputs, Parameters], Tensor]

_VERDICTS: WeakKeyDictionary[nn.Module, dict[Route, bool]] = WeakKeyDictionary()


def jacobian_product(model: nn.Module, x: Inputs, direction: Parameters) -> Tensor:
    """Return `J(x) direction` as `(points, outputs)`."""
    if is_exact(by_forward_mode, model, x):
        # An operator may lack a forward-mode rule only at some points, or only under autocast.
        with suppress(RuntimeError):
            return by_forward_mode(model, x, direction)
    if is_exact(by_second_backward, model, x):
        return by_second_backward(model, x, direction)
    require_linearisation(model, x)
    return by_rows(model, x, direction)


def require_linearisation(model: nn.Module, x: Inputs) -> None:
    """Refuse a model whose backward pass is no product with a matrix."""
    if not any(
        is_exact(route, model, x) for route in (by_forward_mode, by_second_backward, by_rows)
    ):
        raise InputError(
            "The model has no linearisation: its gradients are not finite, or a hook or a custom "
            "backward clips them or adds to them. Remove that, or train in the regime gd or sgd "
            "with a learning_rate of your own."
        )


def transposed_product(model: nn.Module, x: Inputs, weights: Tensor) -> list[Tensor]:
    """Return `J(x)ᵀ weights`, one tensor for each trainable parameter."""
    with torch.enable_grad(), differentiable(model):
        return _pull_back(model, outputs(model, x), weights)


class AutogradGraphs:
    """The autograd graphs of `f` and of `v ↦ Jᵀ v`, whose own backward pass applies `J`."""

    def __init__(self, model: nn.Module, chunks: Sequence[Inputs]) -> None:
        self._model = model
        with torch.enable_grad(), differentiable(model):
            self._values = [outputs(model, points) for points in chunks]
            self._weights = [torch.zeros_like(value, requires_grad=True) for value in self._values]
            self._pulled = _pull_back(model, self._values, self._weights, create_graph=True)

    def pull_back(self, weights: list[Tensor]) -> list[Tensor]:
        """Return `Jᵀ weights`, for weights on each chunk."""
        return _pull_back(self._model, self._values, weights, retain_graph=True)

    def push_forward(self, direction: list[Tensor]) -> Tensor:
        """Return `J direction`."""
        used = [i for i, part in enumerate(self._pulled) if part.requires_grad]
        pulled, along = [self._pulled[i] for i in used], [direction[i] for i in used]
        return torch.cat(gradients(pulled, self._weights, along, retain_graph=True))


def by_forward_mode(model: nn.Module, x: Inputs, direction: Parameters) -> Tensor:
    """One pass. It ignores `no_grad` and backward hooks, and many operators lack it."""
    at = {name: parameter.detach() for name, parameter in trainable(model).items()}
    with torch.no_grad(), differentiable(model), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")  # torch's own use
        return torch.func.jvp(lambda p: outputs(model, x, p), (at,), (direction,))[1]


def by_second_backward(model: nn.Module, x: Inputs, direction: Parameters) -> Tensor:
    """Three passes, which need a backward pass that can itself be differentiated."""
    return AutogradGraphs(model, [x]).push_forward(list(direction.values()))


def by_rows(model: nn.Module, x: Inputs, direction: Parameters) -> Tensor:
    """A backward pass for each output of each point."""
    along, products = list(direction.values()), []
    with torch.enable_grad(), differentiable(model):
        for point in x.split(1):
            rows = (_pull_back(model, f, None, retain_graph=True) for f in outputs(model, point)[0])
            products += [_dot(row, along).detach() for row in rows]
    return torch.stack(products).view(len(x), -1)


def is_exact(route: Route, model: nn.Module, x: Inputs) -> bool:
    """Whether `route` is exact for a model whose weights stay as they are. It is tried once."""
    verdicts = _VERDICTS.setdefault(model, {})
    if route not in verdicts:
        verdicts[route] = is_plain(model) or _agrees_with_autograd(route, model, few_points(x))
    return verdicts[route]


def _agrees_with_autograd(route: Route, model: nn.Module, x: Inputs) -> bool:
    """Compare `⟨v, J d⟩` with `⟨Jᵀ v, d⟩`, along a `d` in which every parameter counts alike."""
    generator = torch.Generator().manual_seed(0)
    with plain_autograd(), repeatable(x.device), torch.no_grad(), differentiable(model):
        values = outputs(model, x)
        weights = [size * random_like(values, generator) for size in (1, LARGE)]
        pulled = [transposed_product(model, x, each) for each in weights]
        scales = scales_of(pulled[0]).tolist()
        along = [random_like(g, generator) / s for g, s in zip(pulled[0], scales, strict=True)]
        try:
            moved = route(model, x, dict(zip(trainable(model), along, strict=True)))
        except Exception:  # whatever the model's own code raises on this route
            return False
        allowed = tolerance_of(model, x) * len(along) ** 0.5
    return all(
        (_dot([each], [moved]) - _dot(back, along)).abs() <= allowed * size
        for each, back, size in zip(weights, pulled, (1, LARGE), strict=True)
    )


def _dot(left: list[Tensor], right: list[Tensor]) -> Tensor:
    return torch.stack([(a * b).sum() for a, b in zip(left, right, strict=True)]).sum()


def _pull_back(
    model: nn.Module,
    values: Tensor | list[Tensor],
    weights: Tensor | list[Tensor] | None,
    **options: bool,
) -> list[Tensor]:
    return gradients(values, list(trainable(model).values()), weights, **options)


# Weights on the outputs this large show up a hook that clips gradients.
LARGE = 2.0**8
# A gradient under this share of the whole may be mere rounding, as that of an attention key's bias.
SMALL_SHARE = 1e-3


def tolerance_of(model: nn.Module, x: Inputs) -> float:
    """Return the relative difference between two routes that rounding may explain."""
    rounding = rounding_of(model, x)
    return max(4 * rounding, min(rounding**0.5, 1e-3))


def random_like(like: Tensor, generator: torch.Generator) -> Tensor:
    """Return normal numbers that are the same on every device."""
    return torch.randn(like.shape, generator=generator).to(like)


def scales_of(gradients: list[Tensor]) -> Tensor:
    """Return the size against which the error of each gradient is judged."""
    norms = torch.stack([gradient.norm().double() for gradient in gradients])
    return norms.clamp(min=SMALL_SHARE * float(norms.norm()) or 1.0)
