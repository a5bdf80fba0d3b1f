from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ntkvar import empirical_ntk, matmul
from ntkvar.adapters.draws import draw_model
from ntkvar.config.training import Training
from ntkvar.models.parameterised import cnn, mlp
from ntkvar.training.members import MemberTrainer

pytestmark = pytest.mark.skipif(
    not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="this torch has no oneDNN"
)
SIDE = st.integers(1, 70)
LAYOUT = st.sampled_from(["rows", "columns", "gaps"])


@pytest.fixture(autouse=True, scope="module")
def _onednn_at_any_size():
    with patch.multiple(matmul, USES_ONEDNN=True, LEAST_WORK=0, SHORTEST_SIDE=0):
        yield


def matrix(rows, columns, layout="rows"):
    values = torch.randn(1, rows, 2 * columns, generator=torch.Generator().manual_seed(rows))
    values = values[..., ::2]
    return {"rows": values.contiguous(), "columns": values.mT.contiguous().mT}.get(layout, values)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(SIDE, SIDE, SIDE, LAYOUT, LAYOUT, st.sampled_from([0, 0.9, 1]), st.sampled_from([0.3, 1]))
def test_products_are_those_of_float64(m, k, n, left, right, beta, alpha):
    a, b, added = matrix(m, k, left), matrix(k, n, right), matrix(m, n)
    expected = torch.baddbmm(added.double(), a.double(), b.double(), beta=beta, alpha=alpha)
    found = matmul.baddbmm(added, a, b, beta=beta, alpha=alpha)
    plain, total, product = matmul.mm(a[0], b[0]), added[0].clone(), a[0].double() @ b[0].double()
    matmul.addmm_(total, a[0], b[0])
    layer = matmul.linear(a[0], b[0].T, added[0, 0])
    for result in (plain, total - added[0], layer - added[0, 0]):
        torch.testing.assert_close(result.double(), product, rtol=0, atol=5e-5)
    matmul.baddbmm_(added, a, b, beta=beta, alpha=alpha)
    for result in (found, added):
        torch.testing.assert_close(result.double(), expected, rtol=0, atol=5e-5)
    assert a.equal(matrix(m, k))


@given(SIDE, st.integers(1, 5), st.booleans())
def test_each_of_several_vectors_has_the_product_that_it_has_alone(size, count, is_intel):
    square, vectors = matrix(size, size)[0], [row.clone() for row in matrix(count, size)[0]]
    with patch.multiple(matmul, IS_INTEL=is_intel, PANEL_BYTES=500):
        for vector, found in zip(vectors, matmul.matvecs(square, vectors), strict=True):
            expected = square.double() @ vector.double()
            torch.testing.assert_close(found.double(), expected, rtol=0, atol=5e-5)
            assert torch.equal(found, *matmul.matvecs(square, [vector]))


def test_gradients_and_autocast_are_kept():
    x, weight = matrix(4, 5)[0], matrix(3, 5)[0].requires_grad_()
    matmul.linear(x, weight, None).sum().backward()
    torch.testing.assert_close(weight.grad, x.sum(dim=0).expand(3, 5))
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        assert matmul.linear(x, weight, None).dtype == torch.bfloat16


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("memory_mb", [1024, 2])
@pytest.mark.parametrize("is_intel", [True, False])
def test_a_kernel_is_that_of_float64(outputs, memory_mb, is_intel, monkeypatch):
    monkeypatch.setattr("ntkvar.kernels.features.IS_INTEL", is_intel)
    model = draw_model(lambda: cnn([3, 8, 8], outputs, width=48, depth=3), 0)
    x = matrix(6, 3 * 8 * 8).view(6, 3, 8, 8)
    found = empirical_ntk(model, x, memory_mb=memory_mb).double()
    expected = empirical_ntk(model.double(), x)
    assert (found - expected).norm() < 1e-6 * expected.norm()


def test_a_dense_network_is_trained_alike_by_either_library():
    x = matrix(300, 200)[0]

    def predictions(regime):
        trainer = MemberTrainer(lambda: mlp([200], 2, width=128, depth=3), x, x[:, :2])
        training = Training(learning_rate=0.02, batch_size=100, epochs=5)
        return trainer.train("c", regime, 0, training).predict(x)

    for regime in ("gd", "sgd", "lin"):
        with patch.object(matmul, "USES_ONEDNN", False):
            expected = predictions(regime)
        with patch.object(matmul, "_by_onednn", wraps=matmul._by_onednn) as onednn:
            torch.testing.assert_close(predictions(regime), expected, rtol=0, atol=1e-4)
        assert onednn.called
