"""Models and callers that once gave a wrong number or a crash, through each public function."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from ntkvar import Ensemble, decompose_variance, empirical_ntk
from ntkvar.adapters.draws import draw_model
from ntkvar.adapters.factory import seeded
from ntkvar.devices import repeatable
from ntkvar.errors import InputError
from ntkvar.kernels import jacobian
from ntkvar.kernels.empirical import kernel_matrix
from ntkvar.kernels.features import FeatureMap
from ntkvar.seeds import derive_seed
from tests import user_models
from tests.twins import dense_jacobian, dense_kernel, normal
from tests.user_models import Custom

X, QUERIES, Y = normal(8, 5).float(), normal(3, 5, seed=1).float(), normal(8, 2, seed=2).float()
RATE, STEPS = 0.05, 6
BFLOAT16 = 4 * torch.finfo(torch.bfloat16).eps

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def own_model(make_model):
    with seeded(derive_seed(0, "weights", "member", 0)):
        return make_model()


def fitted(make_model, regime, x=X, size=1, **options):
    options = {"learning_rate": RATE, "epochs": STEPS, "standardise_targets": False} | options
    return Ensemble(make_model, "c", regime, size, **options).fit(x, Y)


def descend(predict, parameters):
    optimiser = torch.optim.SGD(parameters, RATE, momentum=0.9)
    for _ in range(STEPS):
        optimiser.zero_grad()
        functional.mse_loss(predict(), Y.double()).backward()
        optimiser.step()


def references(make_model):
    """The kernel and the members of `lin` and `gd`, in float64, which autocast leaves alone."""
    start, network = own_model(make_model).double().eval(), own_model(make_model).double()
    x, queries = X.double(), QUERIES.double()
    rows, at_queries = dense_jacobian(start, x), dense_jacobian(start, queries)
    moved = torch.zeros(rows.shape[1], dtype=torch.float64, requires_grad=True)
    descend(lambda: (rows @ moved).view_as(Y), [moved])
    descend(lambda: network(x) - start(x).detach(), network.parameters())
    trained = network.eval()(queries) - start(queries)
    return at_queries @ rows.T, (at_queries @ moved).view(-1, 2), trained


def results(make_model):
    kernel = empirical_ntk(own_model(make_model), QUERIES.numpy(), X.numpy())
    members = (fitted(make_model, r, X.numpy()).predict(QUERIES.numpy()) for r in ("lin", "gd"))
    return kernel.transpose(1, 2).reshape(6, 16), *map(torch.from_numpy, members)


def in_bfloat16():
    return user_models.mlp().bfloat16()


@pytest.mark.parametrize(
    ("make_model", "tolerance"),
    [
        (user_models.layer_used_twice, 1e-5),
        (user_models.compiled_method, 1e-5),
        (user_models.hooked_weight_norm, 1e-5),
        (user_models.new_head, 1e-5),
        (user_models.tied_under_autocast, BFLOAT16),
        (in_bfloat16, BFLOAT16),
    ],
)
def test_kernel_and_members_equal_those_of_float64_autograd(make_model, tolerance):
    for ours, expected in zip(results(make_model), references(make_model), strict=True):
        assert (ours - expected).norm() < tolerance * expected.norm()
    assert np.isfinite(decompose_variance(make_model, X, Y, QUERIES, 2).to_numpy()).all()


def test_the_decomposition_of_a_model_that_deepcopy_gets_wrong():
    plain, compiled = (
        decompose_variance(make_model, X, Y, QUERIES, 3)
        for make_model in (user_models.mlp, user_models.compiled_method)
    )
    np.testing.assert_allclose(compiled, plain, rtol=1e-3, atol=1e-5)


def test_the_callers_optimiser_goes_on_training_a_layer_that_is_used_twice():
    model = user_models.layer_used_twice()
    optimiser, before = torch.optim.SGD(model.parameters(), 1), model[0].weight.clone()
    empirical_ntk(model, X)
    model(X).sum().backward()
    optimiser.step()
    assert not torch.equal(model[0].weight, before)


@pytest.mark.parametrize("regime", ["gd", "lin"])
def test_centred_heads_on_a_frozen_backbone_agree(regime):
    assert fitted(user_models.new_head, regime, size=3).predict_variance(QUERIES).max() < 1e-10


@pytest.mark.parametrize("affine", [True, False])
def test_a_frozen_pretrained_batch_norm_keeps_its_statistics_in_either_mode(affine):
    def make_model(training):
        with seeded(7):
            backbone = nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6, affine=affine))
            backbone(2 * torch.randn(50, 5) - 3)
        return nn.Sequential(backbone.requires_grad_(False).train(training), nn.Linear(6, 2))

    in_training, in_eval = (fitted(partial(make_model, mode), "gd") for mode in (True, False))
    assert torch.equal(in_training.predict(QUERIES), in_eval.predict(QUERIES))


@pytest.mark.parametrize(
    "context", [torch.inference_mode, torch.no_grad, partial(torch.autocast, "cpu")]
)
@pytest.mark.parametrize("make_model", [user_models.mlp, user_models.closure_hook])
def test_the_callers_mode_changes_no_bit(make_model, context):
    def run(context):
        model = own_model(make_model)
        with context():
            x = X.clone()
            members = [fitted(make_model, r, x, learning_rate=None) for r in ("gd", "lin")]
            table = decompose_variance(make_model, x, Y, QUERIES, 2).to_numpy(copy=True)
            return empirical_ntk(model, x), [m.predict(x) for m in members], table

    torch.testing.assert_close(run(context), run(nullcontext), rtol=0, atol=0)


def caches_in_an_attribute(self, x):
    if self.training or not hasattr(self, "doubled"):
        self.doubled = 2 * self.inner.weight
    return self.head((x @ self.doubled).tanh())


def caches_in_a_dict(self, x):
    if self.training or not self.cache:
        self.cache["doubled"] = 2 * self.inner.weight
    return self.head((x @ self.cache["doubled"]).tanh())


@pytest.mark.parametrize("caches", [caches_in_an_attribute, caches_in_a_dict])
def test_what_a_model_caches_of_its_weights_keeps_its_gradient(caches):
    def make_model():
        model = Custom(caches)
        model.cache = {}
        return model

    twin = partial(Custom, lambda self, x: self.head((x @ (2 * self.inner.weight)).tanh()))
    torch.testing.assert_close(results(make_model)[:2], results(twin)[:2])


def clipped():
    model = user_models.mlp()
    model[0].weight.register_hook(lambda gradient: gradient.clamp(-0.02, 0.02))
    return model


def test_clipped_gradients_are_trained_as_torch_does_but_have_no_linearisation():
    trained = fitted(clipped, "gd").predict(QUERIES)
    torch.testing.assert_close(trained, references(clipped)[2].float())
    with pytest.raises(InputError, match="no linearisation"):
        fitted(clipped, "lin")


def aliased():
    model = Custom(None)
    model.transposed = nn.Parameter(model.inner.weight.T)
    return model


def complex_valued():
    return nn.Linear(5, 2, dtype=torch.complex64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: empirical_ntk(user_models.always_drops(), X), "no fixed function of one input"),
        (lambda: fitted(user_models.always_drops, "lin"), "no fixed function of one input"),
        (lambda: fitted(aliased, "gd"), "share their memory"),
        (lambda: fitted(complex_valued, "gd"), "complex parameters"),
        (lambda: fitted(user_models.mlp, "gd", device="mps"), "should be auto, cpu or cuda"),
        (lambda: empirical_ntk(user_models.mlp, X), "should be a torch.nn.Module"),
        (lambda: empirical_ntk(nn.BatchNorm1d(5, track_running_stats=False), X), "GroupNorm"),
    ],
)
def test_what_cannot_be_right_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_sound_model_of_a_users_keeps_the_fast_routes():
    model = draw_model(partial(Custom, lambda self, x: self.head(self.inner(x).relu())), 0)
    assert FeatureMap(model, X).is_dense
    assert jacobian.is_exact(jacobian.by_forward_mode, model, X)
    assert jacobian.is_exact(jacobian.by_second_backward, model, X)


def test_a_model_that_vmap_cannot_follow_keeps_the_closed_forms_that_every_point_has():
    def branches(self, x):
        return self.head(torch.stack([self.inner(p) if p[0] != X[3, 0] else p for p in x]))

    model = draw_model(partial(Custom, branches), 0)
    assert [layer.module for layer in FeatureMap(model, X).layers] == [model.head]
    torch.testing.assert_close(kernel_matrix(model, X), dense_kernel(model, X, X))


def test_an_embedding_has_a_closed_form_that_spares_its_padding():
    model = nn.Sequential(nn.Embedding(9, 3, padding_idx=0), nn.Flatten(), nn.Linear(12, 2))
    tokens = torch.tensor([[0, 4, 4, 8], [4, 0, 0, 1], [8, 8, 2, 0]])
    assert len(FeatureMap(model, tokens).layers) == 2
    torch.testing.assert_close(kernel_matrix(model, tokens), dense_kernel(model, tokens, tokens))


def test_a_kernel_is_computed_without_tf32(monkeypatch):
    seen = set()

    def note(self, x):
        seen.add(torch.backends.cudnn.allow_tf32)
        return self.head(x)

    monkeypatch.setattr(
        "ntkvar.kernels.empirical.repeatable", lambda _: repeatable(torch.device("cuda"))
    )
    empirical_ntk(Custom(note), X)
    assert seen == {False} != {torch.backends.cudnn.allow_tf32}
