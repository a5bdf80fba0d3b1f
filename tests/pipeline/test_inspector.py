import sys

import numpy as np
import pytest
from torch import nn

from ntkvar.adapters.factory import model_factory
from ntkvar.config.data import DataSettings
from ntkvar.config.training import ModelSettings
from ntkvar.errors import DataError, InputError
from ntkvar.pipeline.estimate import MeasuredCatalogue, trace_layers
from ntkvar.pipeline.load import load_config
from ntkvar.runtime.sizes import LAYERS, Layer

SHAPE = (3, 8, 8)
MLP = ModelSettings(architecture="mlp", width=7, depth=2)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 6, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0][:, -1]


def inspector(monkeypatch, **source):
    monkeypatch.setattr("sys.path", sys.path[:])
    return MeasuredCatalogue(load_config({"datasets": {"mine": source}}))


@pytest.mark.parametrize(("name", "depth"), [("mlp", 3), ("cnn", 4), ("wrn", 10), ("alexnet", 2)])
def test_tracing_finds_the_layers_that_the_built_in_models_list(name, depth):
    depths = {} if name == "alexnet" else {"depth": depth}
    model = model_factory(ModelSettings(architecture=name, width=2, **depths), SHAPE, 5)()
    assert sorted(trace_layers(model, SHAPE)) == sorted(LAYERS[name](2, depth, SHAPE, 5))


def test_a_recurrent_layer_is_counted_at_each_step_and_ends_in_its_outputs():
    *gates, last = trace_layers(Recurrent(), (5, 4))
    assert sum(layer.weights * layer.positions for layer in gates) == 5 * (4 + 6) * 4 * 6
    assert last == Layer(1, 6)


def test_a_model_that_does_not_take_the_data_is_refused():
    with pytest.raises(InputError, match="cannot be multiplied"):
        trace_layers(nn.Linear(3, 2), (4,))


def test_own_data_give_their_points_inputs_and_outputs(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "a.npz", x=rng.normal(size=(50, 4)), y=rng.normal(size=(50, 3)))
    catalogue = inspector(monkeypatch, train=str(tmp_path / "a.npz"))
    sizes = catalogue.sizes(MLP, DataSettings(train="mine"))
    assert (sizes.points, sizes.queries, sizes.is_guessed) == (40, 10, False)
    assert sizes.layers == (Layer(4, 7), Layer(7, 3))


def test_a_convolutional_model_on_a_table_is_refused(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(30, 3))
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",", header="a,b,y", comments="")
    catalogue = inspector(monkeypatch, train=str(tmp_path / "a.csv"), target="y")
    assert catalogue.sizes(MLP, DataSettings(train="mine")).layers == (Layer(2, 7), Layer(7, 1))
    with pytest.raises(InputError, match="images"):
        catalogue.sizes(ModelSettings(architecture="cnn"), DataSettings(train="mine"))


def test_missing_data_are_named(monkeypatch):
    with pytest.raises(DataError, match=r"absent\.npz, does not exist"):
        inspector(monkeypatch, train="absent.npz").sizes(MLP, DataSettings(train="mine"))
