"""What counts as a change to a user's model."""

import numpy as np
import pytest
import torch

from ntkvar.config.training import ModelSettings
from ntkvar.errors import InputError
from ntkvar.results.store import same_network
from ntkvar.runtime.identity import identify
from tests.workflow.in_process import importing_from

NET = """
import importlib, pathlib, sys, torch
from torch import nn
from . import blocks

HERE = pathlib.Path(__file__).parents[1]
sys.path.append(str(HERE / "lib"))

def make():
    sizes = importlib.import_module("zoo_" + "sizes")
    first = nn.Linear(4, sizes.WIDTH)
    first.bias.data += float((HERE / "checkpoint.txt").read_text())
    first.table = torch.tensor(float((HERE / "table.txt").read_text()))
    dropout = nn.Dropout(float((HERE / "rate.txt").read_text()))
    return nn.Sequential(first, blocks.Act(), dropout, nn.Linear(sizes.WIDTH, 2))
"""
BLOCKS = """import json, pathlib
from torch import nn

class Act(nn.Module):
    def forward(self, x):
        noise, is_frozen = json.loads(pathlib.Path(__file__).with_name("act.json").read_text())
        x = x.detach() if is_frozen else x
        return x.relu() * (0.9 + noise if self.training else 1)
"""
ZOO = {
    "zoo/__init__.py": "",
    "zoo/net.py": NET,
    "zoo/blocks.py": BLOCKS,
    "zoo/act.json": "[0.0, false]",
    "zoo/unused.py": "",
    "lib/zoo_sizes.py": "WIDTH = 3",
    "checkpoint.txt": "0.5",
    "rate.txt": "0.1",
    "table.txt": "1",
}


@pytest.fixture
def identity(tmp_path):
    def after(file="", old="", new=""):
        for name, text in ZOO.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text.replace(old, new) if name == file else text)
        x = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
        with importing_from(tmp_path):
            return identify(ModelSettings(architecture="zoo.net:make"), x, torch.device("cpu"))

    return after


@pytest.mark.parametrize(
    ("edit", "is_identical", "is_same_network"),
    [
        (("zoo/blocks.py", "import nn", "import nn  # a remark"), True, True),
        (("zoo/unused.py", "", "x = 1"), True, True),
        (("zoo/__init__.py", "", "x = 1"), False, True),
        (("zoo/blocks.py", "0.9", "0.8"), False, True),
        (("zoo/act.json", "0.0", "0.5"), False, True),
        (("zoo/act.json", "false", "true"), False, True),
        (("zoo/blocks.py", "relu", "tanh"), False, False),
        (("lib/zoo_sizes.py", "3", "4"), False, False),
        (("checkpoint.txt", "0.5", "0.51"), False, False),
        (("table.txt", "1", "2"), False, False),
        (("rate.txt", "0.1", "0.2"), False, False),
    ],
)
def test_an_edit(identity, edit, is_identical, is_same_network):
    before, after = identity(), identity(*edit)
    assert (before["digest"] == after["digest"]) == is_identical
    assert same_network(before, after) == is_same_network


def test_a_slip_in_a_users_file_is_named(identity):
    with pytest.raises(InputError, match=r"blocks\.py, line 4"):
        identity("zoo/blocks.py", "class Act(", "class (")
