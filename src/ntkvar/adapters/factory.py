"""Model factories: making one from settings, and calling one under a seed."""

import inspect
import pkgutil
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import nn

from ntkvar.adapters.calling import trainable
from ntkvar.config.architectures import ARCHITECTURES
from ntkvar.config.training import ModelSettings
from ntkvar.errors import InputError

ModelFactory = Callable[[], nn.Module]


def model_factory(model: ModelSettings, input_shape: Sequence[int], outputs: int) -> ModelFactory:
    """Return the factory that `model` describes, for inputs of `input_shape` (without a batch)."""
    if built_in := ARCHITECTURES.get(model.architecture):
        if model.architecture != "mlp" and len(input_shape) != 3:
            raise InputError(
                f"The architecture {model.architecture} takes images, and these inputs have the "
                f"shape {tuple(input_shape)}. Use mlp, or a model of your own."
            )
        arguments = {keyword: getattr(model, key) for keyword, key in built_in.arguments.items()}
        return partial(pkgutil.resolve_name(built_in.function), input_shape, outputs, **arguments)
    try:
        function = pkgutil.resolve_name(model.architecture)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"Cannot import the model '{model.architecture}': {error}.") from error
    try:
        inspect.signature(function).bind(**model.arguments)
    except TypeError as error:
        raise InputError(
            f"Cannot call '{model.architecture}' with its arguments: {error}."
        ) from error
    return partial(function, **model.arguments)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators that a user's code may draw from, and restore them afterwards."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng(devices=gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


def call_factory(make_model: ModelFactory, seed: int) -> nn.Module:
    """Return the module that the factory makes under `seed`, which its owner may still hold."""
    if isinstance(make_model, nn.Module):
        raise InputError("Pass a function that makes a new model, such as `lambda: Net()`.")
    with seeded(seed):
        model = make_model()
    if not isinstance(model, nn.Module):
        raise InputError(f"The model factory returned {type(model).__name__}, not a Module.")
    at: dict[int, str] = {}
    for name, parameter in trainable(model).items():
        if parameter.data_ptr() and (other := at.setdefault(parameter.data_ptr(), name)) != name:
            raise InputError(
                f"The parameters '{other}' and '{name}' share their memory, which a copy would "
                "not. To tie them, use one Parameter in both places."
            )
    return model


def require_random_factory(make_model: ModelFactory) -> None:
    """Refuse a factory whose networks are all the same: their ensemble has no variance."""
    first = [parameter.detach().clone() for parameter in call_factory(make_model, 0).parameters()]
    if all(map(torch.equal, first, call_factory(make_model, 1).parameters())):
        raise InputError(
            "The model factory returns identical weights each time. It must build a new, randomly "
            "initialised model, and must not set a seed or load a complete checkpoint."
        )
