from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from ntkvar import Ensemble, decompose_variance
from ntkvar.errors import InputError, TooLargeError
from ntkvar.training.members import MemberTrainer
from ntkvar.variance.shares import SHARES

# A few steps are enough to compare members.
pytestmark = pytest.mark.filterwarnings("ignore:.* no better than a constant")

RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(12, 6)), RNG.normal(size=(20, 6))
LABELS = np.arange(12) % 3


def network(dropout=0.0, outputs=3):
    layers = [nn.Linear(6, 32), nn.Tanh(), *[nn.Dropout(dropout)] * bool(dropout)]
    return nn.Sequential(*layers, nn.Linear(32, outputs))


decompose = partial(decompose_variance, network, X, LABELS, X_TEST, 3)


@pytest.mark.parametrize("regime", ["gd", "sgd", "lin", "sgd-lin"])
@pytest.mark.parametrize(
    ("loss", "optimizer"), [("mse", "sgd"), ("mse", "adamw"), ("cross_entropy", "adam")]
)
def test_it_is_the_ensemble_of_the_same_settings_that_is_split(regime, loss, optimizer):
    training = {"loss": loss, "optimizer": optimizer, "epochs": 3, "batch_size": 6}
    table = decompose(regime=regime, seed=5, **training)
    ensemble = Ensemble(network, "plain", regime, 3, 5, **training).fit(X, LABELS)
    members = torch.from_numpy(ensemble.predict_members(X_TEST)).double()
    members = members.softmax(dim=-1) if loss == "cross_entropy" else members
    np.testing.assert_allclose(table["plain"], members.var(dim=0).sum(dim=1), rtol=1e-6)
    np.testing.assert_allclose(table[list(SHARES)].sum(axis=1), table["d"])
    assert (table["batches"] > 0).all() == ("sgd" in regime)
    assert list(table) == list(table.attrs["errors"]) == [*SHARES, "d", "plain", "gap"]


def test_a_converged_design_agrees_with_the_closed_form():
    def narrow():
        return nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 1))

    split = partial(decompose_variance, narrow, X[:5], X[:5, 0] * 7, X_TEST)
    trained, closed = split(20, regime="lin", converged=True), split(200)
    for name in ("function", "kernel", "interaction", "d"):
        error = np.hypot(trained.attrs["errors"][name], closed.attrs["errors"][name])
        assert abs(trained[name].mean() - closed[name].mean()) < 3 * error < closed[name].mean() * 2


def test_a_linear_model_has_one_kernel_and_so_only_the_function_matters():
    make_model = partial(nn.Linear, 6, 3)
    means = decompose_variance(make_model, X, LABELS, X_TEST, regime="gd", epochs=5).mean()
    assert means["function"] == pytest.approx(means["d"], rel=1e-6)


@pytest.mark.parametrize(
    ("regime", "dropout", "members"),
    [("gd", 0, 12), ("sgd", 0, 12), ("gd", 0.5, 21), ("lin", 0.5, 12)],
)
def test_a_cell_is_trained_twice_only_if_training_is_random(monkeypatch, regime, dropout, members):
    trained, train_block = [], MemberTrainer.train_block

    def counting(trainer, block, regime):
        trained.extend(block)
        return train_block(trainer, block, regime)

    monkeypatch.setattr(MemberTrainer, "train_block", counting)
    make_model = partial(network, dropout)
    table = decompose_variance(make_model, X, LABELS, X_TEST, 3, regime=regime, epochs=2)
    assert len(trained) == members
    assert table["batches"].any() == (members == 21)


def test_members_fitted_jointly_without_a_kernel_give_the_same_shares(monkeypatch):
    expected = decompose(regime="lin", epochs=50)
    monkeypatch.setattr("ntkvar.kernels.products.Linearisation.prefers_matrix", False)
    monkeypatch.delattr("ntkvar.training.linearised.descend_together")
    pd.testing.assert_frame_equal(
        decompose(regime="lin", epochs=50), expected, rtol=0.02, atol=1e-5
    )


def test_a_kernel_that_does_not_fit_is_not_formed(monkeypatch):
    expected = decompose(regime="lin", epochs=50)
    monkeypatch.delattr("ntkvar.kernels.products.kernel_matrix")
    found = decompose(regime="lin", epochs=50, memory_mb=4e-3)
    pd.testing.assert_frame_equal(found, expected, rtol=0.02, atol=1e-5)


def test_the_columns_of_a_data_frame_are_matched_by_name():
    train, test = (pd.DataFrame(x, columns=list("abcdef")) for x in (X, X_TEST))
    found = decompose_variance(
        network, train, LABELS, test[list("fedcba")], 3, regime="gd", epochs=1
    )
    pd.testing.assert_frame_equal(found, decompose(regime="gd", epochs=1))


def test_members_that_stop_short_are_a_warning():
    with pytest.warns(UserWarning, match="12 of 12 members") as caught:
        decompose(regime="lin", max_steps=5, stop_loss=1e-9)
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"size": 2}, InputError, "at least 3"),
        ({"regime": "adam"}, InputError, "regime"),
        ({"regime": None}, InputError, "epochs applies only .* set a regime"),
        ({"epoch": 1}, InputError, "did you mean 'epochs'"),
        ({"converged": True}, InputError, "for the regime lin"),
        ({"x_test": X_TEST[:, :5]}, InputError, "fails on inputs"),
        ({"y_train": LABELS[:3]}, InputError, "12 points"),
        ({"size": 100_000}, TooLargeError, "members .* GB.* smaller size"),
    ],
)
def test_bad_arguments_are_refused_before_training(monkeypatch, change, error, message):
    monkeypatch.delattr("ntkvar.training.members.train_block")
    arguments = {"x_train": X, "y_train": LABELS, "x_test": X_TEST, "regime": "sgd", "epochs": 1}
    with pytest.raises(error, match=message):
        decompose_variance(network, **arguments | change)
