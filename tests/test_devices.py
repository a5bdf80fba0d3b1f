"""torch's flags are state of the host, so the CUDA contexts can be entered without a GPU."""

from contextlib import ExitStack, suppress
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import backends

from ntkvar import devices
from ntkvar.devices import at_precision, repeatable

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
CALLERS_CHOICES = [
    partial(torch.set_float32_matmul_precision, "high"),
    partial(torch.set_float32_matmul_precision, "medium"),
    partial(setattr, backends.cuda.matmul, "allow_tf32", True),
    partial(setattr, backends.cudnn, "allow_tf32", False),
    *(
        partial(setattr, owner, "fp32_precision", value)
        for owner in (backends, backends.cuda.matmul, backends.cudnn, backends.cudnn.conv)
        for value in ("ieee", "tf32")
    ),
]
OLDER_FLAGS = [
    lambda: backends.cuda.matmul.allow_tf32,
    lambda: backends.cudnn.allow_tf32,
    lambda: torch.get_float32_matmul_precision() != "highest",
]


def newer_flags(backend="cuda"):
    read = torch._C._get_fp32_precision_getter
    return [read(backend, operator) for operator in ("matmul", "conv", "rnn")]


def all_flags():
    older = {}
    for place, read in enumerate(OLDER_FLAGS):
        with suppress(RuntimeError):
            older[place] = read()
    return older, newer_flags(), newer_flags("mkldnn"), backends.fp32_precision


def assert_tf32(allowed):
    assert [read() for read in OLDER_FLAGS] == [allowed] * 3
    assert newer_flags() == ["tf32" if allowed else "ieee"] * 3


@given(st.lists(st.sampled_from(CALLERS_CHOICES), max_size=4))
def test_both_styles_of_tf32_flag_work_inside_and_return_afterwards(choices):
    with ExitStack() as stack:
        stack.callback(setattr, backends, "fp32_precision", backends.fp32_precision)
        stack.enter_context(repeatable(CUDA))  # to undo the choices
        backends.cudnn.fp32_precision, backends.cudnn.allow_tf32 = "none", True
        for choose in choices:
            choose()
        before = all_flags()
        with repeatable(CUDA):
            assert_tf32(False)
            with backends.cudnn.flags(enabled=False):
                assert not backends.cudnn.enabled
            with at_precision("tf32", CUDA), backends.cudnn.flags(enabled=False):
                assert_tf32(True)
            assert_tf32(False)
        with repeatable(CPU):
            assert newer_flags("mkldnn") == ["ieee"] * 3
        assert all_flags() == before


def test_a_flag_that_inherits_still_does_afterwards():
    with backends.flags(fp32_precision="tf32"), repeatable(CUDA):
        assert_tf32(False)
    assert backends.cuda.matmul.fp32_precision == "none"


def test_the_context_does_not_need_the_attribute_that_torch_2_9_loses(monkeypatch):
    monkeypatch.setattr(backends.cudnn, "rnn", devices, raising=False)
    with repeatable(CUDA):
        assert_tf32(False)


@pytest.mark.parametrize(("callers", "inside"), [(0, 1), (1, 1), (2, 2)])
def test_the_stricter_determinism_holds_and_only_it_allows_fused_attention(callers, inside):
    torch.set_deterministic_debug_mode(callers)
    try:
        with repeatable(CUDA):
            assert torch.get_deterministic_debug_mode() == inside
            cuda = backends.cuda
            fused = cuda.flash_sdp_enabled, cuda.mem_efficient_sdp_enabled, cuda.cudnn_sdp_enabled
            assert [is_enabled() for is_enabled in fused] == [inside == 2] * 3
        assert torch.get_deterministic_debug_mode() == callers
        assert backends.cuda.flash_sdp_enabled()
    finally:
        torch.set_deterministic_debug_mode(0)
