import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from torch import nn

from ntkvar import Ensemble, PNCRegressor
from ntkvar.errors import InputError
from ntkvar.experiments.pnc.formulas import exact_terms
from ntkvar.experiments.pnc.problems import standardised_sines
from ntkvar.kernels.infinite import infinite_kernels
from ntkvar.models.parameterised import mlp
from ntkvar.pnc import variance
from ntkvar.pnc.intervals import Sample
from ntkvar.pnc.networks import Networks
from ntkvar.pnc.ridge import KernelFits, smoother

DATA = standardised_sines(points=16, dimension=3, queries=20, seed=0)
X, Y, QUERIES = DATA.x, DATA.y, DATA.queries
RIDGE = 0.03


def factory(width):
    return partial(mlp, [3], 1, width=width, depth=2)


def distance(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def test_the_trained_pair_approaches_the_kernel_form_as_width_grows():
    samples, prior = [Sample.whole(Y)], np.cos(X[:, 0])

    def gaps(width, seed):
        networks = Networks(factory(width), X, seed)
        trained = networks.train_pairs(X, samples, prior, RIDGE, 10_000).corrections(QUERIES)
        kernels = (networks.kernel, lambda *inputs: infinite_kernels(*inputs).ntk)
        return [
            distance(
                trained, KernelFits.of(of(X), RIDGE, samples, prior).corrections(of(QUERIES, X))
            )
            for of in kernels
        ]

    narrow, middle, wide = (
        np.mean([gaps(width, seed) for seed in range(2)], axis=0) for width in (32, 512, 8192)
    )
    # Sixteen times the width should leave a quarter of the gap.
    assert (middle < narrow / 2).all()
    assert (wide < middle / 2).all()
    assert (wide < 0.02).all()


def test_the_formula_matches_the_variance_over_draws_of_the_mean():
    m, draws = 4, 500
    functions = Networks(factory(64), X, 0).initial_functions(np.vstack([X, QUERIES]), m * draws)
    kernel, cross = infinite_kernels(X).ntk, infinite_kernels(QUERIES, X).ntk
    k = smoother(kernel, cross, RIDGE)
    predictions, estimates = [], []
    for group in functions.reshape(draws, m, -1):
        on_training, on_queries = np.hsplit(group, [len(X)])
        fits = KernelFits.of(kernel, RIDGE, [Sample.whole(Y)], on_training.mean(axis=0))
        predictions.append(on_queries.mean(axis=0) + fits.corrections(cross)[:, 0])
        estimates.append(variance.decomposed(k, on_training, on_queries).total / m)
    observed = np.var(predictions, axis=0, ddof=1)
    for predicted in (exact_terms(DATA, RIDGE).total / m, np.mean(estimates, axis=0)):
        np.testing.assert_allclose(observed, predicted, rtol=0.25)
        assert observed.mean() == pytest.approx(predicted.mean(), rel=0.1)


def test_without_a_ridge_it_is_the_centred_linearised_member():
    def make_model():
        return factory(64)().double()

    y = Y - Y.mean()
    ensemble = Ensemble(make_model, variant="c", regime="lin", size=2, seed=3, converged=True)
    member = np.asarray(ensemble.fit(X, y).predict_members(QUERIES))[0]
    networks = Networks(make_model, X, 3)
    fits = KernelFits.of(networks.kernel(X), 1e-13, [Sample.whole(y)])
    np.testing.assert_allclose(fits.corrections(networks.kernel(QUERIES, X)), member, atol=1e-7)


@pytest.mark.parametrize("interval", ["wild", "bootstrap", "batching"])
def test_for_a_linear_model_the_trained_form_is_the_kernel_form(interval):
    options = {"ridge": 0.3, "interval": interval, "refits": 2, "mean_networks": 3}
    trained, solved = (
        PNCRegressor(form=form, make_model=partial(nn.Linear, 3, 1), random_state=0, **options)
        for form in ("trained", "kernel")
    )
    trained = pickle.loads(pickle.dumps(trained.fit(X, Y)))
    solved.fit(X, Y)
    np.testing.assert_allclose(trained.predict(QUERIES), solved.predict(QUERIES), atol=1e-3)
    np.testing.assert_allclose(
        trained.predict_interval(QUERIES), solved.predict_interval(QUERIES), atol=0.01
    )


def test_a_sampled_mean_reports_its_variance_and_widens_the_interval():
    fits = [
        PNCRegressor(ridge=RIDGE, mean_networks=5, random_state=seed).fit(X, Y)
        for seed in range(40)
    ]
    observed = np.var([fit.predict(QUERIES) for fit in fits], axis=0, ddof=1).mean()
    reported = np.mean([fit.predict_uncertainty(QUERIES)["procedural"] for fit in fits])
    assert reported == pytest.approx(observed, rel=0.3)
    exact = PNCRegressor(ridge=RIDGE, random_state=0).fit(X, Y)
    sampled_width, exact_width = (
        np.ptp(fit.predict_interval(QUERIES), axis=0).mean() for fit in (fits[0], exact)
    )
    assert sampled_width > 1.1 * exact_width


@pytest.mark.parametrize(
    "options",
    [{"ridge": 1e-3}, {"ridge": "auto"}, {"ridge": 0.3, "form": "trained", "refits": 1}],
    ids=["kernel", "chosen ridge", "trained"],
)
def test_a_finite_network_reports_its_variance_over_seeds(options):
    fits = [PNCRegressor(width=16, random_state=seed, **options).fit(X, Y) for seed in range(5)]
    observed = np.var([fit.predict(QUERIES) for fit in fits], axis=0, ddof=1).mean()
    parts = [fit.predict_uncertainty(QUERIES) for fit in fits]
    assert 0.5 < np.mean([part["procedural"] for part in parts]) / observed < 2
    half = np.ptp(fits[0].predict_interval(QUERIES), axis=0) / 2
    assert (half > 1.95 * np.sqrt(parts[0]["data"] + parts[0]["procedural"])).all()


def test_too_few_steps_give_a_warning():
    regressor = PNCRegressor(form="trained", width=16, ridge=1e-8, refits=1, max_steps=20)
    with pytest.warns(ConvergenceWarning, match="max_steps = 20"):
        regressor.fit(X, Y)


@pytest.mark.parametrize(
    ("make_model", "message"),
    [
        (partial(nn.Linear, 3, 2), "one output"),
        (partial(nn.Linear, 4, 1), "fails on inputs"),
        (nn.Linear(3, 1), "function that makes"),
    ],
)
def test_an_unfit_model_is_refused(make_model, message):
    with pytest.raises(InputError, match=message):
        PNCRegressor(make_model=make_model).fit(X, Y)
