"""Devices: choosing one, its free memory, its precision, and the same bits each time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
import torch
import torch.utils.deterministic
from torch.nn.attention import SDPBackend, sdpa_kernel

from ntkvar.config.training import Precision
from ntkvar.errors import InputError, TooLargeError

GIGABYTE = 2**30
# torch's `fp32_precision` flags, as (backend, operator), each after the one that it inherits from.
# They are not reached through `torch.backends`, where torch 2.9 loses `cudnn.rnn` once an RNN runs.
_Flag = tuple[str, str]
_OPERATORS = ("all", "matmul", "conv", "rnn")
_CPU_FLAGS = [("mkldnn", operator) for operator in _OPERATORS]
_CUDA_FLAGS = [("cuda", operator) for operator in _OPERATORS]
_get_flag, _set_flag = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter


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


def require_memory(
    n_bytes: float, what: str, device: torch.device | None = None, advice: str = "Use fewer points."
) -> None:
    """Raise TooLargeError unless `n_bytes` are free: "`what` needs ... GB. `advice`"."""
    if device is not None and device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
    else:
        free = psutil.virtual_memory().available
    if n_bytes > free:
        raise TooLargeError(
            f"{what} needs {n_bytes / GIGABYTE:,.1f} GB, and {free / GIGABYTE:,.1f} GB are free. "
            f"{advice}"
        )


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Use full float32 in place of TF32 or bfloat16, and on CUDA deterministic algorithms."""
    with ExitStack() as stack:
        if device.type == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            if not torch.get_deterministic_debug_mode():
                # Only a warning: a user's model may hold an operator with no deterministic form.
                stack.callback(torch.set_deterministic_debug_mode, "default")
                torch.set_deterministic_debug_mode("warn")
            if torch.is_deterministic_algorithms_warn_only_enabled():
                # Fused attention has a deterministic backward pass only in the strict mode.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            # Both modes would also fill every new tensor, which is a pass over all memory.
            _set(stack, torch.utils.deterministic, "fill_uninitialized_memory", False)
            _set(stack, torch.backends.cudnn, "benchmark", False)
            _allow_tf32(stack, False)
        else:
            _set_to_ieee(stack, _CPU_FLAGS)
        yield


@contextmanager
def at_precision(precision: Precision, device: torch.device) -> Iterator[None]:
    """Let float32 products use TF32 on a GPU, unless `precision` is `float32`."""
    with ExitStack() as stack:
        if device.type == "cuda" and precision != "float32":
            _allow_tf32(stack, True)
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


def _allow_tf32(stack: ExitStack, allowed: bool) -> None:
    """Set both of torch's styles of flag, since reading an older one raises if they disagree."""
    _set_to_ieee(stack, _CPU_FLAGS + _CUDA_FLAGS)
    # Beside `ieee`, the older flag of products can always be read, and cuDNN's only if it is off.
    stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    try:
        cudnn_allowed = torch.backends.cudnn.allow_tf32
    except RuntimeError:
        cudnn_allowed = True
    stack.callback(setattr, torch.backends.cudnn, "allow_tf32", cudnn_allowed)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def _set_to_ieee(stack: ExitStack, flags: list[_Flag]) -> None:
    # A flag is read after its parents are unset, so that one that inherits is restored as such.
    generic = _get_flag("generic", "all")
    _set_flag("generic", "all", "none")
    for flag in flags:
        stack.callback(_set_flag, *flag, _get_flag(*flag))
        _set_flag(*flag, "none")
    _set_flag("generic", "all", generic)
    for flag in flags:
        _set_flag(*flag, "ieee")


def _set(stack: ExitStack, owner: object, name: str, value: object) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
