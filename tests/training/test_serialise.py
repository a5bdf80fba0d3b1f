from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch import nn

from ntkvar import Ensemble, evaluate_ensemble
from ntkvar.errors import InputError, ResultWarning
from tests import user_models
from tests.training.released import write as released
from tests.twins import normal

X = normal(10, 5).numpy()
LABELS = np.arange(10) % 2


def saved_and_loaded(make_model, path, variant="a", regime="gd"):
    ensemble = Ensemble(make_model, variant, regime, 3, epochs=2).fit(X, LABELS)
    ensemble.save(path)
    loaded = Ensemble.load(path, make_model)
    np.testing.assert_array_equal(loaded.predict_members(X), ensemble.predict_members(X))
    return ensemble, loaded


@pytest.mark.parametrize("release", ["09d09e0", "44c22cc"])
@pytest.mark.parametrize(("variant", "regime", "y"), released.CASES)
def test_a_file_of_a_release_predicts_what_it_did(release, variant, regime, y, tmp_path):
    path = Path(released.__file__).with_name(release) / f"{variant}_{regime}.npz"
    expected = np.loadtxt(path.with_suffix(".txt")).reshape(2, -1, 2)
    ensemble = Ensemble.load(path, released.make_model)
    ensemble.save(tmp_path / "again.npz")
    for loaded in (ensemble, Ensemble.load(tmp_path / "again.npz", released.make_model)):
        np.testing.assert_allclose(loaded.predict_members(released.X), expected, atol=1e-5)
        assert (loaded.training.epochs, loaded.training.standardise_targets) == (5, False)
        assert [fit.steps for fit in loaded.fits] == [5, 5]
    if isinstance(y, list):
        assert list(ensemble.classes) == ["a", "b"]
        with pytest.warns(ResultWarning, match="saved without temperatures"):
            probabilities = ensemble.predict_proba(released.X)
        np.testing.assert_allclose(probabilities, softmax(expected, 2).mean(0), atol=1e-5)
        assert list(evaluate_ensemble(ensemble, released.X[:4], y)["metric"]) == ["accuracy"]
        ensemble.calibrate(released.X[4:], y[:2])
        assert "ece" in list(evaluate_ensemble(ensemble, released.X[:4], y)["metric"])


class Editable(nn.Module):
    def __init__(self, activation=torch.relu, gain=1.0):
        super().__init__()
        self.first, self.last = nn.Linear(5, 16), nn.Linear(16, 2)
        self.activation, self.gain = activation, gain

    def forward(self, x):
        return self.last(self.activation(self.first(self.gain * x)))


@pytest.mark.parametrize(("variant", "regime"), [("plain", "sgd"), ("c", "gd"), ("c", "lin")])
def test_a_model_is_known_by_what_it_computes(variant, regime, tmp_path):
    ensemble, _ = saved_and_loaded(Editable, path := tmp_path / "saved.npz", variant, regime)
    rewritten = Ensemble.load(path, lambda: Editable(lambda z: (z + z.abs()) / 2))
    np.testing.assert_allclose(rewritten.predict(X), ensemble.predict(X), atol=1e-6)
    for edited in (lambda: Editable(torch.tanh), lambda: Editable(gain=1.02)):
        with pytest.raises(InputError, match="The model has changed since it was trained"):
            Ensemble.load(path, edited)


def test_a_frozen_backbone_is_saved_once(tmp_path):
    def make_model():
        wide = nn.Sequential(user_models.pretrained(400), nn.Linear(400, 400), nn.Tanh())
        nn.init.eye_(wide[1].weight), nn.init.zeros_(wide[1].bias)
        return nn.Sequential(wide.requires_grad_(False).eval(), nn.Linear(400, 2))

    _, loaded = saved_and_loaded(make_model, tmp_path / "heads.npz", regime="lin")
    assert (tmp_path / "heads.npz").stat().st_size < 1.2 * 4 * 400**2
    assert len({t.model[0][1].weight.data_ptr() for m in loaded.members for t in m.terms}) == 1


class Stateful(nn.Module):
    """Holds all that a state_dict leaves out, or that NumPy has no form for."""

    def __init__(self, extra):
        super().__init__()
        self.layers, self.extra, self.rotation = user_models.mlp(), extra, torch.randn(5, 5)
        self.register_buffer("shift", torch.randn(5), persistent=False)
        self.register_buffer("mask", torch.tensor([0, 0, 0, 0, -1e9]))
        self.register_buffer("mixing", torch.randn(5, 5).relu().to_sparse())
        self.register_buffer("gain", torch.rand(5).bfloat16())

    def forward(self, x):
        x = (self.mixing @ (x @ self.rotation + self.shift).T).T
        return self.layers((x * self.gain + self.mask).softmax(1))

    def get_extra_state(self):
        return self.extra

    def set_extra_state(self, state):
        self.extra = state


def test_any_state_is_saved_or_refused(tmp_path):
    saved_and_loaded(lambda: Stateful({"version": [1, 2]}), tmp_path / "state.npz")
    loaded = Ensemble.load(tmp_path / "state.npz", lambda: Stateful(None))
    assert loaded.members[1].terms[-1].model.extra == {"version": [1, 2]}
    with pytest.raises(InputError, match="Cannot save '_extra_state' without pickling"):
        saved_and_loaded(lambda: Stateful({1, 2}), tmp_path / "state.npz")
