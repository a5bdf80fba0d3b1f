"""Against the real library. The first run installs it into the user's cache."""

import numpy as np
import pytest
import torch
from scipy.special import expit
from scipy.stats import norm

from ntkvar import decompose_variance, empirical_ntk
from ntkvar.adapters.draws import draw_model
from ntkvar.adapters.factory import model_factory
from ntkvar.config.training import ModelSettings
from ntkvar.data.prepared import Dataset
from ntkvar.data.task import make_task
from ntkvar.errors import NtkvarError, NumericalError
from ntkvar.experiments.neural_tangents import compute
from ntkvar.experiments.neural_tangents.compute import Question, ask, differences, measure_limits
from ntkvar.experiments.neural_tangents.report import write_check
from ntkvar.experiments.theory.settings import Setup
from ntkvar.kernels.infinite import infinite_kernels
from ntkvar.layout import WORKFLOW
from ntkvar.pipeline.load import load_config
from ntkvar.runtime.environment import environment_python

RNG = np.random.default_rng(0)
# One side is even and one odd, since the two libraries pad them differently at stride 2.
IMAGES = RNG.normal(size=(7, 2, 6, 5))
SOFTPLUS = {"activation": "softplus", "sharpness": 2}


@pytest.fixture(scope="module")
def python():
    return environment_python(WORKFLOW / "envs" / "neural-tangents.txt")


def test_kernels_and_converged_predictions_agree_on_the_same_weights(python):
    y = RNG.normal(size=(5, 3))
    models = {
        "mlp": ModelSettings(architecture="mlp", width=6, depth=3, **SOFTPLUS),
        "cnn": ModelSettings(architecture="cnn", width=6, depth=5),
    }
    cases = {name: (model, IMAGES, y) for name, model in models.items()}
    within = pytest.approx({"kernel": 0, "prediction": 0}, abs=1e-6)
    assert differences(python, cases, seed=0) == {"mlp": within, "cnn": within}


def test_infinite_width_kernels_are_those_of_our_networks(python):
    mlp = ModelSettings(architecture="mlp", depth=3, bias_std=0.5)
    cnn = ModelSettings(architecture="cnn", depth=3, bias_std=0.5, width=256, **SOFTPLUS)
    of_mlp, of_cnn = ask(python, [Question("infinite", m, 1, {"x": IMAGES}) for m in (mlp, cnn)])
    for name, ours in infinite_kernels(IMAGES, depth=3, bias_std=0.5)._asdict().items():
        np.testing.assert_allclose(of_mlp[name], ours, rtol=1e-6)
    make_model = model_factory(cnn, IMAGES.shape[1:], 1)
    drawn = [empirical_ntk(draw_model(make_model, 0, j), IMAGES)[..., 0, 0] for j in range(30)]
    np.testing.assert_allclose(torch.stack(drawn).mean(dim=0), of_cnn["ntk"], rtol=0.04)


def integrated_kernels(x, depth, sharpness):
    """The MLP's recursion, with each expectation summed over a fine grid in the plane."""
    z = np.linspace(-7, 7, 401)
    density = np.outer(*[norm.pdf(z) * (z[1] - z[0])] * 2)
    nngp = ntk = 2 * x @ x.T / x.shape[1] + 1
    for _ in range(depth - 1):
        values, slopes = np.empty((2, len(x), len(x)))
        for i, j in np.ndindex(values.shape):
            along = nngp[i, j] / nngp[i, i] ** 0.5
            u = sharpness * nngp[i, i] ** 0.5 * z[:, None]
            v = sharpness * (along * z[:, None] + abs(nngp[j, j] - along**2) ** 0.5 * z)
            values[i, j] = (density * np.logaddexp(0, u) * np.logaddexp(0, v)).sum() / sharpness**2
            slopes[i, j] = (density * expit(u) * expit(v)).sum()
        nngp = 2 * values + 1
        ntk = nngp + 2 * slopes * ntk
    return {"nngp": nngp, "ntk": ntk}


def test_softplus_kernels_are_their_integrals_and_tend_to_those_of_relu(python):
    x = RNG.normal(size=(4, 5)) * [[0.1], [1], [1], [3]]
    expected = {sharpness: integrated_kernels(x, 3, sharpness) for sharpness in (0.5, 2, 8)}
    expected[1e7] = infinite_kernels(x, depth=3)._asdict()
    models = [
        ModelSettings(architecture="mlp", depth=3, activation="softplus", sharpness=sharpness)
        for sharpness in expected
    ]
    answers = ask(python, [Question("infinite", model, 1, {"x": x}) for model in models])
    for answer, kernels in zip(answers, expected.values(), strict=True):
        for name, kernel in kernels.items():
            np.testing.assert_allclose(answer[name], kernel, rtol=1e-5)


def test_another_sharpness_than_ours_fails_the_check(python, tmp_path, monkeypatch):
    monkeypatch.setattr(compute, "_NETWORK_KEYS", compute._NETWORK_KEYS - {"sharpness"})
    case = ModelSettings(architecture="mlp", width=6, **SOFTPLUS), IMAGES, RNG.normal(size=(5, 1))
    found = differences(python, {"MLP": case}, seed=0)
    check = load_config({}).experiments["neural_tangents"]
    with pytest.raises(NumericalError, match=r"MLP's kernel by .*MLP's prediction by"):
        write_check(tmp_path / "check", check, found, [])
    assert not list(tmp_path.iterdir())


def test_the_limit_is_what_the_function_noise_of_a_wide_network_approaches(python):
    inputs = RNG.normal(size=(2, 9, 10)).astype(np.float32)
    datasets = {
        ("own", split): Dataset("own", x, np.arange(9) % 3, list("abc"), "", stand_in=False)
        for split, x in zip(("train", "test"), inputs, strict=True)
    }
    model = {"architecture": "mlp", "width": 512, **SOFTPLUS}
    values = {"model": model, "data": {"train": "own"}, "training": {"ridge": 0.02}}
    problem = Setup.parse(values)
    task, make_model = make_task(problem.data, datasets, 0), model_factory(problem.model, [10], 3)
    limit = next(measure_limits([(problem, task)], 0, python)).arrays["a"]
    finite = decompose_variance(make_model, task.x_train, task.y_train, task.x_test, 60, ridge=0.02)
    np.testing.assert_allclose(finite["a"], limit, rtol=0.08)


def test_a_failure_over_there_is_explained(python):
    with pytest.raises(NtkvarError, match=r"(?s)neural-tangents failed.*KeyError"):
        ask(python, [Question("infinite", ModelSettings(architecture="mlp"), 1, {})])
