"""From model settings to a function that makes the network."""

import inspect
import pkgutil
from collections.abc import Callable, Sequence
from functools import partial

from torch import nn

from ntkvar.config.architectures import ARCHITECTURES
from ntkvar.config.training import ModelSettings
from ntkvar.errors import InputError

ModelFactory = Callable[[], nn.Module]


def model_factory(model: ModelSettings, input_shape: Sequence[int], outputs: int) -> ModelFactory:
    """Return the factory that `model` describes, for inputs of `input_shape` (without a batch)."""
    if built_in := ARCHITECTURES.get(model.architecture):
        arguments = {keyword: getattr(model, key) for keyword, key in built_in.arguments.items()}
        return partial(pkgutil.resolve_name(built_in.function), input_shape, outputs, **arguments)
    try:
        function = pkgutil.resolve_name(model.architecture)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot import the model '{model.architecture}': {error}.") from error
    try:
        inspect.signature(function).bind(**model.arguments)
    except TypeError as error:
        raise InputError(
            f"Cannot call '{model.architecture}' with its arguments: {error}."
        ) from error
    return partial(function, **model.arguments)
