import pytest
import torch

from ntkvar.kernels.empirical import kernel_change
from ntkvar.models.parameterised import mlp
from ntkvar.training.members import MemberTrainer
from tests.twins import dense_kernel, normal, raw_training

X, Y = normal(10, 20) / 3, normal(10, 3, seed=1) / 3


def before_and_after(**options):
    trainer = MemberTrainer(lambda: mlp([20], 3, width=64, depth=2).double(), X, Y)
    training = raw_training(learning_rate=0.03, stop_loss=0.01, max_steps=50_000, **options)
    return trainer.initial(0).model, trainer.train("plain", "gd", 0, training).terms[-1].model


def test_equals_the_change_of_explicit_jacobians():
    models = before_and_after()
    before, after = (dense_kernel(model, X, X) for model in models)
    expected = float(torch.dist(before, after) / before.norm())
    assert kernel_change(*models, X, memory_mb=64) == pytest.approx(expected)


def test_larger_steps_keep_the_result_only_after_a_warm_up():
    true, warmed, cold = (
        kernel_change(*before_and_after(**options), X, memory_mb=64)
        for options in ({}, {"step_factor": 25, "warmup_steps": 150}, {"step_factor": 25})
    )
    assert warmed == pytest.approx(true, rel=0.1)
    assert cold > 1.5 * true
