import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ntkvar import empirical_ntk
from ntkvar.adapters.draws import draw_model
from ntkvar.errors import InputError
from ntkvar.models.parameterised import ACTIVATIONS, mlp
from ntkvar.variance.one_hidden_layer import relu_moments, sampled_moments, single_point_variances

AWKWARD_PAIRS = {
    "random": [[0.3, -1.2, 0.7], [1.1, 0.4, 0.2]],
    "parallel": [[1, 2, -1], [2, 4, -2]],
    "opposite": [[1, 2, -1], [-0.5, -1, 0.5]],
    "equal": [[1, 2, -1], [1, 2, -1]],
    "query at the origin": [[1, 2, -1], [0, 0, 0]],
    "training point at the origin": [[0, 0, 0], [1, 2, -1]],
}


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        ([[1, 0], [0, 1]], [1.8183099, 0.0089914228, 0.91724767, 0.00050645397, 0.00050645397]),
        ([[1, 1], [-2, 0.5]], [1.1398165, 0.0024029159, 4.2067491, 0.00023601789, 0.00047203578]),
    ],
)
def test_reference_values(pair, expected):
    moments = relu_moments(pair, width=512)
    variances = single_point_variances(moments, target=1.0)
    found = [moments.mean[0, 1], moments.covariance[0, 1, 0, 1], *variances.values()]
    assert found == pytest.approx(expected, rel=1e-7)


def test_only_the_centred_variance_depends_on_the_target():
    moments = relu_moments(AWKWARD_PAIRS["random"], width=64)
    one, three = (single_point_variances(moments, target) for target in (1.0, 3.0))
    assert [three[term] / one[term] for term in "aci"] == pytest.approx([1, 9, 1])


@given(
    pair=arrays(float, (2, 3), elements=st.integers(-20, 20).map(lambda tenths: tenths / 10)),
    bias_std=st.sampled_from([0.0, 0.5]),
)
@example(pair=np.array(list(AWKWARD_PAIRS.values())), bias_std=0.0)
def test_closed_forms_equal_quadrature(pair, bias_std):
    exact = relu_moments(pair, width=8, bias_std=bias_std)
    sampled = sampled_moments(pair, torch.relu, width=8, bias_std=bias_std)
    for name, value in vars(exact).items():
        np.testing.assert_allclose(getattr(sampled, name), value, atol=0.01 * np.abs(value).max())


def assert_match_networks(moments, points, activation, bias_std, width):
    """Compare with real networks' kernels, within five of their standard errors."""
    x = torch.tensor(points, dtype=torch.float64).flatten(end_dim=-2)

    def make_model():
        return mlp([3], 1, width=width, depth=2, activation=activation, bias_std=bias_std).double()

    models = [draw_model(make_model, 0, index) for index in range(800)]
    kernels = np.array([empirical_ntk(model, x)[:, :, 0, 0].numpy() for model in models])
    outputs = np.array([model(x)[:, 0].detach().numpy() for model in models])
    count = moments.mean.shape[-1]
    for index in range(len(points)):
        own = slice(index * count, (index + 1) * count)
        noise = kernels[:, own, own] - moments.mean[index]
        samples = {
            "mean": kernels[:, own, own],
            "covariance": np.einsum("jab,jcd->jabcd", noise, noise),
            "function_covariance": np.einsum("ja,jb->jab", outputs[:, own], outputs[:, own]),
        }
        for name, sample in samples.items():
            error = np.abs(sample.mean(axis=0) - getattr(moments, name)[index])
            assert (error <= 5 * sample.std(axis=0) / np.sqrt(len(sample)) + 1e-9).all(), name


@pytest.mark.parametrize("bias_std", [0.0, 1.0])
def test_closed_forms_agree_with_sampled_networks(bias_std):
    pairs = [*AWKWARD_PAIRS.values(), *np.random.default_rng(0).normal(size=(4, 2, 3)).tolist()]
    moments = relu_moments(pairs, width=64, bias_std=bias_std)
    assert_match_networks(moments, pairs, "relu", bias_std, width=64)


def test_four_point_moments_of_a_smooth_activation_agree_with_sampled_networks():
    points = np.random.default_rng(1).normal(size=(1, 4, 3))
    moments = sampled_moments(points, ACTIVATIONS["tanh"](), width=64, bias_std=0.5)
    assert_match_networks(moments, points, "tanh", 0.5, width=64)


@pytest.mark.parametrize("points", [[1, 2], [[1, np.nan], [0, 1]], np.ones((3, 2))])
def test_bad_points_are_refused(points):
    with pytest.raises(InputError, match="oints"):
        relu_moments(points, width=8)
