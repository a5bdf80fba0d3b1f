"""Models composed at random are exact against float64 autograd, or refused, and left untouched."""

import copy
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from ntkvar import Ensemble, decompose_variance, empirical_ntk
from ntkvar.adapters.factory import seeded
from ntkvar.errors import InputError
from ntkvar.seeds import derive_seed
from tests.twins import dense_jacobian, normal

WIDTH, RATE, STEPS = 4, 0.02, 3
X, QUERIES, Y = normal(5, WIDTH), normal(3, WIDTH, seed=1), normal(5, 2, seed=2)


def dense():
    return nn.Linear(WIDTH, WIDTH, dtype=torch.float64)


class Block(nn.Module):
    """Applies `function(self, x)`, which may use one dense layer and whatever else it is given."""

    def __init__(self, function, **parts):
        super().__init__()
        self.layer, self.function = dense(), function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, gradient):
        return -gradient


def shared():
    layer = dense()
    return nn.Sequential(layer, nn.Tanh(), layer)


def tied():
    first, second = dense(), dense()
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second)


def pretrained_norm():
    layer = nn.BatchNorm1d(WIDTH, dtype=torch.float64)
    layer(2 * normal(9, WIDTH) + 1)
    return layer


def hooked(register):
    layer = dense()
    register(layer)
    return layer


def closure():
    block = Block(None)
    block.function = lambda self, x: block.layer(x)
    return block


def replaced_forward():
    layer = dense()
    layer.forward = lambda x: functional.linear(x.sin(), layer.weight, layer.bias)
    return layer


def kept_view():
    block = Block(lambda self, x: self.layer(x).tanh() @ self.view)
    block.view = block.layer.weight.T
    return block


def sparse_buffer():
    block = Block(lambda self, x: self.layer((self.mixing @ x.T).T))
    block.register_buffer("mixing", torch.randn(WIDTH, WIDTH).relu().double().to_sparse())
    return block


def looked_up(table):
    def look_up(self, x):
        return self.layer(x) + self.table((x[:, :2] > 0).long()).view(len(x), -1, WIDTH).sum(1)

    return Block(look_up, table=table(2, WIDTH, dtype=torch.float64))


def partly_without_gradient(self, x):
    with torch.no_grad():
        gate = self.layer(x).sigmoid()
    return self.layer(x) * gate


def counts_calls(self, x):
    self.calls += 1
    return self.layer(x) + self.calls


SOUND = {
    "dense": dense,
    "shared": shared,
    "tied": tied,
    "weight reused": lambda: Block(lambda self, x: self.layer(x).tanh() @ self.layer.weight),
    "kept view": kept_view,
    "unused": lambda: Block(lambda self, x: x),
    "in place": lambda: nn.LeakyReLU(0.3, inplace=True),
    "batch norm": pretrained_norm,
    "layer norm": lambda: nn.LayerNorm(WIDTH, dtype=torch.float64),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(dense()),
    "old weight norm": lambda: nn.utils.weight_norm(dense()),
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(dense()),
    "output hook": partial(hooked, lambda m: m.register_forward_hook(lambda _, a, y: y * m.bias)),
    "input hook": partial(hooked, lambda m: m.register_forward_pre_hook(lambda _, a: 2 * a[0])),
    "gradient hook": partial(hooked, lambda m: m.weight.register_hook(torch.tril)),
    "backward hook": lambda: nn.Sequential(
        dense(), hooked(lambda m: m.register_full_backward_hook(lambda _, g, __: (g[0] / 2,)))
    ),
    "closure": closure,
    "replaced forward": replaced_forward,
    "checkpoint": lambda: Block(lambda self, x: checkpoint(self.layer, x, use_reentrant=False)),
    "frozen": lambda: nn.Sequential(dense(), pretrained_norm()).requires_grad_(False).eval(),
    "frozen weight": partial(hooked, lambda m: m.weight.requires_grad_(False)),
    "sparse buffer": sparse_buffer,
    "sparse gradient": partial(looked_up, partial(nn.Embedding, sparse=True)),
    "bag": partial(looked_up, nn.EmbeddingBag),
    "no_grad": lambda: Block(partly_without_gradient),
    "custom backward": lambda: Block(lambda self, x: Reversed.apply(self.layer(x))),
    "branch": lambda: Block(
        lambda self, x: torch.stack([self.layer(p) if p[0] > 0 else p for p in x])
    ),
    "scripted": lambda: torch.jit.script(dense()),
}
UNSOUND = {
    "noise": lambda: Block(lambda self, x: self.layer(x) + torch.randn_like(x) / 100),
    "dropout": lambda: Block(lambda self, x: functional.dropout(self.layer(x), 0.2)),
    "batch mean": lambda: Block(lambda self, x: self.layer(x - x.mean(0))),
    "counter": lambda: Block(counts_calls, calls=0),
    "reentrant": lambda: nn.Sequential(
        dense(), Block(lambda self, x: checkpoint(self.layer, x, use_reentrant=True))
    ),
}
PARTS = SOUND | UNSOUND


def compose(names):
    parts = [module for name in names for module in (PARTS[name](), nn.GELU())]
    return nn.Sequential(*parts, nn.Linear(WIDTH, 2, dtype=torch.float64))


def drawn(names, *stream):
    """The factory's own model, with no copy and none of the library's preparation."""
    with seeded(derive_seed(0, "weights", *stream)):
        return compose(names)


def jacobian(model, x):
    return dense_jacobian(model, x.clone())


def check_kernel(names):
    model = drawn(names)
    attributes = [(m, dict(vars(m)), list(m.parameters())) for m in model.modules()]
    state = copy.deepcopy({k: v.to_dense() for k, v in model.state_dict().items()})
    try:
        return empirical_ntk(model, QUERIES, X).transpose(1, 2).reshape(6, 10)
    finally:
        now = {k: v.to_dense() for k, v in model.state_dict().items()}
        torch.testing.assert_close(now, state, rtol=0, atol=0)
        assert all(p.grad is None for p in model.parameters())
        for module, before, parameters in attributes:
            assert {k: id(v) for k, v in vars(module).items()} == {k: id(before[k]) for k in before}
            assert list(map(id, module.parameters())) == list(map(id, parameters))


def member(names, regime, **options):
    options |= {"learning_rate": RATE, "epochs": STEPS, "standardise_targets": False}
    return Ensemble(partial(compose, names), "c", regime, 1, **options).fit(X, Y).predict(QUERIES)


def by_torch_optim(predict, parameters):
    optimiser = torch.optim.SGD(parameters, RATE, momentum=0.9)
    for _ in range(STEPS):
        optimiser.zero_grad()
        functional.mse_loss(predict(), Y).backward()
        optimiser.step()


def check_exact(names):
    model = drawn(names).eval()
    torch.testing.assert_close(check_kernel(names), jacobian(model, QUERIES) @ jacobian(model, X).T)

    start = drawn(names, "member", 0).eval()
    rows, at_queries = jacobian(start, X), jacobian(start, QUERIES)
    moved = torch.zeros(rows.shape[1], dtype=torch.float64, requires_grad=True)
    by_torch_optim(lambda: (rows @ moved).view_as(Y), [moved])
    expected = (at_queries @ moved).view(-1, 2).detach()
    # With the kernel stored, and by passes through the network.
    for memory_mb in (1024, 1e-9):
        torch.testing.assert_close(member(names, "lin", memory_mb=memory_mb), expected)

    network, offset = drawn(names, "member", 0), start(X.clone()).detach()
    by_torch_optim(lambda: network(X.clone()) - offset, network.parameters())
    expected = network.eval()(QUERIES.clone()) - start(QUERIES.clone())
    torch.testing.assert_close(member(names, "gd"), expected.detach())


def check_refused(names):
    for call in (
        lambda: check_kernel(names),
        lambda: member(names, "gd"),
        lambda: decompose_variance(partial(compose, names), X, Y, QUERIES, 2),
    ):
        with pytest.raises(InputError, match=r"no fixed function|use_reentrant"):
            call()


pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.mark.parametrize("name", PARTS)
def test_each_part(name):
    (check_exact if name in SOUND else check_refused)([name])


@settings(max_examples=40)
@given(st.lists(st.sampled_from(list(PARTS)), min_size=2, max_size=4))
def test_any_composition(names):
    (check_exact if set(names) <= set(SOUND) else check_refused)(names)
