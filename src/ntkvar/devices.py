"""Choosing a device and a precision, and making them give the same bits each time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.utils.deterministic

from ntkvar.config.training import Precision
from ntkvar.errors import InputError


def resolve_device(name: str | torch.device) -> torch.device:
    """Return the device that `name` means. Asking for one that is not there is an error."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"device: should be auto, cpu or cuda (got {name!r})") from None
    if device.type == "cpu":
        return device
    if device.type != "cuda":
        raise InputError(
            f"device: should be auto, cpu or cuda, as solves need float64 (got {name})"
        )
    if (device.index or 0) >= torch.cuda.device_count():
        found = "no such" if torch.cuda.is_available() else "no"
        raise InputError(
            f"device is '{name}', but torch {torch.__version__} finds {found} CUDA device."
        )
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """On CUDA, use deterministic algorithms and full float32 in place of TF32."""
    with ExitStack() as stack:
        if device.type == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            # Only a warning: a user's model may hold an operator with no deterministic form.
            torch.set_deterministic_debug_mode("warn")
            # That mode would also fill every new tensor, which is a pass over all memory.
            _set(stack, torch.utils.deterministic, "fill_uninitialized_memory", False)
            _set(stack, torch.backends.cudnn, "benchmark", False)
            _set_products(stack, "ieee")
        yield


@contextmanager
def at_precision(precision: Precision, device: torch.device) -> Iterator[None]:
    """Let float32 products use TF32 on a GPU, unless `precision` is `float32`."""
    with ExitStack() as stack:
        if device.type == "cuda" and precision != "float32":
            _set_products(stack, "tf32")
        yield


@contextmanager
def forward_passes(precision: Precision, device: torch.device) -> Iterator[None]:
    """Run networks at `precision`, under autocast for `bfloat16`."""
    with ExitStack() as stack:
        stack.enter_context(at_precision(precision, device))
        if precision == "bfloat16":
            # A cached copy of the weights would outlive their update.
            stack.enter_context(torch.autocast(device.type, torch.bfloat16, cache_enabled=False))
        yield


def _set_products(stack: ExitStack, mode: str) -> None:
    cudnn: Any = torch.backends.cudnn
    for backend in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn):
        _set(stack, backend, "fp32_precision", mode)


def _set(stack: ExitStack, owner: object, name: str, value: object) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
