"""What would make a job fail, or differ between runs, only on a cluster."""

import re
import subprocess
import sys

import pytest
import torch
from torch.profiler import profile

from ntkvar.adapters.factory import model_factory
from ntkvar.config.training import ModelSettings
from tests.workflow.project import CHECKOUT


def test_only_the_adapter_imports_jax():
    """It runs in an environment of its own, as a program."""
    files = [*(CHECKOUT / "scripts").glob("*.py"), *(CHECKOUT / "src").rglob("*.py")]
    importing = re.compile(
        r"^\s*(import|from) (jax|neural_tangents|\S+neural_tangents\.adapter)\b", re.MULTILINE
    )
    found = [file.name for file in files if importing.search(file.read_text("utf-8"))]
    assert found == ["adapter.py"]


@pytest.mark.parametrize(("architecture", "depth"), [("cnn", 3), ("wrn", 10), ("alexnet", 2)])
def test_no_model_pools_adaptively(architecture, depth):
    """The gradient of adaptive pooling is not deterministic on CUDA."""
    settings = ModelSettings(architecture=architecture, depth=depth, width=2)
    model = model_factory(settings, (3, 32, 32), 10)()
    with profile() as trace:
        model(torch.zeros(2, 3, 32, 32))
    operators = {event.name for event in trace.events()}
    assert "aten::convolution" in operators
    assert [name for name in operators if "adaptive" in name] == []


MEASURE_PEAK = """
import pathlib, torch
from torch import nn
from ntkvar import empirical_ntk

def peak_kb():
    return int(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])

layers = [nn.Conv2d(3, 32, 3), nn.Conv2d(32, 32, 3), nn.GroupNorm(1, 32), nn.Flatten()]
model, images = nn.Sequential(*layers, nn.Linear(32 * 12 * 12, 10)), torch.rand(64, 3, 16, 16)
empirical_ntk(model, images[:1])
before = peak_kb()
empirical_ntk(model, images, memory_mb=32)
print((peak_kb() - before) // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_the_kernel_of_64_images_keeps_near_its_memory_budget():
    # In one block it takes about 90 MB.
    megabytes = int(subprocess.check_output([sys.executable, "-c", MEASURE_PEAK]))
    assert megabytes < 2 * 32
