"""From model settings to a function that makes the network."""

import inspect
import pkgutil
from collections.abc import Callable, Sequence
from functools import partial

from torch import nn

from ntkvar.config.training import ModelSettings
from ntkvar.errors import InputError
from ntkvar.models.alexnet import alexnet
from ntkvar.models.parameterised import cnn, mlp
from ntkvar.models.wide_resnet import wide_resnet

ModelFactory = Callable[[], nn.Module]


def model_factory(model: ModelSettings, input_shape: Sequence[int], outputs: int) -> ModelFactory:
    """Return the factory that `model` describes, for inputs of `input_shape` (without a batch)."""
    match model.architecture:
        case "mlp" | "cnn":
            return partial(
                mlp if model.architecture == "mlp" else cnn,
                input_shape,
                outputs,
                width=model.width,
                depth=model.depth,
                activation=model.activation,
                bias_std=model.bias_std,
                sharpness=model.sharpness,
            )
        case "wrn":
            return partial(
                wide_resnet, input_shape, outputs, depth=model.depth, widening=model.width
            )
        case "alexnet":
            return partial(alexnet, input_shape, outputs, width=model.width)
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
