"""The counts against the products and convolutions that the real code performs."""

import pytest
import torch

from benchmarks.flops import Counter
from ntkvar.adapters import calling
from ntkvar.adapters.factory import model_factory
from ntkvar.config.training import ModelSettings, Training
from ntkvar.experiments import costs
from ntkvar.kernels import products
from ntkvar.kernels.empirical import kernel_matrix
from ntkvar.kernels.products import Linearisation
from ntkvar.runtime import operations
from ntkvar.runtime.cost import Conditions
from ntkvar.runtime.operations import FlopCounter
from ntkvar.runtime.sizes import LAYERS, Catalogue, Sizes
from ntkvar.training import span, stack
from ntkvar.training.members import LINEARISED_BLOCK, MemberTrainer

SHAPE = (3, 8, 8)
MODELS = {
    "mlp": ModelSettings(architecture="mlp", width=64, depth=3),
    "wide mlp": ModelSettings(architecture="mlp", width=512, depth=3),
    "cnn": ModelSettings(architecture="cnn", width=8, depth=4),
    "wrn": ModelSettings(architecture="wrn", width=2, depth=16),
    "alexnet": ModelSettings(architecture="alexnet", width=2),
}


def problem(name, points, outputs=4, queries=0, memory_mb=1024):
    model = MODELS[name]
    layers = LAYERS[model.architecture](model.width, model.depth, SHAPE, outputs)
    counter = FlopCounter(
        Sizes(tuple(layers), 192, points, queries), Conditions(Catalogue({}), memory_mb)
    )
    x = torch.randn(points + queries, *SHAPE, generator=torch.Generator().manual_seed(0))
    return counter, model_factory(model, SHAPE, outputs), x


def performed(work):
    with Counter() as counter:
        work()
    return counter.total


def test_the_routes_are_chosen_by_the_same_constants_as_in_the_code():
    assert operations.STACK_SIZES == stack.STACK_SIZES
    assert operations.MAX_POINTS_PER_INPUT == span.MAX_POINTS_PER_INPUT
    assert operations.MAX_CHUNK_POINTS == calling.MAX_CHUNK_POINTS
    assert operations.WORKING_COPIES == calling.WORKING_COPIES
    assert operations.TYPICAL_PRODUCTS == products.TYPICAL_PRODUCTS
    assert operations.READING_COST == products.READING_COST
    assert costs.LINEARISED_BLOCK == LINEARISED_BLOCK


@pytest.mark.parametrize("name", MODELS)
def test_a_pass_and_a_gradient_are_counted_exactly(name):
    counter, make_model, x = problem(name, 2)
    model = make_model()
    assert counter.passes(2).operations == performed(lambda: model(x))
    assert counter.passes(2, 3).operations == performed(lambda: model(x).sum().backward())
    weights = sum(p.numel() for p in model.parameters() if p.ndim > 1)
    assert counter.weight_bytes == 4 * weights


@pytest.mark.parametrize("name", ["mlp", "cnn"])
@pytest.mark.parametrize("columns", [None, 60])
def test_a_kernel(name, columns):
    counter, make_model, x = problem(name, 400)
    real = performed(lambda: kernel_matrix(make_model(), x, x[:columns] if columns else None))
    assert counter.kernel(400, columns).operations == pytest.approx(real, rel=0.25)


@pytest.mark.parametrize(
    ("name", "points", "outputs", "memory_mb", "expected"),
    [
        ("wide mlp", 100, 2, 1024, True),
        ("mlp", 100, 10, 1024, False),
        ("wide mlp", 600, 1, 1, False),
        ("cnn", 100, 4, 1024, True),
        ("cnn", 200, 4, 1, False),
    ],
)
def test_the_kernel_is_stored_where_a_fit_stores_it(name, points, outputs, memory_mb, expected):
    counter, make_model, x = problem(name, points, outputs, memory_mb=memory_mb)
    real = Linearisation(make_model(), x, memory_mb).prefers_matrix
    assert counter.stores_kernel == real == expected


@pytest.mark.parametrize(
    ("name", "points", "regime", "variants", "members", "settings"),
    [
        pytest.param("mlp", 40, "gd", ["plain"], 2, {"epochs": 50}, id="the span, a padded block"),
        pytest.param("mlp", 400, "sgd", ["c"], 5, {"epochs": 8}, id="a full block"),
        pytest.param("cnn", 200, "sgd", ["a"], 1, {"epochs": 4, "augment": True}, id="augmented"),
        pytest.param("alexnet", 200, "sgd", ["plain"], 1, {"epochs": 4}, id="autograd"),
        pytest.param("mlp", 300, "lin", ["plain", "a"], 2, {"epochs": 500}, id="dense products"),
        pytest.param(
            "cnn", 300, "lin", ["plain", "c", "a"], 2, {"epochs": 500}, id="shared kernels"
        ),
        pytest.param("cnn", 300, "lin", ["c", "i"], 2, {"converged": True}, id="exact solves"),
        pytest.param("mlp", 300, "sgd-lin", ["plain", "c"], 1, {"epochs": 5}, id="kernel steps"),
        pytest.param(
            "mlp", 300, "sgd-lin", ["c"], 1, {"epochs": 9, "weight_decay": 0.1}, id="tangent steps"
        ),
    ],
)
def test_members_by_each_route(name, points, regime, variants, members, settings, monkeypatch):
    counter, make_model, x = problem(name, points, queries=50)
    training = Training(learning_rate=0.01, batch_size=50, **settings)
    wanted = [(variant, index) for variant in variants for index in range(members)]
    trainer = MemberTrainer(make_model, x[:points], torch.arange(points) % 4)

    def job():
        for _, member in trainer.train_many(wanted, regime, training):
            member.predict(x[points:])

    # How many products a fit takes depends on the data, so the count is given the real number.
    vectors, apply = [], Linearisation.products
    monkeypatch.setattr(Linearisation, "products", lambda k, v: vectors.extend(v) or apply(k, v))
    real = performed(job)
    monkeypatch.setattr(operations, "lanczos_products", lambda steps: len(vectors) / len(wanted))
    counted = costs.ensemble_cost(counter, wanted, regime, training).operations
    assert counted == pytest.approx(real, rel=0.3)
