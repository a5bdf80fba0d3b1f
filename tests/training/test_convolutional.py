import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision.transforms import functional

from ntkvar.config.training import Training
from ntkvar.errors import InputError
from ntkvar.models.alexnet import alexnet
from ntkvar.models.wide_resnet import wide_resnet
from ntkvar.training.batches import Batches, crop_and_flip
from ntkvar.training.functions import evaluate
from ntkvar.training.members import MemberTrainer
from ntkvar.training.stepping import Checkpoint
from tests.twins import normal

X, Y = normal(24, 3, 8, 8).float(), torch.arange(24) % 3
TRAINING = Training(loss="cross_entropy", learning_rate=0.02, batch_size=8, epochs=4, augment=True)


def make_model():
    return nn.Sequential(
        wide_resnet((3, 8, 8), 16, depth=10, widening=1), nn.Dropout(0.2), nn.Linear(16, 3)
    )


@given(top=st.integers(0, 8), left=st.integers(0, 8), flip=st.booleans())
def test_augmentation_equals_torchvision(top, left, flip):
    images = normal(2, 3, 6, 9)
    result = crop_and_flip(images, torch.tensor([[4, 4], [top, left]]), torch.tensor([False, flip]))
    expected = functional.crop(functional.pad(images[1], 4), top, left, 6, 9)
    assert torch.equal(result[0], images[0])
    assert torch.equal(result[1], functional.hflip(expected) if flip else expected)


@given(n=st.integers(2, 40), batch_size=st.integers(1, 40))
def test_an_epoch_holds_each_point_once(n, batch_size):
    batches = [x for _, x in Batches(torch.arange(n), batch_size, False, 0).epoch(0)]
    assert sorted(torch.cat(batches).tolist()) == list(range(n))
    assert max(map(len, batches)) <= min(batch_size, min(map(len, batches)) + 1)


@pytest.mark.parametrize("regime", ["sgd", "sgd-lin"])
@pytest.mark.parametrize("variant", ["plain", "c", "a"])
def test_a_prediction_does_not_depend_on_its_batch(variant, regime):
    member = MemberTrainer(make_model, X, Y).train(variant, regime, 0, TRAINING)
    alone = torch.cat([member.predict(point) for point in X[:4].split(1)])
    torch.testing.assert_close(member.predict(X)[:4], alone, atol=1e-4, rtol=1e-4)


def test_the_frozen_start_is_the_function_that_training_starts_from():
    trainer = MemberTrainer(lambda: wide_resnet((3, 8, 8), 3, depth=10, widening=1), X, Y)
    frozen = trainer.initial(0).model(X)
    in_training = trainer.initial(0).model.train()(X)
    assert (frozen - in_training).norm() < 0.02 * frozen.norm()


def test_the_fixed_terms_see_the_augmented_images():
    # A centred member starts at zero on any image, so its first loss is the targets' mean square.
    trainer = MemberTrainer(lambda: nn.Sequential(nn.Flatten(), nn.Linear(192, 3)), X, Y)
    member = trainer.train("c", "gd", 0, Training(augment=True, epochs=1))
    assert member.fit.loss == pytest.approx(2 / 9)


def test_training_leaves_the_fixed_terms_as_they_were():
    trainer = MemberTrainer(make_model, X, Y)
    before = trainer.initial(0).model(X) - trainer.shared.model(X)
    member = trainer.train("a", "sgd", 0, TRAINING)
    assert torch.equal(evaluate(member.terms[:-1], X, len(X)), before)


def test_statistics_that_cannot_be_frozen_are_refused():
    with pytest.raises(InputError, match="track_running_stats"):
        MemberTrainer(
            lambda: nn.Sequential(nn.BatchNorm2d(3, track_running_stats=False), make_model()), X, Y
        )


@pytest.mark.parametrize("regime", ["sgd", "sgd-lin"])
def test_an_interrupted_run_ends_with_the_same_bits(regime, tmp_path, caplog):
    class Interrupted(Checkpoint):
        def save_if_due(self, state, epochs):
            super().save_if_due(state, epochs)
            if epochs == 2:
                raise KeyboardInterrupt

    def train(checkpoint):
        return MemberTrainer(make_model, X, Y).train("a", regime, 0, TRAINING, checkpoint)

    with pytest.raises(KeyboardInterrupt):
        train(Interrupted(tmp_path / "run.npz", 0))
    with caplog.at_level("INFO", "ntkvar"):
        resumed, whole = train(Checkpoint(tmp_path / "run.npz", 0)), train(None)
    assert "after epoch 2" in caplog.text
    assert resumed.fit == whole.fit
    assert torch.equal(resumed.predict(X), whole.predict(X))


def test_alexnet_learns():
    trainer = MemberTrainer(lambda: alexnet((3, 8, 8), 3, width=4), X + Y[:, None, None, None], Y)
    training = Training(loss="cross_entropy", learning_rate=0.003, batch_size=12, epochs=40)
    member = trainer.train("c", "sgd", 0, training)
    assert (member.predict(trainer.x).argmax(1) == Y).float().mean() > 0.9


def test_the_full_size_wide_resnet_takes_steps_in_each_variant():
    x, y = normal(2, 3, 32, 32).float(), torch.tensor([0, 99])
    trainer = MemberTrainer(lambda: wide_resnet((3, 32, 32), 100), x, y)
    assert sum(p.numel() for p in trainer.shared.model.parameters()) == 36_536_884
    training = TRAINING.model_copy(update={"epochs": 2, "nesterov": True, "weight_decay": 5e-4})
    for variant in ("plain", "c", "a"):
        member = trainer.train(variant, "sgd", 0, training)
        start = trainer.shared if variant == "a" else trainer.initial(0)
        assert member.fit.steps == 2
        assert not torch.equal(member.terms[-1].model[1].weight, start.model[1].weight)
        assert set(member.predict(x).argmax(1).tolist()) <= {0, 99}
