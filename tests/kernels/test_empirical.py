import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from ntkvar import empirical_ntk
from ntkvar.adapters.draws import draw_model
from ntkvar.errors import InputError, TooLargeError
from ntkvar.kernels.empirical import kernel_matrix
from ntkvar.kernels.features import FeatureMap, add_deferred
from ntkvar.kernels.layers import find_layers
from ntkvar.kernels.products import DenseKernel, Linearisation, jacobian_product
from ntkvar.models.parameterised import cnn, mlp
from ntkvar.models.wide_resnet import wide_resnet
from tests.twins import dense_jacobian, dense_kernel, normal


class CalledTwice(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared, self.head = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.shared(self.shared(x).tanh()).tanh())


class WeightReused(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.unused = nn.Linear(4, 3), nn.Linear(2, 2)

    def forward(self, x):
        return self.encoder(input=x).tanh() @ self.encoder.weight


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(7, 4)
        self.block = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)
        self.head = nn.Linear(4, 7)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        return self.head(self.block(self.embedding(tokens)).mean(1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.LSTM(2, 3), nn.Linear(3, 2)

    def forward(self, x):
        return self.head(self.cell(x.view(-1, 2, 2).transpose(0, 1))[0]).sum(0)


def unusual_convolutions():
    return nn.Sequential(
        nn.Conv2d(2, 4, (3, 2), stride=(1, 2), padding=(2, 1), dilation=2, bias=False),
        nn.ReLU(inplace=True),
        nn.Conv2d(4, 4, 3, padding="same", groups=2),
        nn.Conv2d(4, 8, 3, padding=1, padding_mode="reflect"),
        nn.GroupNorm(2, 8),
        nn.Conv2d(8, 12, 3, stride=2),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(24, 3),
    )


def partly_frozen():
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 2))
    model[0].weight.requires_grad_(False)
    model[2].bias.requires_grad_(False)
    return model


def reparameterised():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(4, 3))
    hooked = nn.Linear(3, 1)
    hooked.register_forward_hook(lambda module, inputs, output: 3 * output)
    return nn.Sequential(layer, nn.Tanh(), hooked, nn.Flatten(0))


MODELS = {
    "mlp": (lambda: mlp((4,), 3, width=8, depth=3), (4,)),
    "cnn": (lambda: cnn((2, 6, 5), 3, width=5, depth=5), (2, 6, 5)),
    "wrn": (lambda: wide_resnet((3, 4, 4), 2, depth=10, widening=1), (3, 4, 4)),
    "unusual convolutions": (unusual_convolutions, (2, 6, 6)),
    "called twice": (CalledTwice, (4,)),
    "weight reused": (WeightReused, (4,)),
    "transformer": (Transformer, None),
    "recurrent": (Recurrent, (4,)),
    "partly frozen": (partly_frozen, (4,)),
    "reparameterised": (reparameterised, (4,)),
}


@pytest.fixture(params=MODELS)
def case(request):
    make_model, shape = MODELS[request.param]
    x = normal(7, *shape) if shape else normal(7, 3).mul(9).long() % 7
    return draw_model(make_model, 0).double(), x


def test_kernel_is_the_product_of_jacobians(case):
    model, x = case
    n_outputs = len(dense_jacobian(model, x[:1]))
    expected = dense_kernel(model, x[:4], x).view(4, n_outputs, 7, n_outputs).transpose(1, 2)
    torch.testing.assert_close(empirical_ntk(model, x[:4], x), expected, rtol=1e-10, atol=1e-12)


def assert_reductions(model, x1, x2=None, **options):
    full = dense_kernel(model, x1, x1 if x2 is None else x2)
    n_outputs = len(full) // len(x1)
    diagonal = full.view(len(x1), n_outputs, -1, n_outputs).diagonal(dim1=1, dim2=3)
    for outputs, expected in (("diagonal", diagonal), ("trace", diagonal.sum(-1))):
        found = empirical_ntk(model, x1, x2, outputs=outputs, **options)
        torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-11)


def test_diagonal_and_trace_are_those_of_the_product_of_jacobians(case):
    model, x = case
    assert_reductions(model, x[:4], x)


def test_diagonal_and_trace_of_gradients_that_are_formed_in_groups(monkeypatch):
    calls = []
    monkeypatch.setattr(
        "ntkvar.kernels.empirical.add_deferred", lambda *a: calls.append(add_deferred(*a))
    )
    model = draw_model(lambda: cnn((2, 6, 6), 3, width=32, depth=3), 0).double()
    assert_reductions(model, normal(6, 2, 6, 6), memory_mb=1.5)
    assert len(calls) == 3 + 1


@pytest.mark.parametrize("outputs", ["diagonal", "trace"])
def test_diagonal_and_trace_never_form_the_full_kernel(outputs):
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            result = operator(*args, **kwargs or {})
            self.size = max(self.size, getattr(result, "nbytes", 0))
            return result

    with Largest() as largest:
        empirical_ntk(nn.Linear(2, 8), normal(200, 2), outputs=outputs)
    assert largest.size == 4 * 200**2 * (8 if outputs == "diagonal" else 1)


def test_unknown_outputs_are_refused():
    with pytest.raises(InputError, match="'diagonal' or 'trace', not 'diag'"):
        empirical_ntk(nn.Linear(3, 2), normal(2, 3), outputs="diag")


def test_features_in_pieces_give_the_same_kernel(case, monkeypatch):
    monkeypatch.setattr("ntkvar.kernels.features.CACHE_BYTES", 1)
    model, x = case
    torch.testing.assert_close(kernel_matrix(model, x), dense_kernel(model, x, x))


@given(points=st.integers(1, 24), outputs=st.integers(1, 3), depth=st.integers(2, 4))
def test_dense_products_with_few_or_many_points_equal_the_kernels(points, outputs, depth):
    model = draw_model(lambda: mlp((3,), outputs, width=6, depth=depth), 0).double()
    x, vector = normal(points, 3), normal(points * outputs, seed=1)
    product = DenseKernel(FeatureMap(model, x)(x)).product(vector)
    torch.testing.assert_close(product, dense_kernel(model, x, x) @ vector)


@pytest.mark.parametrize("memory_mb", [1e-9, 1024], ids=["recomputed", "kept"])
def test_products_equal_those_of_the_dense_jacobian(case, memory_mb):
    model, x = case
    jacobian = dense_jacobian(model, x)
    vector = normal(len(jacobian))
    linearisation = Linearisation(model, x, memory_mb)
    expected = jacobian @ jacobian.T @ vector
    torch.testing.assert_close(linearisation.product(vector), expected)
    torch.testing.assert_close(linearisation.product_by_passes(vector), expected)
    moved = jacobian_product(model, x, linearisation.pull_back(vector))
    torch.testing.assert_close(moved.flatten(), expected)


@given(
    n1=st.integers(1, 7),
    n2=st.none() | st.integers(1, 5),
    outputs=st.integers(1, 3),
    memory_mb=st.sampled_from([1e-9, 0.004, 0.01, 0.03, 100]),
)
def test_blocks_of_any_size_give_the_dense_kernel(n1, n2, outputs, memory_mb):
    model = draw_model(lambda: mlp((3,), outputs, width=16, depth=3), 0).double()
    x1, x2 = normal(n1, 3), n2 and normal(n2, 3, seed=1)
    expected = dense_kernel(model, x1, x1 if x2 is None else x2)
    torch.testing.assert_close(kernel_matrix(model, x1, x2, memory_mb=memory_mb), expected)
    assert_reductions(model, x1, x2, memory_mb=memory_mb)


def test_seven_by_five_points_in_blocks_of_three(monkeypatch):
    monkeypatch.setattr("ntkvar.kernels.empirical.BLOCK_ROWS", {"cpu": 6, "cuda": 6})
    model = draw_model(lambda: cnn((1, 4, 4), 2, width=3, depth=3), 0).double()
    x1, x2 = normal(7, 1, 4, 4), normal(5, 1, 4, 4, seed=1)
    torch.testing.assert_close(kernel_matrix(model, x1, x2), dense_kernel(model, x1, x2))


def test_the_papers_cnn_takes_both_layerwise_routes():
    make_model, shape = MODELS["cnn"]
    model, x = make_model(), torch.zeros(1, *shape)
    layers, features = find_layers(model, x), FeatureMap(model, x)(x)
    assert (len(features.gradients), len(features.factored)) == (3, 2)
    assert [layer.prefers_gram(3**2) for layer in layers] == [False, False, False, True, True]


def test_control_flow_on_the_data():
    class Branching(nn.Module):
        def __init__(self):
            super().__init__()
            self.one, self.other = nn.Linear(2, 2), nn.Linear(2, 2)

        def forward(self, x):
            return torch.stack([self.one(p) if p[0] > 0 else self.other(p) for p in x])

    model, x = draw_model(Branching, 0).double(), normal(6, 2)
    torch.testing.assert_close(kernel_matrix(model, x), dense_kernel(model, x, x))


def test_the_model_is_left_as_it_was():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2))
    model[2].eval()
    state, modes = copy.deepcopy(model.state_dict()), [m.training for m in model.modules()]
    kernel = empirical_ntk(model, normal(5, 3).numpy()[::-1])
    assert kernel.dtype == torch.float32
    assert not kernel.requires_grad
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert [m.training for m in model.modules()] == modes
    assert all(p.grad is None for p in model.parameters())
    assert not any(m._forward_hooks for m in model.modules())


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.array([[1.0, 2, 3], [1, np.nan, 3]]), "NaN.*row 1"),
        (np.zeros((0, 3)), "at least one point"),
        (np.zeros((2, 5)), r"shape \(2, 5\)"),
        (np.array([["a", "b", "c"]]), "must hold numbers"),
    ],
)
def test_bad_inputs_are_named(x, message):
    with pytest.raises(InputError, match=message):
        empirical_ntk(nn.Linear(3, 2), x)


def test_a_kernel_too_large_for_memory_is_refused():
    with pytest.raises(TooLargeError, match="1,000,000 × 1,000,000"):
        empirical_ntk(nn.Linear(1, 10), torch.zeros(10**6, 1))
