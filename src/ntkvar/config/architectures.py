"""The built-in architectures."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """A function of the input's shape and the number of outputs that returns a new network."""

    function: str
    """As `module:function`."""
    arguments: Mapping[str, str]
    """For each of its keywords, the key of the model's settings that it takes."""
    hidden_weights: Callable[[int, int], int] = lambda width, depth: 0
    """Roughly those that join the hidden layers, which are nearly all of many."""


_LAYERS = {key: key for key in ("width", "depth", "activation", "bias_std", "sharpness")}

ARCHITECTURES = {
    "mlp": Architecture(
        "ntkvar.models.parameterised:mlp",
        _LAYERS,
        lambda width, depth: (depth - 2) * width**2,
    ),
    "cnn": Architecture(
        "ntkvar.models.parameterised:cnn",
        _LAYERS,
        lambda width, depth: 9 * (depth - 2) * width**2,
    ),
    "wrn": Architecture(
        "ntkvar.models.wide_resnet:wide_resnet",
        {"depth": "depth", "widening": "width"},
        lambda width, depth: 15_000 * (depth - 2) * width**2,
    ),
    "alexnet": Architecture(
        "ntkvar.models.alexnet:alexnet",
        {"width": "width"},
        lambda width, depth: 6000 * width**2,
    ),
}


def check_architecture(name: str) -> str:
    """Return the name of a built-in architecture, or a user's `module:function`."""
    if name not in ARCHITECTURES and not re.fullmatch(r"[\w.]+:[\w.]+", name):
        raise ValueError(f"should be {', '.join(ARCHITECTURES)} or your own module:function")
    return name
