import copy
from functools import partial

import pytest
import torch
from torch import nn

from ntkvar.adapters.draws import draw_model
from ntkvar.errors import NumericalError, TooLargeError
from ntkvar.models.parameterised import mlp
from ntkvar.seeds import derive_seed
from ntkvar.training import stepping
from ntkvar.training.batches import Batches
from ntkvar.training.members import MemberTrainer
from tests.twins import dense_jacobian, dense_kernel, normal, raw_training, train_with_torch_optim

VARIANTS = ["plain", "c", "a", "i", "d"]
X, Y, QUERIES = normal(9, 4), normal(9, 2, seed=1), normal(5, 4, seed=2)
BOTH = torch.cat([X, QUERIES])
SEED, INDEX = 3, 1


def make_model(width=24):
    return mlp((4,), 2, width=width, depth=3, activation="tanh").double()


def by_formula(variant):
    """Return θ_start, and g_j on the training points and the queries."""
    draw = partial(draw_model, make_model, SEED)
    own = draw("member", INDEX)
    interpolated = dense_kernel(own, BOTH, X) @ dense_kernel(own, X, X).inverse() @ own(X).flatten()
    start, g = {
        "plain": (own, own(BOTH)),
        "c": (own, 0 * own(BOTH)),
        "a": (draw("shared"), own(BOTH)),
        "i": (draw("shared"), interpolated.view(-1, 2)),
        "d": (own, draw("independent", INDEX)(BOTH)),
    }[variant]
    return start, g.detach()


def train_by_formula(variant, regime, training, targets=Y):
    start, g = by_formula(variant)
    if "lin" in regime:
        jacobian = dense_jacobian(start, BOTH)
        origin = nn.utils.parameters_to_vector(start.parameters()).detach()
        parameters = [origin.clone().requires_grad_()]

        def member():
            return g + (jacobian @ (parameters[0] - origin)).view(-1, 2)
    else:
        model = copy.deepcopy(start)
        parameters = list(model.parameters())

        def member():
            return g + model(BOTH) - start(BOTH).detach()

    order = Batches(X, training.batch_size, False, derive_seed(SEED, "batches", INDEX))
    batches = (lambda epoch: [rows for rows, _ in order.epoch(epoch)]) if "sgd" in regime else None
    steps, _ = train_with_torch_optim(
        lambda rows: member()[rows], parameters, targets, training, batches
    )
    return member()[len(X) :].detach(), steps


def train(variant, regime, training, y=Y, **options):
    trainer = MemberTrainer(make_model, X, y, seed=SEED, **options)
    return trainer.train(variant, regime, INDEX, training)


@pytest.mark.parametrize("regime", ["gd", "sgd", "lin", "sgd-lin"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_each_member_equals_its_formula(variant, regime):
    training = raw_training(learning_rate=0.05, batch_size=4, stop_loss=0.1)
    expected, steps = train_by_formula(variant, regime, training)
    member = train(variant, regime, training)
    assert member.fit.steps == steps > 10
    assert member.fit.converged
    torch.testing.assert_close(member.predict(QUERIES), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("memory_mb", [1e-3, 1024], ids=["chunked", "whole"])
@pytest.mark.parametrize("regime", ["gd", "sgd", "lin", "sgd-lin"])
@pytest.mark.parametrize(
    "options",
    [
        {"ridge": 0.02, "nesterov": True},
        {"weight_decay": 0.01},
        {"loss": "cross_entropy"},
        {"step_factor": 3, "warmup_steps": 4},
    ],
    ids=str,
)
def test_options_equal_the_textbook_loop(options, regime, memory_mb):
    training = raw_training(learning_rate=0.05, batch_size=4, epochs=6, **options)
    y = (Y[:, 0] > 0).long() if "loss" in options else Y
    expected, steps = train_by_formula("a", regime, training, y)
    member = train("a", regime, training, y, memory_mb=memory_mb)
    assert member.fit.steps == steps
    torch.testing.assert_close(member.predict(QUERIES), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("ridge", [0.0, 0.01])
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_converged_solution_equals_its_formula(variant, ridge):
    start, g = by_formula(variant)
    gram = dense_kernel(start, X, X) + ridge * Y.numel() * torch.eye(Y.numel()).double()
    added = dense_kernel(start, QUERIES, X) @ gram.inverse() @ (Y - g[: len(X)]).flatten()
    member = train(variant, "lin", raw_training(converged=True, ridge=ridge))
    torch.testing.assert_close(member.predict(QUERIES), g[len(X) :] + added.view(-1, 2))
    assert member.fit.loss == pytest.approx((member.predict(X) - Y).square().mean().item())
    endless = train(variant, "lin", raw_training(ridge=ridge, stop_loss=0, max_steps=100_000))
    torch.testing.assert_close(endless.predict(QUERIES), member.predict(QUERIES), atol=1e-5, rtol=0)


def test_a_wide_network_approaches_its_linearisation():
    def gap(width):
        trainer = MemberTrainer(partial(make_model, width), X, Y)
        training = raw_training(learning_rate=0.3, epochs=60)
        pairs = [[trainer.train("plain", r, j, training) for r in ("gd", "lin")] for j in range(4)]
        return torch.stack([gd.predict(QUERIES) - lin.predict(QUERIES) for gd, lin in pairs]).norm()

    # The gap falls as 1/√width at least: four times here, less what four draws leave to chance.
    assert gap(512) < gap(32) / 3


def test_larger_steps_follow_the_same_path():
    small, large = (
        train("plain", "lin", raw_training(learning_rate=1e-3, step_factor=factor))
        for factor in (1, 10)
    )
    assert large.fit.steps == pytest.approx(small.fit.steps / 10, rel=0.05)
    torch.testing.assert_close(large.predict(QUERIES), small.predict(QUERIES), atol=0.01, rtol=0)


def test_looking_at_the_loss_rarely_changes_nothing(monkeypatch):
    training = raw_training(learning_rate=0.05, stop_loss=0.1)
    often = train("c", "gd", training)
    monkeypatch.setitem(stepping.STEPS_BETWEEN_READS, "cpu", 1000)
    rarely = train("c", "gd", training)
    assert rarely.fit == often.fit
    assert torch.equal(rarely.predict(QUERIES), often.predict(QUERIES))


@pytest.mark.parametrize("regime", ["gd", "sgd", "lin", "sgd-lin"])
def test_a_diverging_loss_is_an_error(regime):
    with pytest.raises(NumericalError, match="diverges at steps of 500"):
        train("plain", regime, raw_training(learning_rate=500, batch_size=4))


@pytest.mark.parametrize("regime", ["gd", "lin"])
def test_reaching_the_cap_is_recorded(regime):
    fit = train("plain", regime, raw_training(max_steps=3)).fit
    assert (fit.steps, fit.converged) == (3, False)


@pytest.mark.parametrize("variant", ["c", "i"])
def test_duplicated_points_give_a_finite_answer_and_a_jitter(variant):
    trainer = MemberTrainer(make_model, torch.cat([X, X[:2]]), torch.cat([Y, Y[:2]]), seed=SEED)
    member = trainer.train(variant, "lin", INDEX, raw_training(converged=True))
    without = train(variant, "lin", raw_training(converged=True))
    assert member.fit.jitter > 0 == without.fit.jitter
    torch.testing.assert_close(member.predict(QUERIES), without.predict(QUERIES), atol=1e-5, rtol=0)


def test_an_exact_solve_too_large_is_refused():
    trainer = MemberTrainer(make_model, normal(10**6, 4), normal(10**6, 2))
    with pytest.raises(TooLargeError, match="1,000,000 points"):
        trainer.train("i", "lin", 0, raw_training())
