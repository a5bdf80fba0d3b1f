import copy

import pytest
import torch
from torch import nn

from ntkvar.models.parameterised import mlp
from ntkvar.seeds import derive_seed
from ntkvar.training.batches import Batches
from ntkvar.training.members import MemberTrainer
from ntkvar.training.span import SpanLearner
from tests.twins import normal, raw_training, train_with_torch_optim

X, Y = normal(9, 12), normal(9, 2, seed=1)


def sequence(first=None, *between):
    first = first or nn.Linear(12, 12)
    return nn.Sequential(first, nn.ReLU(inplace=True), *between, nn.Linear(12, 2)).double()


def changed(change):
    model = sequence()
    change(model)
    return model


def called_twice():
    layer = nn.Linear(12, 12)
    return sequence(layer, layer)


def doubling(module):
    module.register_forward_hook(lambda module, inputs, output: 2 * output)


IN_THE_SPAN = {
    "the paper's MLP": lambda: mlp([12], 2, width=16, depth=3).double(),
    "no bias": lambda: sequence(nn.Linear(12, 12, bias=False)),
    "frozen bias": lambda: changed(lambda model: model[0].bias.requires_grad_(False)),
    "frozen head": lambda: changed(lambda model: model[-1].requires_grad_(False)),
    "BatchNorm": lambda: sequence(None, nn.BatchNorm1d(12)),
    "one layer": lambda: nn.Sequential(nn.Linear(12, 2)).double(),
}
OUTSIDE_IT = {
    "frozen layer": lambda: changed(lambda model: model[0].requires_grad_(False)),
    "called twice": called_twice,
    "hook on the layer": lambda: changed(lambda model: doubling(model[0])),
    "hook on the model": lambda: changed(doubling),
    "another first layer": lambda: sequence(nn.LayerNorm(12)),
    "no sequence": lambda: nn.Linear(12, 2).double(),
}
MODELS = IN_THE_SPAN | OUTSIDE_IT


@pytest.mark.parametrize("regime", ["gd", "sgd"])
@pytest.mark.parametrize("name", MODELS)
def test_the_weights_equal_those_of_the_textbook_loop(name, regime):
    training = raw_training(learning_rate=0.02, batch_size=4, epochs=8, ridge=0.05, nesterov=True)
    trainer = MemberTrainer(MODELS[name], X, Y)
    twin = copy.deepcopy(trainer.initial(0).model).train()
    assert (SpanLearner.of(twin, X, training, 64) is not None) == (name in IN_THE_SPAN)
    order = Batches(X, 4 if regime == "sgd" else None, False, derive_seed(0, "batches", 0))
    train_with_torch_optim(
        lambda rows: twin(X[rows]),
        [p for p in twin.parameters() if p.requires_grad],
        Y,
        training,
        lambda epoch: [torch.arange(len(X))[rows] for rows, _ in order.epoch(epoch)],
    )
    trained = trainer.train("plain", regime, 0, training).terms[-1].model
    torch.testing.assert_close(trained.state_dict(), twin.state_dict())


@pytest.mark.parametrize(
    ("x", "training", "memory_mb"),
    [
        (X, raw_training(weight_decay=0.1), 64),
        (normal(30, 12), raw_training(), 64),
        (X, raw_training(), 1e-4),
    ],
    ids=["decay leaves the span", "many points", "past the budget"],
)
def test_it_stands_aside(x, training, memory_mb):
    assert SpanLearner.of(sequence(), x, training, memory_mb) is None
