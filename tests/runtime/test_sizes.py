import pytest

from ntkvar.config.architectures import ARCHITECTURES
from ntkvar.config.data import DatasetSource, DataSettings
from ntkvar.config.training import ModelSettings, Training
from ntkvar.pipeline.load import load_config
from ntkvar.runtime.sizes import LAYERS, Catalogue

MLP = ModelSettings(architecture="mlp")
USUAL = {"learning_rate": 0.1, "stop_loss": 0.025}


@pytest.fixture(scope="module")
def catalogue():
    return Catalogue(load_config({}).datasets | {"mine": DatasetSource(train="mine.npz")})


def test_every_built_in_architecture_lists_its_layers():
    assert LAYERS.keys() == ARCHITECTURES.keys()


def test_points_and_outputs_follow_the_settings(catalogue):
    whole = catalogue.sizes(MLP, DataSettings(train="cifar100", ood=["svhn", "skipped"]))
    assert (whole.points, whole.queries, whole.outputs) == (50_000, 36_032, 100)
    two = DataSettings(train="cifar10", classes=["0", "1"], ood=["svhn"], eval_size=3000)
    sizes = catalogue.sizes(MLP, two)
    assert (sizes.points, sizes.queries, sizes.outputs) == (10_000, 5000, 1)
    assert catalogue.sizes(MLP, two, "cross_entropy").outputs == 2


@pytest.mark.parametrize(
    ("architecture", "train", "expected"),
    [("mlp", "mnist", False), ("nets:make", "mnist", True), ("mlp", "mine", True)],
)
def test_a_users_model_or_data_is_a_guess(architecture, train, expected, catalogue):
    sizes = catalogue.sizes(ModelSettings(architecture=architecture), DataSettings(train=train))
    assert sizes.is_guessed == expected


def test_the_steps_are_the_measured_ones_at_the_speed_of_the_descent(catalogue):
    sizes = catalogue.sizes(MLP, DataSettings(train="mnist", size=50_000))

    def steps(**settings):
        return sizes.steps_to_stop("a", Training(**USUAL | settings))

    assert steps() == 165_000
    assert steps(learning_rate=0.05) == 330_000
    assert steps(momentum=0) == 1_650_000
    assert steps(step_factor=10, warmup_steps=500) == 17_000
    assert steps(stop_loss=0.02) > 250_000
    assert steps(loss="cross_entropy") is steps(learning_rate=None) is None
