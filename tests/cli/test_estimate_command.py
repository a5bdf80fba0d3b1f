import sys

import numpy as np
import pytest

from ntkvar.cli.main import main

NETS = """
from torch import nn

def make():
    return nn.Sequential(nn.Linear(20, 500), nn.Tanh(), nn.Linear(500, 3))
"""
MINE = """
scale: demo
datasets: {points: {train: points.npz}}
experiments:
  built_in: &table
    model: {architecture: mlp, width: 500, depth: 2}
    data: {train: points}
    training: {epochs: 1000}
    members: 4
  mine:
    <<: *table
    model: {architecture: "nets_to_estimate:make"}
"""


def test_a_users_model_and_data_are_counted_and_nothing_is_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path[:])
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    (tmp_path / "mine.yaml").write_text(MINE)
    (tmp_path / "nets_to_estimate.py").write_text(NETS)
    np.savez("points.npz", x=np.random.default_rng(0).normal(size=(600, 20)), y=np.arange(600) % 3)
    before = set(tmp_path.iterdir())
    words = "built_in mine --configfile mine.yaml --config scale=test device=cpu --tflops 1"
    assert main(["estimate", *words.split()]) == 0
    heading, _, columns, built_in, mine, total = capsys.readouterr().out.splitlines()
    assert heading.startswith("Scale test on cpu")
    assert columns.endswith("hours at 1 TFLOP/s")
    assert mine.split()[1:] == built_in.split()[1:]
    assert float(total.split()[-2]) == pytest.approx(2 * float(mine.split()[-2]), rel=0.01)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tabel6"], "did you mean 'table6'"),
        (["table7", "--config", "skip=cifar100"], "table7 is left out by skip=cifar100"),
        (["--config", "scale=cpu", "table6"], "not 'table6'. Put targets before it"),
        (["--config", "sacle=cpu"], "did you mean 'scale'"),
        (["--tflops", "0"], "--tflops should be above 0"),
        (["--config", "=cpu"], "--config: "),
        (["--configfile", "absent.yaml"], "--configfile absent.yaml"),
    ],
)
def test_bad_input_is_named(words, message, capsys):
    assert main(["estimate", *words]) == 2
    assert message in capsys.readouterr().err
