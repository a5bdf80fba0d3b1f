"""Parameters that lose their gradient, and models whose `train()` does more than usual."""

import copy
from contextlib import suppress
from functools import partial

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from ntkvar import Ensemble, decompose_variance, empirical_ntk, evaluate_ensemble
from ntkvar.adapters.check import check_training
from ntkvar.adapters.draws import draw_model
from ntkvar.errors import InputError
from tests.twins import dense_kernel, normal
from tests.user_models import Custom

X, Y = normal(8, 5).float(), normal(8, 2, seed=1).float()


class Adapted(nn.Module):
    """A frozen layer with a low-rank adapter, which `eval()` merges into it."""

    def __init__(self, scale=1.0, merges=True):
        super().__init__()
        self.base, self.merges, self.merged = nn.Linear(5, 2).requires_grad_(False), merges, False
        self.down = nn.Parameter(torch.randn(1, 5))
        self.up = nn.Parameter(scale * torch.randn(2, 1))

    def train(self, mode=True):
        if self.merges and self.merged == mode:
            self.base.weight.data += (-1 if mode else 1) * (self.up @ self.down).detach()
            self.merged = not mode
        return super().train(mode)

    def forward(self, x):
        return self.base(x) if self.merged else self.base(x) + x @ (self.up @ self.down).T


class Switching(Custom):
    """Calls `on_switch(self, mode)` whenever its mode is set."""

    def __init__(self, on_switch, function=lambda self, x: self.head(self.inner(x).tanh())):
        super().__init__(function)
        self.on_switch, self.history, self.gain = on_switch, [], 1.0
        self.register_buffer("switches", torch.zeros(()))

    def train(self, mode=True):
        self.on_switch(self, mode)
        return super().train(mode)


def keeps_records(self, mode):
    self.history.append(mode)
    self.switches += 1
    self.gain = 1.0 if mode else 0.5


def with_gain():
    return Switching(keeps_records, lambda self, x: self.gain * self.head(self.inner(x).tanh()))


def fused_by_eval():
    def fuse(self, mode):
        self.fused = None if mode else self.inner.weight.detach().clone()

    return Switching(
        fuse,
        lambda self, x: self.head(x @ (self.inner.weight if self.training else self.fused)),
    )


def through(inner):
    return partial(Custom, lambda self, x: self.head(inner(self, x).tanh()))


def behind_a_zero_head():
    model = through(lambda self, x: self.inner(x).detach())()
    nn.init.zeros_(model.head.weight)
    return model


def silenced_by_a_hook():
    model = through(lambda self, x: self.inner(x))()
    model.inner.weight.register_hook(torch.zeros_like)
    return model


def reentrant(self, x):
    return checkpoint(self.inner, x, use_reentrant=True)


NO_GRADIENT, MERGED = r"'inner\.\w+' moves the model's outputs, but gets no", r"eval\(\) changes"
REFUSED = {
    "an adapter": (Adapted, MERGED),
    "an adapter at zero": (partial(Adapted, 0.0), MERGED),
    "a merged adapter": (lambda: Adapted().eval(), MERGED),
    "frozen by eval": (
        partial(Switching, lambda self, mode: self.inner.requires_grad_(mode)),
        MERGED,
    ),
    "fused by eval": (fused_by_eval, NO_GRADIENT),
    "a reentrant checkpoint": (through(reentrant), NO_GRADIENT),
    "no_grad": (through(torch.no_grad()(lambda self, x: self.inner(x))), NO_GRADIENT),
    "data": (through(lambda self, x: x @ self.inner.weight.data + self.inner.bias), NO_GRADIENT),
    "behind a zero head": (behind_a_zero_head, NO_GRADIENT),
    "a hook": (silenced_by_a_hook, NO_GRADIENT),
}

pytestmark = pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")


def train(make_model, regime):
    return Ensemble(make_model, "c", regime, 1, epochs=2).fit(X, Y)


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.parametrize(
    "call",
    [
        lambda make_model: empirical_ntk(make_model(), X),
        lambda make_model: decompose_variance(make_model, X, Y, X, 4),
        partial(train, regime="lin"),
        partial(train, regime="sgd"),
    ],
    ids=["kernel", "decomposition", "lin", "sgd"],
)
def test_a_parameter_that_would_be_left_out_is_refused(name, call):
    make_model, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        call(make_model)


def test_a_gradient_that_only_training_lacks_is_refused_only_there():
    make_model = through(lambda self, x: reentrant(self, x) if self.training else self.inner(x))
    train(make_model, "lin")
    with pytest.raises(InputError, match=NO_GRADIENT):
        check_training(draw_model(make_model, 0), X)


def frozen_and_detached():
    model = through(lambda self, x: self.inner(x).detach())()
    model.inner.requires_grad_(False)
    return model


def unused_beside_noise():
    model = through(lambda self, x: self.noisy(x))()
    model.noisy = nn.Sequential(
        nn.utils.parametrizations.spectral_norm(nn.Linear(5, 5)), nn.BatchNorm1d(5), nn.Dropout()
    )
    return model


SOUND = {
    "an adapter that stays apart": partial(Adapted, merges=False),
    "a gain that eval sets": with_gain,
    "frozen and detached": frozen_and_detached,
    "unused beside noise": unused_beside_noise,
    "dead units": through(lambda self, x: (self.inner(x) - 100).relu()),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_gradient_that_is_rightly_zero_or_an_innocent_train_is_exact(name):
    model = SOUND[name]()
    kernel = empirical_ntk(model, X).transpose(1, 2).reshape(16, 16)
    torch.testing.assert_close(kernel, dense_kernel(model.eval(), X, X))
    check_training(draw_model(SOUND[name], 0), X)


@pytest.mark.parametrize("make_model", [with_gain, *(make for make, _ in REFUSED.values())])
@pytest.mark.parametrize(
    "call",
    [
        lambda model: empirical_ntk(model, X),
        lambda model: evaluate_ensemble([model, copy.deepcopy(model)], X, Y),
        lambda model: train(lambda: nn.Sequential(model, nn.Linear(2, 2)), "sgd"),
    ],
    ids=["kernel", "evaluation", "a part of a factory's"],
)
def test_the_callers_model_is_never_changed(make_model, call):
    def description():
        simple = [v for m in model.modules() for v in vars(m).values() if type(v) in (bool, list)]
        values = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
        trains = [parameter.requires_grad for parameter in model.parameters()]
        return copy.deepcopy(simple), list(vars(model)), values, trains

    model = make_model()
    before = description()
    with suppress(InputError):
        call(model)
    assert description() == before
