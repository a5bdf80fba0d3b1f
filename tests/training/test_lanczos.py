import logging
import re
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ntkvar import progress
from ntkvar.config.training import Training
from ntkvar.errors import NumericalError
from ntkvar.training.block_lanczos import descend_jointly
from ntkvar.training.lanczos import Descent, descend_together, top_eigenvalue
from tests.twins import normal, train_with_torch_optim


def stepped(jacobian, residual, training):
    weights = torch.zeros(jacobian.shape[1], dtype=torch.float64, requires_grad=True)
    steps, loss = train_with_torch_optim(
        lambda rows: jacobian[rows] @ weights, [weights], residual, training
    )
    return weights.detach(), steps, loss


def by_lanczos(jacobian, residual, training):
    kernel = (jacobian @ jacobian.T).to(residual.dtype)
    ((alpha, fit),) = descend_together(
        lambda vectors: [(kernel @ v.to(kernel)).double() for v in vectors],
        [Descent(residual, training, training.learning_rate)],
    )
    return jacobian.T @ alpha, fit


@given(
    n=st.integers(1, 40),
    features=st.sampled_from([3, 60]),
    momentum=st.sampled_from([(0.0, False), (0.9, False), (0.9, True)]),
    ridge=st.sampled_from([0.0, 1e-3]),
    stop_loss=st.sampled_from([0.0, 0.01, 0.3, 100.0]),
    seed=st.integers(0, 99),
)
def test_lanczos_equals_stepping(n, features, momentum, ridge, stop_loss, seed):
    jacobian, residual = normal(n, features, seed=seed) / features**0.5, normal(n, seed=seed + 1)
    training = Training(
        learning_rate=0.1,
        momentum=momentum[0],
        nesterov=momentum[1],
        ridge=ridge,
        stop_loss=stop_loss,
        max_steps=150,
    )
    expected, steps, _ = stepped(jacobian, residual, training)
    weights, fit = by_lanczos(jacobian, residual, training)
    assert fit.steps == steps
    assert fit.converged == (steps < 150 or stop_loss == 0)
    torch.testing.assert_close(weights, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("dtype", "error"), [(torch.float64, 1e-6), (torch.float32, 2e-3)])
def test_a_badly_conditioned_kernel_reports_its_true_loss(dtype, error):
    spectrum = torch.logspace(0, -2.5, 300, dtype=torch.float64)
    jacobian = torch.linalg.qr(normal(300, 300)).Q * spectrum * 300**0.5
    residual = normal(300, seed=1)
    training = Training(learning_rate=1.5, stop_loss=0.02, max_steps=9000)
    expected, steps, loss = stepped(jacobian, residual, training)
    weights, fit = by_lanczos(jacobian, residual.to(dtype), training)
    assert 1024 < steps < 9000
    assert abs(fit.steps - steps) <= error * steps
    assert fit.loss == pytest.approx(loss, rel=error)
    assert (residual - jacobian @ weights).square().mean() == pytest.approx(loss, rel=error)
    assert (weights - expected).norm() < error * expected.norm()


@given(
    n=st.integers(1, 40),
    features=st.sampled_from([3, 60]),
    stop_loss=st.sampled_from([0.0, 0.01, 0.3]),
    seeds=st.lists(st.integers(0, 5), min_size=1, max_size=5),
)
def test_one_space_for_several_residuals_equals_stepping(n, features, stop_loss, seeds):
    jacobian = normal(n, features, seed=9) / features**0.5
    training = Training(learning_rate=0.1, stop_loss=stop_loss, max_steps=60)
    descents = [Descent(seed * normal(n, seed=seed), training, 0.1) for seed in seeds]
    found = descend_jointly(lambda rows: rows @ jacobian @ jacobian.T, descents)
    for descent, (alpha, fit) in zip(descents, found, strict=True):
        expected, steps, _ = stepped(jacobian, descent.residual, training)
        assert fit.steps == steps or not descent.residual.any()
        torch.testing.assert_close(jacobian.T @ alpha, expected, rtol=1e-6, atol=1e-6)


def test_one_space_takes_fewer_products_than_one_for_each():
    spectrum, counts = 600 / torch.arange(1, 601).double() ** 1.5, []
    training = Training(learning_rate=0.5, epochs=5000)
    descents = [Descent(normal(600, seed=seed).float(), training, 0.5) for seed in range(5)]

    def product(rows):
        counts[-1] += len(rows)
        return (rows * spectrum).float().double()

    counts.append(0)
    alone = descend_together(lambda vectors: list(product(torch.stack(vectors))), descents)
    counts.append(0)
    for (found, _), (expected, _) in zip(descend_jointly(product, descents), alone, strict=True):
        assert (spectrum * (found - expected)).norm() < 2e-3 * (spectrum * expected).norm()
    assert counts[1] < 0.7 * counts[0]


def test_a_step_past_the_stability_limit_is_an_error():
    jacobian, residual = torch.eye(2, dtype=torch.float64), normal(2)
    assert by_lanczos(jacobian, residual, Training(learning_rate=3.7, stop_loss=0.01))[1].converged
    with pytest.raises(NumericalError, match=r"diverges.*3\.8 at most"):
        by_lanczos(jacobian, residual, Training(learning_rate=3.9))


def test_a_zero_residual_takes_no_step():
    weights, fit = by_lanczos(normal(3, 4), torch.zeros(3), Training(learning_rate=0.1))
    assert fit.steps == 0
    assert not weights.any()


def test_top_eigenvalue():
    kernel = normal(80, 80) @ normal(80, 80).T
    estimate = top_eigenvalue(lambda v: kernel @ v, normal(80, seed=1), 1e-16)
    assert estimate == pytest.approx(torch.linalg.eigvalsh(kernel)[-1].item(), rel=0.01)


def test_spaces_that_grow_in_turn_each_report_their_own_time(monkeypatch, caplog):
    jacobian, clock = normal(40, 60) / 60**0.5, SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)

    def products_of_a_second(vectors):
        clock.now += 1
        return [jacobian @ (jacobian.T @ vector) for vector in vectors]

    training = Training(learning_rate=0.1, stop_loss=1e-4)
    descents = [Descent(normal(40, seed=seed), training, 0.1) for seed in (1, 2)]
    with caplog.at_level(logging.INFO, "ntkvar"):
        descend_together(products_of_a_second, descents, at_once=False)
    assert re.findall(r"iterations: 1/100 after (\S+),", caplog.text) == ["00:00", "00:00"]
