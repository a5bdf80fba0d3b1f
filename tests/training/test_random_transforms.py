"""A data set's random transform is drawn anew for each epoch, as in a user's own loop."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from ntkvar import Ensemble, decompose_variance
from ntkvar.errors import InputError

X = torch.eye(8)[:4]
Y = torch.tensor([[1.0], [-1], [2], [-2]])


class Noisy(Dataset):
    """Four points, whose last four columns are only noise."""

    def __init__(self, noise=lambda: torch.randn(4), target_noise=0.0):
        self.noise, self.target_noise = noise, target_noise

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return torch.cat([X[row, :4], self.noise()]), Y[row] + self.target_noise * torch.randn(1)


def make_model():
    return nn.Sequential(nn.Linear(8, 1))


def fitted(source, variant="plain", regime="sgd"):
    options = {"epochs": 150, "learning_rate": 0.01, "batch_size": 2}
    return Ensemble(make_model, variant, regime, 1, **options).fit(source).predict(X)


@pytest.mark.parametrize(
    ("variant", "regime"), [("plain", "sgd"), ("d", "gd"), ("c", "lin"), ("a", "sgd-lin")]
)
def test_noise_that_is_redrawn_is_not_learnt(variant, regime):
    # One draw of the noise would explain most of the targets, and miss the clean points by 1.
    torch.testing.assert_close(fitted(Noisy(), variant, regime), Y, rtol=0, atol=0.05)


def test_a_transform_with_its_own_generator_is_redrawn():
    rng = np.random.default_rng(0)
    loader = DataLoader(Noisy(lambda: torch.tensor(rng.normal(size=4))), 2, shuffle=True)
    torch.testing.assert_close(fitted(loader), Y, rtol=0, atol=0.05)


def test_the_seed_decides_the_draws():
    state = torch.get_rng_state()
    first = fitted(Noisy())
    assert torch.equal(state, torch.get_rng_state())
    torch.randn(1)
    assert torch.equal(first, fitted(Noisy()))


@pytest.mark.filterwarnings("ignore:.* no better than a constant")
def test_the_transform_counts_as_the_share_of_the_batches():
    shares = decompose_variance(make_model, Noisy(), None, X, 3, regime="gd", epochs=3)
    assert (shares["batches"] > 0).all()


def test_random_targets_and_fits_to_convergence_are_refused():
    with pytest.raises(InputError, match="change at each reading"):
        fitted(Noisy(target_noise=0.1))
    with pytest.raises(InputError, match="needs fixed inputs"):
        Ensemble(make_model, regime="lin", converged=True).fit(Noisy())
    with pytest.raises(InputError, match="needs fixed inputs"):
        decompose_variance(make_model, Noisy(), None, X)
