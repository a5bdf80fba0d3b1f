import copy
import random

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax
from torch import nn

from ntkvar import Ensemble
from ntkvar.errors import DataError, InputError
from ntkvar.storage import save_arrays
from tests.twins import normal

X = normal(30, 4).numpy()
LABELS = X[:, :3].argmax(1)


def make_model(outputs=3):
    return nn.Sequential(nn.Linear(4, 48), nn.BatchNorm1d(48), nn.ReLU(), nn.Linear(48, outputs))


def fitted(y=LABELS, **options):
    return Ensemble(make_model, **{"variant": "c", "regime": "lin", "size": 3, **options}).fit(X, y)


@pytest.mark.parametrize("regime", ["gd", "sgd", "lin", "sgd-lin"])
def test_the_defaults_fit_a_classifier(regime):
    ensemble = fitted(regime=regime)
    members = ensemble.predict_members(X)
    assert members.shape == (3, 30, 3)
    assert all(fit.converged for fit in ensemble.fits)
    assert (ensemble.predict(X).argmax(1) == LABELS).all()
    expected = members.var(axis=0, ddof=1).sum(axis=1)
    np.testing.assert_allclose(ensemble.predict_variance(X), expected, rtol=1e-4)
    assert torch.equal(ensemble.predict_members(torch.from_numpy(X)), torch.from_numpy(members))


def test_probabilities_are_the_mean_of_each_members_softmax():
    ensemble = fitted(regime="sgd", loss="cross_entropy", epochs=5)
    expected = softmax(ensemble.predict_members(X), axis=2).mean(axis=0)
    np.testing.assert_allclose(ensemble.predict_proba(X), expected, rtol=1e-5)
    binary = Ensemble(lambda: make_model(1), size=2, epochs=5).fit(X, X[:, 0] > 0)
    positive = expit(binary.predict_members(X) / np.reshape(binary.temperatures, (2, 1, 1))).mean(
        axis=0
    )
    np.testing.assert_allclose(binary.predict_proba(X), np.c_[1 - positive, positive], rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_defaults_fit_a_regression_of_any_scale(scale):
    y = scale * np.sin(X[:, 0])
    ensemble = Ensemble(lambda: make_model(1), "c", "lin", size=2).fit(100 * X, y)
    assert ensemble.classes is None
    assert np.square(ensemble.predict(100 * X)[:, 0] - y).mean() < 0.011 * y.var()


@pytest.mark.parametrize(
    "labels",
    [LABELS + 1, np.array(list("abc"))[LABELS], pd.Series(list("abc"))[LABELS], LABELS * 1.0],
    ids=["from 1", "strings", "pandas", "floats"],
)
def test_labels_in_any_form_give_the_same_ensemble(labels):
    ensemble = fitted(labels)
    np.testing.assert_array_equal(ensemble.predict(X), fitted().predict(X))
    assert list(ensemble.classes[ensemble.predict(X).argmax(1)]) == list(labels)


def test_a_member_depends_on_the_seed_but_not_on_the_size_or_global_state():
    few = fitted(size=2, regime="sgd", batch_size=8, epochs=3).predict_members(X)
    torch.manual_seed(1)
    states = torch.get_rng_state(), random.getstate()
    many = fitted(size=3, regime="sgd", batch_size=8, epochs=3).predict_members(X)
    np.testing.assert_array_equal(many[:2], few)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1]
    other = fitted(size=2, regime="sgd", batch_size=8, epochs=3, seed=1).predict_members(X)
    assert not np.allclose(other, few)


def test_a_backbone_that_the_factory_reuses_is_left_as_it_was():
    backbone = make_model(8)
    before = copy.deepcopy(backbone.state_dict())
    Ensemble(lambda: nn.Sequential(backbone, nn.Linear(8, 3)), size=2, epochs=3).fit(X, LABELS)
    torch.testing.assert_close(backbone.state_dict(), before, atol=0, rtol=0)
    assert backbone.training


@pytest.mark.parametrize(("variant", "regime"), [("a", "sgd"), ("i", "lin"), ("plain", "lin")])
def test_a_saved_ensemble_predicts_the_same(variant, regime, tmp_path):
    ensemble = fitted(np.array(list("abc"))[LABELS], variant=variant, regime=regime, epochs=5)
    ensemble.save(tmp_path / "ensemble.npz")
    loaded = Ensemble.load(tmp_path / "ensemble.npz", make_model)
    np.testing.assert_array_equal(loaded.predict_members(X), ensemble.predict_members(X))
    assert (loaded.fits, loaded.training) == (ensemble.fits, ensemble.training)
    assert list(loaded.classes) == list("abc")
    with pytest.raises(InputError, match="does not match"):
        Ensemble.load(tmp_path / "ensemble.npz", lambda: make_model(4))


def test_the_repr_gives_the_settings_and_the_state():
    settings = "variant='plain', regime='sgd', size=10, seed=0, epochs=5"
    assert repr(Ensemble(make_model, epochs=5)) == f"<Ensemble({settings}): not fitted>"
    assert "seed=0): 3 classes, 3 of 3 converged, loss up to 0.0" in repr(fitted())


@pytest.mark.parametrize("scaling", [[[1e9, 2.0]] * 4, "per_image"])
def test_the_workflows_scaling_of_inputs_comes_before_their_rounding(scaling):
    ensemble, x = fitted(), (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True)
    expected = ensemble.predict(x)
    ensemble.scaling = scaling
    np.testing.assert_allclose(ensemble.predict(2 * x + 1e9), expected, atol=1e-4)


def test_another_file_is_not_loaded(tmp_path):
    save_arrays(tmp_path / "other.npz", {})
    with pytest.raises(DataError, match="not a saved Ensemble"):
        Ensemble.load(tmp_path / "other.npz", make_model)


def test_members_that_do_not_converge_are_a_warning():
    with pytest.warns(UserWarning, match="3 of 3 members reached max_steps"):
        fitted(max_steps=2)


def seeded_factory():
    torch.manual_seed(0)
    return make_model()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Ensemble(seeded_factory).fit(X, LABELS), "identical weights"),
        (lambda: Ensemble(make_model()).fit(X, LABELS), "function that makes"),
        (lambda: Ensemble(lambda: nn.LazyLinear(3)).fit(X, LABELS), "lazy layers"),
        (lambda: Ensemble(nn.ReLU).fit(X, LABELS), "no trainable"),
        (lambda: Ensemble(make_model).predict(X), "call fit"),
        (lambda: fitted(variant="x"), "variant: .*'x'"),
        (lambda: fitted(learnig_rate=1), "did you mean 'learning_rate'"),
        (lambda: fitted(momentum=1), "momentum"),
        (lambda: fitted(regime="gd", converged=True), "regime lin"),
        (lambda: fitted(LABELS[:-1]), "30 points"),
        (lambda: fitted(np.arange(30) % 5), "5 classes"),
        (lambda: fitted(X[:, 0]), "one real number"),
        (lambda: fitted(X), "4 columns"),
        (lambda: fitted(np.where(LABELS == 1, np.nan, LABELS)), "NaN"),
        (lambda: fitted(pd.Series(["a", None, "b"] * 10)), "no value in row 1"),
        (lambda: fitted(X[:, :3], loss="cross_entropy"), "class labels"),
        (lambda: fitted(augment=True), "needs images"),
        (lambda: fitted().predict(X[:, :2]), r"shape \(30, 2\)"),
        (lambda: fitted(X[:, :3]).predict_proba(X), "needs classes"),
        (lambda: fitted(size=1).predict_variance(X), "at least 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_cuda_that_is_absent_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="no CUDA device"):
        Ensemble(make_model, device="cuda")
