import copy
import math
import weakref
from dataclasses import replace
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from ntkvar import Ensemble, progress
from ntkvar.adapters.draws import draw_model
from ntkvar.kernels import features
from ntkvar.kernels.empirical import kernel_matrix
from ntkvar.kernels.products import Linearisation, jacobian_product
from ntkvar.models.chain import is_chain, push_forward
from ntkvar.models.layers import Softplus
from ntkvar.models.parameterised import cnn, mlp
from ntkvar.training import stack, stepping
from ntkvar.training.functions import predict_together
from ntkvar.training.members import MemberRequest, MemberTrainer
from ntkvar.training.stepping import Checkpoint
from tests.twins import dense_jacobian, dense_kernel, normal, raw_training, train_with_torch_optim

X, Y, QUERIES = normal(9, 8), normal(9, 2, seed=1), normal(5, 8, seed=2)
IMAGES, LABELS = normal(12, 2, 4, 4).float(), torch.arange(12) % 3
ACTIVATIONS = st.sampled_from(["relu", "softplus", "tanh", "gelu"])


def make_model(inputs=8, activation="softplus", depth=3):
    return mlp([inputs], 2, width=16, depth=depth, activation=activation, sharpness=2).double()


@given(
    inputs=st.sampled_from([3, 8]),  # outside the span, and in it
    activation=ACTIVATIONS,
    depth=st.integers(2, 4),
    regime=st.sampled_from(["gd", "sgd"]),
    options=st.sampled_from(
        [{}, {"ridge": 0.01}, {"weight_decay": 0.01}, {"loss": "cross_entropy"}]
    ),
)
def test_a_stack_equals_its_members_in_the_textbook_loop(
    inputs, activation, depth, regime, options
):
    x, y = X[:, :inputs], (Y[:, 0] > 0).long() if "loss" in options else Y
    training = raw_training(
        learning_rate=0.03, batch_size=4, stop_loss=0.5, max_steps=30, **options
    )
    trainer = MemberTrainer(partial(make_model, inputs, activation, depth), x, y)
    (block,) = trainer.blocks([MemberRequest("plain", j, training) for j in range(3)], regime)
    for one, member in trainer.train_block(block, regime).items():
        twin = copy.deepcopy(trainer.initial(one.member).model)
        batches = trainer.objective(regime, one.member, training).batches
        steps, loss = train_with_torch_optim(
            lambda rows, twin=twin: twin(x[rows]),
            list(twin.parameters()),
            y,
            training.model_copy(update={"max_steps": 30 // batches.per_epoch}),
            lambda epoch, b=batches: [torch.arange(len(x))[rows] for rows, _ in b.epoch(epoch)],
        )
        assert (member.fit.steps, member.fit.loss) == (steps, pytest.approx(loss))
        torch.testing.assert_close(member.terms[-1].model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("regime", ["gd", "sgd", "lin"])
def test_no_bit_and_no_stop_depends_on_the_other_members(regime):
    training = raw_training(learning_rate=0.05, batch_size=4, stop_loss=0.3, fit_initial="stopped")
    trainer = partial(MemberTrainer, lambda: make_model().float(), X, Y)
    wanted = [(variant, index) for variant in ("plain", "c", "a", "i") for index in range(6)]
    together = dict(trainer().train_many(wanted, regime, training))
    assert len({member.fit.steps for member in together.values()}) > 6
    predictions = predict_together([together[key] for key in wanted], QUERIES.float())
    for place in (1, 9, 17, 20):
        variant, index = wanted[place]
        alone = trainer().train(variant, regime, index, training)
        assert alone.fit == together[variant, index].fit
        assert torch.equal(alone.predict(QUERIES.float()), predictions[place])


def test_a_stack_resumes_with_the_same_bits_after_some_members_stopped(tmp_path):
    training = raw_training(learning_rate=0.05, stop_loss=0.1)

    def train(checkpoint):
        wanted = [("a", index) for index in range(5)]
        trained = MemberTrainer(make_model, X, Y).train_many(wanted, "gd", training, checkpoint)
        return [member for _, member in trained]

    whole = train(None)
    steps = sorted(member.fit.steps for member in whole)
    assert steps[0] + 1 < steps[-1]

    class Interrupted(Checkpoint):
        def save_if_due(self, state, epochs):
            if epochs == steps[-1]:
                super().save_if_due(state, epochs)
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(Interrupted(tmp_path / "run.npz", 0))
    resumed = train(Checkpoint(tmp_path / "run.npz", 1e9))
    assert [member.fit for member in resumed] == [member.fit for member in whole]
    assert torch.equal(predict_together(resumed, X), predict_together(whole, X))


def test_the_papers_networks_are_stacked_and_others_are_not():
    objective = MemberTrainer(make_model, X, Y).objective("gd", 0, raw_training())
    assert stack.stack_size(make_model(), objective, 64) == 5
    hooked, frozen, layer = make_model(), make_model(), nn.Linear(8, 8)
    hooked[2].register_forward_hook(lambda *_: None)
    frozen[2].bias.requires_grad_(False)
    for model in (hooked, frozen, nn.Sequential(layer, layer), nn.Sequential(layer, nn.Dropout())):
        assert stack.stack_size(model, objective, 64) is None
    adam = replace(objective, training=raw_training(optimizer="adam"))
    assert stack.stack_size(make_model(), adam, 64) is None


def test_all_stopping_losses_come_from_one_krylov_space(monkeypatch):
    calls = []
    original = Linearisation.products
    monkeypatch.setattr(Linearisation, "products", lambda s, v: calls.extend(v) or original(s, v))

    def train(stops):
        calls.clear()
        block = [
            MemberRequest("c", 0, raw_training(learning_rate=0.1, stop_loss=stop)) for stop in stops
        ]
        members = MemberTrainer(make_model, X, Y).train_block(block, "lin").values()
        return predict_together(list(members), QUERIES), len(calls)

    (both, for_both), (early, _), (late, for_late) = map(train, ([0.3, 0.01], [0.3], [0.01]))
    assert torch.equal(both, torch.cat([early, late]))
    assert for_both == for_late + 1  # the check of the other's true residual


def test_variant_i_can_fit_its_initial_function_only_to_the_stopping_loss():
    training = raw_training(learning_rate=0.1, stop_loss=0.05, fit_initial="stopped")
    trainer = MemberTrainer(make_model, X, Y)
    own = trainer.initial(0).model
    jacobian = dense_jacobian(own, X)
    weights = torch.zeros(jacobian.shape[1], dtype=torch.float64, requires_grad=True)
    targets = own(X).detach().flatten()
    train_with_torch_optim(lambda rows: jacobian[rows] @ weights, [weights], targets, training)
    g = trainer.train("i", "gd", 0, training).terms[0]
    torch.testing.assert_close(g(QUERIES).flatten(), dense_jacobian(own, QUERIES) @ weights)
    assert 0.02 < (g(X).flatten() - targets).square().mean() < 0.05


@given(architecture=st.sampled_from([mlp, cnn]), activation=ACTIVATIONS, depth=st.integers(2, 4))
def test_a_shared_forward_pass_equals_forward_mode(architecture, activation, depth):
    settings = {"width": 3, "depth": depth, "activation": activation, "sharpness": 3}
    model, x = (
        draw_model(partial(architecture, (2, 4, 4), 3, **settings), 0).double(),
        IMAGES.double(),
    )
    directions = [
        {name: normal(*p.shape, seed=seed) for name, p in model.named_parameters()}
        for seed in (1, 2)
    ]
    assert is_chain(model)
    with torch.no_grad():
        values, tangents = push_forward(model, x, directions)
    torch.testing.assert_close(values, model(x))
    torch.testing.assert_close(tangents, [jacobian_product(model, x, d) for d in directions])


def test_the_quick_softplus_equals_torchs():
    z = torch.tensor([-1e4, -30, -1, 0, 1e-9, 2, 9, 1e4], dtype=torch.float64, requires_grad=True)
    ours, theirs = Softplus(2).train()(z), nn.Softplus(2)(z)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), z) for v in (ours, theirs)))


@given(st.lists(st.floats(-50, 50, width=32), max_size=20), st.sampled_from([0.5, 2, 8]))
def test_the_quick_softplus_has_torchs_derivatives_under_every_transform(values, beta):
    z, func = torch.tensor([0.0, *values]), torch.func

    def results(activation):
        slope = func.grad(activation)
        forward_mode = func.jvp(activation, (z,), (torch.ones_like(z),))
        return [*forward_mode, *(func.vmap(f)(z) for f in (activation, slope, func.grad(slope)))]

    torch.testing.assert_close(results(Softplus(beta).eval()), results(nn.Softplus(beta)))


def test_products_with_a_stored_kernel_in_panels(monkeypatch):
    monkeypatch.setattr("ntkvar.matmul.PANEL_BYTES", 1000)
    model = cnn((2, 4, 4), 3, width=4, depth=3).double().eval()
    kernel, vectors = Linearisation(model, IMAGES.double(), 64), normal(3, 36)
    assert kernel.prefers_matrix
    expected = vectors @ dense_kernel(model, kernel.x, kernel.x)
    torch.testing.assert_close(torch.stack(kernel.products(list(vectors))), expected)


def wide_cnn():
    """Return a model and points whose gradients need 1.4 MB, and their factors 0.6."""
    return draw_model(lambda: cnn((2, 8, 8), 10, width=12, depth=3), 0).double(), normal(6, 2, 8, 8)


@pytest.mark.parametrize("memory_mb", [0.6, 1.0])
def test_a_kernel_whose_gradients_do_not_fit_computes_each_feature_once(monkeypatch, memory_mb):
    (model, x), seen = wide_cnn(), []
    original = features.FeatureMap.__call__
    monkeypatch.setattr(features, "PANEL_ROWS", 25)
    monkeypatch.setattr(
        features.FeatureMap,
        "__call__",
        lambda s, x: seen.extend([s.defers] * len(x)) or original(s, x),
    )
    kernel = kernel_matrix(model, x, memory_mb=memory_mb)
    torch.testing.assert_close(kernel, dense_kernel(model, x, x), rtol=1e-10, atol=1e-12)
    assert seen == [True] * len(x)


def test_each_phase_of_such_a_kernel_reports_its_progress(monkeypatch, caplog):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with caplog.at_level("INFO", "ntkvar"):
        kernel_matrix(*wide_cnn(), memory_mb=0.8)
    phases = dict.fromkeys(message.partition(":")[0] for message in caplog.messages)
    assert list(phases) == ["kernel features", "kernel blocks", "kernel, groups of a layer's units"]


@given(points=st.integers(1, 6), defers=st.booleans())
def test_features_are_the_same_in_parts_of_any_size_and_are_held_once(points, defers):
    model, x = wide_cnn()
    feature_map, parts, held = features.FeatureMap(model, x), [], []
    feature_map.defers, compute = defers, feature_map._features
    expected = compute(x)

    def noted(some):
        held.append(sum(part() is not None for part in parts))
        parts.append(weakref.ref(part := compute(some)))
        return part

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(features, "CACHE_BYTES", points * (1 + 8 * feature_map.scratch_per_point))
        patch.setattr(feature_map, "_features", noted)
        found = feature_map(x)
    assert bool(found.deferred) == defers
    torch.testing.assert_close(vars(found), vars(expected))
    assert len(parts) == math.ceil(len(x) / points)
    assert max(held) <= 1


@pytest.mark.parametrize("regime", ["sgd", "lin", "sgd-lin"])
@pytest.mark.parametrize("architecture", [mlp, cnn])
def test_each_precision_stays_within_its_rounding_of_float32(architecture, regime):
    make = partial(architecture, (2, 4, 4), 3, width=16, depth=3, activation="softplus")

    def predictions(precision):
        ensemble = Ensemble(make, "a", regime, 2, epochs=10, batch_size=6, precision=precision)
        return ensemble.fit(IMAGES, LABELS).predict_members(IMAGES + 1)

    exact, low = predictions("float32"), predictions("bfloat16")
    assert torch.equal(predictions("tf32"), exact)
    assert torch.equal(predictions("bfloat16"), low)
    assert low.dtype == torch.float32
    # A few roundings in each of three terms.
    assert 0 < (low - exact).norm() < 8 * torch.finfo(torch.bfloat16).eps * exact.norm()


@pytest.mark.parametrize("regime", ["sgd", "lin"])
@pytest.mark.parametrize("schedule", ["constant", "cosine", "step"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_optimisers_and_schedules_equal_torchs(optimizer, schedule, regime):
    decay = 0.1 * (optimizer != "sgd")
    settings = {"optimizer": optimizer, "schedule": schedule, "weight_decay": decay}
    training = raw_training(learning_rate=0.02, epochs=8, batch_size=9, **settings)
    trainer = MemberTrainer(make_model, X, Y)
    start = trainer.initial(0).model
    twin = copy.deepcopy(start)

    def function(x):
        if regime == "sgd":
            return twin(x)
        moved = [
            p - p0.detach() for p, p0 in zip(twin.parameters(), start.parameters(), strict=True)
        ]
        flat = torch.cat([part.flatten() for part in moved])
        return start(x).detach() + (dense_jacobian(start, x) @ flat).view(len(x), -1)

    kinds = {"sgd": partial(torch.optim.SGD, momentum=0.9), "adam": torch.optim.Adam}
    stepper = kinds.get(optimizer, torch.optim.AdamW)(twin.parameters(), 0.02, weight_decay=decay)
    scheduler = {
        "constant": partial(torch.optim.lr_scheduler.MultiStepLR, milestones=[]),
        "cosine": partial(torch.optim.lr_scheduler.CosineAnnealingLR, T_max=8),
        "step": partial(torch.optim.lr_scheduler.MultiStepLR, milestones=[4, 6]),
    }[schedule](stepper)
    for _ in range(8):
        stepper.zero_grad()
        (function(X) - Y).square().mean().backward()
        stepper.step()
        scheduler.step()
    member = trainer.train("plain", regime, 0, training)
    torch.testing.assert_close(member.predict(QUERIES), function(QUERIES))


def test_batch_statistics_end_at_the_stop_however_rarely_the_loss_is_read(monkeypatch):
    def predictions():
        def make():
            return nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 2)).double()

        training = raw_training(learning_rate=0.02, stop_loss=0.2)
        return MemberTrainer(make, X, Y).train("plain", "gd", 0, training).predict(QUERIES)

    often = predictions()
    monkeypatch.setitem(stepping.STEPS_BETWEEN_READS, "cpu", 1000)
    assert torch.equal(predictions(), often)
