"""`pytest -m gpu`: a GPU agrees with the CPU, and repeats itself bit for bit."""

import random
import warnings
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch import nn

from ntkvar import Ensemble, empirical_ntk
from ntkvar.adapters.draws import draw_model
from ntkvar.config.training import Training
from ntkvar.devices import repeatable
from ntkvar.models.alexnet import alexnet
from ntkvar.models.parameterised import cnn, mlp
from ntkvar.models.wide_resnet import wide_resnet
from ntkvar.training import graphs
from ntkvar.training.members import MemberTrainer
from ntkvar.training.stepping import Checkpoint
from tests.twins import normal

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
    pytest.mark.filterwarnings("error:.*deterministic implementation"),
    pytest.mark.filterwarnings("error:.*without CUDA graphs"),
]

DEVICE = "cuda"
SHAPE = 3, 16, 16
X, Y = normal(48, *SHAPE).float(), torch.arange(48) % 4
MODELS = {
    "mlp": partial(mlp, SHAPE, 4, width=64, depth=3),
    "cnn": partial(cnn, SHAPE, 4, width=16, depth=3),
    "wrn": partial(wide_resnet, SHAPE, 4, depth=10, widening=1),
    "alexnet": partial(alexnet, SHAPE, 4, width=4),
}
STOCHASTIC = {"loss": "cross_entropy", "augment": True, "nesterov": True, "weight_decay": 5e-4}
CASES = [
    ("mlp", "plain", "gd", {"epochs": None, "stop_loss": 0.05}),
    ("mlp", "i", "sgd", {"epochs": None, "stop_loss": 0.05, "fit_initial": "stopped"}),
    ("mlp", "c", "sgd", {"optimizer": "adam", "schedule": "cosine"}),
    ("mlp", "a", "lin", {"epochs": 500}),
    ("mlp", "d", "sgd-lin", {}),
    ("cnn", "i", "lin", {"converged": True}),
    ("cnn", "a", "gd", {"step_factor": 2, "warmup_steps": 5}),
    ("cnn", "c", "sgd-lin", STOCHASTIC),
    ("wrn", "a", "sgd", STOCHASTIC),
    ("alexnet", "c", "sgd", STOCHASTIC),
]


def predictions(device, dtype, model, variant, regime, training, size=2, **more):
    training = {"epochs": 6, "batch_size": 16, **training, **more}
    ensemble = Ensemble(
        lambda: MODELS[model]().to(dtype), variant, regime, size=size, device=device, **training
    )
    return ensemble.fit(X[:32], Y[:32]).predict_members(X)


@pytest.mark.parametrize("model", MODELS)
def test_float32_kernels_agree_beyond_what_tf32_allows(model):
    network = draw_model(MODELS[model], 0)
    expected = empirical_ntk(network, X[:8])
    with repeatable(torch.device(DEVICE)):
        kernel = empirical_ntk(network.to(DEVICE), X[:8])
    assert (kernel.cpu() - expected).norm() < 1e-4 * expected.norm()


# Without AlexNet: dropout draws from the device's own generator.
@pytest.mark.parametrize("case", CASES[:-1], ids=str)
def test_ensembles_agree(case):
    # In float64, where rounding cannot switch a ReLU and so send training another way.
    on_gpu, on_cpu = (predictions(device, torch.float64, *case) for device in (DEVICE, "cpu"))
    torch.testing.assert_close(on_gpu, on_cpu, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_run_repeats_bit_for_bit(case):
    first, second = (predictions(DEVICE, torch.float32, *case) for _ in range(2))
    assert torch.equal(first, second)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_graphs_change_no_bit(case, monkeypatch):
    replayed = predictions(DEVICE, torch.float32, *case, precision="tf32")
    monkeypatch.setattr(graphs, "ORDINARY_STEPS", float("inf"))
    assert torch.equal(predictions(DEVICE, torch.float32, *case, precision="tf32"), replayed)


@pytest.mark.parametrize("case", CASES[:2] + CASES[3:4], ids=str)
def test_a_member_is_the_same_at_any_ensemble_size(case):
    few, many = (predictions(DEVICE, torch.float32, *case, size=size) for size in (2, 6))
    assert torch.equal(few, many[:2])


@pytest.mark.parametrize(("precision", "rounding"), [("tf32", 2**-10), ("bfloat16", 2**-7)])
@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_a_precision_repeats_and_stays_within_its_rounding(model, precision, rounding):
    case = DEVICE, torch.float32, model, "a", "sgd", {}
    exact, low = predictions(*case), predictions(*case, precision=precision)
    assert torch.equal(predictions(*case, precision=precision), low)
    assert 0 < (low - exact).norm() < 8 * rounding * exact.norm()


@pytest.mark.parametrize("outputs", ["diagonal", "trace"])
@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_diagonal_and_trace_agree(model, outputs):
    network = draw_model(MODELS[model], 0)
    expected = empirical_ntk(network, X[:8], outputs=outputs)
    kernel = empirical_ntk(network.to(DEVICE), X[:8], outputs=outputs)
    assert (kernel.cpu() - expected).norm() < 1e-4 * expected.norm()


def test_a_kernel_formed_in_slices():
    network = draw_model(partial(cnn, (3, 8, 8), 10, width=32, depth=3), 0)
    x = X[:16, :, :8, :8]
    with repeatable(torch.device(DEVICE)):
        expected, kernel = empirical_ntk(network, x), empirical_ntk(network.cuda(), x, memory_mb=4)
    assert (kernel.cpu() - expected).norm() < 1e-5 * expected.norm()


class Recurrent(nn.Module):
    """Reads an image as four tokens, with cuDNN or, as many models do, with it turned off."""

    def __init__(self, cell=nn.LSTM, with_cudnn=True):
        super().__init__()
        self.cell, self.head = cell(192, 8, batch_first=True), nn.Linear(8, 4)
        self.with_cudnn = with_cudnn

    def forward(self, x):
        with nullcontext() if self.with_cudnn else torch.backends.cudnn.flags(enabled=False):
            return self.head(self.cell(x.reshape(-1, 4, 192))[0][:, -1])


class Attention(nn.Module):
    """Reads an image as 256 tokens, enough for fused attention to add in no fixed order."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(3, 32), nn.Linear(32, 4)
        self.block = nn.TransformerEncoderLayer(32, 1, 32, 0.0, "gelu", batch_first=True)

    def forward(self, x):
        return self.head(self.block(self.embed(x.flatten(2).mT)).mean(dim=1))


SEQUENCE_MODELS = {
    "lstm": Recurrent,
    "gru": partial(Recurrent, nn.GRU),
    "lstm without cudnn": partial(Recurrent, with_cudnn=False),
    "attention": Attention,
}


def sequence_predictions(model, regime, device=DEVICE, dtype=torch.float32):
    def make_model():
        return SEQUENCE_MODELS[model]().to(dtype)

    training = {"epochs": 3, "batch_size": 4, "learning_rate": 0.01}
    with warnings.catch_warnings():
        # Whether a graph can hold such a step is up to torch, and the result is the same.
        warnings.filterwarnings("ignore", ".*without CUDA graphs")
        ensemble = Ensemble(make_model, "c", regime, size=1, device=device, **training)
        return ensemble.fit(X[:8], Y[:8]).predict_members(X[8:12])


@pytest.mark.parametrize("model", SEQUENCE_MODELS)
def test_kernels_of_sequence_models_agree(model):
    network = draw_model(SEQUENCE_MODELS[model], 0)
    expected, kernel = empirical_ntk(network, X[:4]), empirical_ntk(network.to(DEVICE), X[:4])
    assert (kernel.cpu() - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize("regime", ["sgd", "lin"])
@pytest.mark.parametrize("model", SEQUENCE_MODELS)
def test_ensembles_of_sequence_models_agree_and_repeat_bit_for_bit(model, regime):
    on_gpu, on_cpu = (
        sequence_predictions(model, regime, on, torch.float64) for on in (DEVICE, "cpu")
    )
    torch.testing.assert_close(on_gpu, on_cpu, rtol=1e-5, atol=1e-5)
    assert torch.equal(sequence_predictions(model, regime), sequence_predictions(model, regime))


@pytest.mark.parametrize("mode", ["default", "error"])
def test_attention_has_one_gradient_and_a_strict_caller_stays_strict(mode):
    def gradient():
        inputs = normal(2, 2, 2048, 32).float().to(DEVICE).requires_grad_()
        attended = nn.functional.scaled_dot_product_attention(inputs, inputs, inputs)
        return torch.autograd.grad(attended.square().sum(), inputs)[0]

    torch.set_deterministic_debug_mode(mode)
    try:
        with repeatable(torch.device(DEVICE)):
            assert torch.is_deterministic_algorithms_warn_only_enabled() == (mode == "default")
            first = gradient()
            assert all(torch.equal(gradient(), first) for _ in range(3))
        assert torch.equal(*(sequence_predictions("attention", "sgd") for _ in range(2)))
    finally:
        torch.set_deterministic_debug_mode("default")


@pytest.mark.parametrize(
    ("owner", "flag", "value"),
    [(torch.backends.cuda.matmul, "allow_tf32", True), (torch.backends, "fp32_precision", "tf32")],
    ids=["older", "newer"],
)
def test_a_callers_tf32_changes_no_bit_of_a_kernel(owner, flag, value, monkeypatch):
    network = draw_model(MODELS["cnn"], 0).to(DEVICE)
    expected = empirical_ntk(network, X[:8])
    monkeypatch.setattr(owner, flag, value)
    assert torch.equal(empirical_ntk(network, X[:8]), expected)
    assert getattr(owner, flag) == value


class Waits(nn.Module):
    def forward(self, x):
        return x * (1 + self.training * float(x.detach().mean() > 0))


class DrawsOnTheHost(nn.Module):
    def forward(self, x):
        return x * (1 + random.random()) if self.training else x


class Counts(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += self.training
        return x * (1 + self.calls % 2) if self.training else x


@pytest.mark.parametrize(
    ("layer", "cause"), [(Waits, "synchronizing"), (DrawsOnTheHost, "host"), (Counts, "differs")]
)
def test_a_step_that_a_graph_cannot_hold_is_taken_as_usual(layer, cause, monkeypatch):
    monkeypatch.setitem(MODELS, "own", lambda: nn.Sequential(MODELS["mlp"](), layer()))
    case = DEVICE, torch.float32, "own", "plain", "gd", {"learning_rate": 0.01}
    with pytest.warns(UserWarning, match=f"without CUDA graphs.*{cause}"):
        found = predictions(*case)
    monkeypatch.setattr(graphs, "ORDINARY_STEPS", float("inf"))
    assert torch.equal(predictions(*case), found)


@pytest.mark.parametrize("model", ["mlp", "alexnet"])
def test_an_interrupted_run_ends_with_the_same_bits(model, tmp_path):
    class Interrupted(Checkpoint):
        def save_if_due(self, state, epochs):
            super().save_if_due(state, epochs)
            raise KeyboardInterrupt

    def train(checkpoint):
        training = Training(learning_rate=0.001, batch_size=16, epochs=16)
        with repeatable(torch.device(DEVICE)):
            trainer = MemberTrainer(MODELS[model], X, Y, device=torch.device(DEVICE))
            return trainer.train("c", "sgd", 0, training, checkpoint).predict(trainer.x)

    with pytest.raises(KeyboardInterrupt):
        train(Interrupted(tmp_path / "run.npz", 0))
    assert torch.equal(train(Checkpoint(tmp_path / "run.npz", 1e9)), train(None))
