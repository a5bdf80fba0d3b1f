import numpy as np
import pytest
import torch
from torch import nn

from ntkvar import Ensemble, decompose_variance
from ntkvar.config.training import Training
from ntkvar.errors import NumericalError, ResultWarning
from ntkvar.variance.sampling import Sampler
from tests.twins import normal

X, QUERIES = normal(30, 8).numpy(), normal(10, 8, seed=1).numpy()
Y = np.sin(X[:, :1])


def make_model():
    return nn.Sequential(nn.Linear(8, 128), nn.ReLU(), nn.Linear(128, 1))


def solved(x, y=Y, variant="plain", **options):
    return Ensemble(make_model, variant, "lin", 2, converged=True, **options).fit(x, y)


@pytest.mark.filterwarnings("ignore:.*no better than a constant")
@pytest.mark.parametrize("variant", ["plain", "i"])
def test_a_solve_that_jitter_decides_is_a_warning_with_its_true_loss(variant):
    with pytest.warns(ResultWarning, match="Jitter or rounding decides") as caught:
        ensemble = solved(X + 1000, variant=variant, standardise_targets=False)
    assert {warning.filename for warning in caught} == {__file__}
    losses = np.square(ensemble.predict_members(X + 1000) - Y).mean(axis=(1, 2))
    assert [fit.loss for fit in ensemble.fits] == pytest.approx(losses, rel=0.01)
    assert losses.min() > 0.05
    assert not any(fit.converged for fit in ensemble.fits)


@pytest.mark.filterwarnings("error::ntkvar.errors.ResultWarning")
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_copied_points_and_a_ridge_are_no_cause_for_a_warning(ridge):
    x, y = np.concatenate([X, X[:5]]), np.concatenate([Y, Y[:5]])
    fits = solved(x, y, ridge=ridge).fits
    assert all(fit.converged and (fit.jitter or ridge) for fit in fits)
    decompose_variance(make_model, x, y, QUERIES, 3, ridge=ridge)


def test_the_papers_terms_turn_to_float64_where_rounding_decides_and_else_are_refused():
    def terms(make_model):
        options = {"seed": 0, "device": torch.device("cpu"), "memory_mb": 64}
        x, queries = (np.float32(points / 100) for points in (X, QUERIES))
        return Sampler(make_model, x, queries, **options).decompose(Y, 3, Training())

    def smooth():
        return nn.Sequential(nn.Linear(8, 128), nn.Tanh(), nn.Linear(128, 1))

    torch.testing.assert_close(terms(smooth), terms(lambda: smooth().double()))
    with pytest.raises(NumericalError, match="Set a ridge"):
        terms(lambda: nn.Linear(8, 1))
