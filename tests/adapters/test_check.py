import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from ntkvar.adapters.check import check_model, is_plain
from ntkvar.adapters.draws import draw_model
from ntkvar.adapters.factory import model_factory
from ntkvar.config.training import ModelSettings
from ntkvar.errors import InputError
from ntkvar.models.alexnet import alexnet
from ntkvar.models.parameterised import cnn, mlp
from ntkvar.models.wide_resnet import wide_resnet
from tests import user_models
from tests.twins import normal
from tests.user_models import Custom

X = normal(8, 5).float()


def joined(function):
    return partial(Custom, lambda self, x: self.head(function(self.inner(x))))


def counts_its_calls(self, x):
    self.calls = getattr(self, "calls", 0) + 1
    return self.head(self.inner(x)) * self.calls


def hidden_by_a_zero_head():
    model = user_models.always_drops()
    nn.init.zeros_(model.head.weight)
    return model


def reaches_the_original():
    layer = nn.Linear(5, 2)

    class Local(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer

        def forward(self, x):
            return layer(x)

    return Local()


REFUSED = {
    "dropout": (user_models.always_drops, "at each call"),
    "noise from NumPy": (joined(lambda h: h + np.random.rand()), "at each call"),  # noqa: NPY002
    "a rare skip": (joined(lambda h: h * (torch.rand(()) < 0.9)), "at each call"),
    "behind a zero head": (hidden_by_a_zero_head, "at each call"),
    "a counter": (partial(Custom, counts_its_calls), "at each call"),
    "a batch's mean": (joined(lambda h: h - h.mean(0)), "rest of its batch"),
    "a position in the batch": (joined(lambda h: h + torch.arange(len(h))[:, None]), "its batch"),
    "a softmax over points": (lambda: nn.Sequential(nn.Linear(5, 2), nn.Softmax(0)), "its batch"),
    "a closure in the class": (reaches_the_original, "original's 'layer."),
    "a reentrant checkpoint": (partial(user_models.checkpointed, True), "use_reentrant=False"),
    "no gradient": (partial(Custom, lambda self, x: self.head(x).detach()), "no gradient"),
    "two results": (partial(Custom, lambda self, x: (self.head(x), x)), "one tensor"),
    "an assertion": (joined(lambda h: h.missing), r"fails on inputs of shape \(8, 5\)"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_the_mathematics_cannot_hold_is_refused(name):
    make_model, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        check_model(draw_model(make_model, 0), X)


@pytest.mark.parametrize(
    "make_model",
    [
        joined(lambda h: h if torch.rand(()) < 2 else -h),
        partial(user_models.checkpointed, False),
        user_models.tied_under_autocast,
        lambda: nn.Sequential(user_models.normalised(), nn.Dropout(), nn.LayerNorm(2)),
    ],
    ids=["an idle random number", "a checkpoint", "autocast", "training mode"],
)
def test_a_sound_model_passes_and_is_left_as_it_was(make_model):
    model = make_model()
    nn.init.zeros_(next(model.parameters()))
    state, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    check_model(model, X)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert all(module.training for module in model.modules())
    assert torch.equal(torch.get_rng_state(), generator)


def test_the_built_in_models_need_no_trial_and_would_pass_it(monkeypatch):
    images = normal(4, 3, 8, 8).float()
    sizes = {"width": 4, "depth": 3, "activation": "softplus"}
    models = [
        *(make((3, 8, 8), 2, **sizes) for make in (mlp, cnn)),
        wide_resnet((3, 8, 8), 2, depth=10, widening=1),
        alexnet((3, 8, 8), 2, width=1),
    ]
    assert all(map(is_plain, models))
    assert not any(
        is_plain(make()) for make in (user_models.layer_used_twice, user_models.closure_hook)
    )
    monkeypatch.setattr("ntkvar.adapters.check.is_plain", lambda model: False)
    for model in models:
        check_model(model, images)


@pytest.mark.parametrize("architecture", ["cnn", "alexnet", "wrn"])
def test_a_network_for_images_refuses_a_table(architecture):
    settings = ModelSettings(architecture=architecture, width=2, depth=10)
    with pytest.raises(InputError, match=r"takes images, and these inputs have the shape \(7,\)"):
        model_factory(settings, [7], 2)
