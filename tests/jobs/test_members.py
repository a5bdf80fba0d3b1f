from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from ntkvar.config.ensembles import EnsembleTable
from ntkvar.data.predictions import load_predictions, save_predictions
from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError, InputError, NumericalError
from ntkvar.jobs.compute import Compute, claim_one
from ntkvar.jobs.members import train_members
from tests.twins import normal

COMPUTE = Compute(seed=0, device=torch.device("cpu"), threads=1, memory_mb=64)
BLOCK = {
    "model": {"architecture": "cnn", "width": 4},
    "data": {"train": "mine", "ood": ["other"]},
    "training": {"epochs": 3, "batch_size": 4},
    "variants": ["plain", "c", "a", "i", "d"],
    "regimes": ["lin", "sgd", "sgd-lin"],
    "members": 2,
}


def datasets(n_classes=3, seed=0):
    images = np.random.default_rng(seed).integers(256, size=(3, 8, 1, 4, 4), dtype=np.uint8)
    labels, classes = np.arange(8) % n_classes, list("abc")[:n_classes]
    keys = ("mine", "train"), ("mine", "test"), ("other", "test")
    return {k: Dataset(k[0], x, labels, classes) for k, x in zip(keys, images, strict=True)}


def train(store, data=None, compute=COMPUTE, **changes):
    jobs = EnsembleTable.parse({**BLOCK, **changes}).jobs()
    return [m for job in jobs for m in train_members(job, data or datasets(), compute, store, 60)]


def stored(store):
    return {path.name: path.stat().st_mtime_ns for path in store.iterdir()}


def test_grouping_changes_no_bit(tmp_path):
    for name, members_per_job in (("alone", 1), ("together", 100)):
        members = train(tmp_path / name, members_per_job=members_per_job)
        save_predictions(tmp_path / f"{name}.npz", members)
    assert (tmp_path / "alone.npz").read_bytes() == (tmp_path / "together.npz").read_bytes()
    np.testing.assert_equal(vars(load_predictions(tmp_path / "alone.npz")[-1]), vars(members[-1]))


@pytest.mark.parametrize(
    ("changes", "new"),
    [
        ({"title": "Other", "members_per_job": 1}, 0),
        ({"members": 3}, 2),
        ({"repeats": 2}, 4),
        ({"regimes": {"lin": {}, "sgd": {"training": {"momentum": 0.5}}}}, 2),
        ({"data": datasets(seed=1)}, 4),
        ({"compute": replace(COMPUTE, seed=1)}, 4),
    ],
    ids=["cosmetic", "members", "repeats", "one regime", "data", "seed"],
)
def test_only_new_members_are_trained(tmp_path, changes, new):
    small = {"variants": ["c"], "regimes": ["lin", "sgd"]}
    train(tmp_path, **small)
    before = stored(tmp_path)
    train(tmp_path, **{**small, **changes})
    assert before.items() <= stored(tmp_path).items()
    assert len(stored(tmp_path)) == len(before) + new


def test_optimiser_and_schedule_reach_the_members(tmp_path):
    def outputs(**training):
        settings = {"epochs": 4, "learning_rate": 0.01, **training}
        members = train(tmp_path, variants=["c"], regimes=["lin", "gd"], training=settings)
        return np.array([member.test for member in members])

    results = [outputs(), outputs(optimizer="adam"), outputs(optimizer="adam", schedule="cosine")]
    assert all((a != b).any(axis=(1, 2)).all() for a, b in pairwise(results))


def test_a_warning_reaches_the_log_and_the_notes_even_of_stored_members(tmp_path, caplog):
    far = {k: replace(d, inputs=normal(8, 5).float().numpy() + 1e4) for k, d in datasets(2).items()}
    block = {
        "model": {"architecture": "tests.user_models:restless_head"},
        "variants": ["plain"],
        "regimes": {"gd": {}, "lin": {"training": {"converged": True}}},
    }
    for _ in range(2):
        notes = " ".join(note for member in train(tmp_path, far, **block) for note in member.notes)
        for told in (notes, caplog.text):
            assert "comes in training mode" in told
            assert "lin: Jitter or rounding decides" in told


def test_a_truncated_member_is_an_error_that_names_it(tmp_path):
    train(tmp_path, variants=["c"], regimes=["lin"])
    path = next(tmp_path.iterdir())
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match=f"{path.name} is truncated"):
        train(tmp_path, variants=["c"], regimes=["lin"])


@pytest.mark.parametrize(("loss", "outputs"), [("mse", 1), ("cross_entropy", 2)])
def test_two_classes(tmp_path, loss, outputs):
    members = train(tmp_path, datasets(2), variants=["c"], training={"loss": loss, "epochs": 1})
    assert {member.test.shape for member in members} == {(8, outputs)}


def test_a_divergence_names_the_member_and_stores_nothing(tmp_path):
    with pytest.raises(
        NumericalError, match="lin-c, ensemble 0, members 0 to 1: The loss diverges"
    ):
        train(tmp_path, variants=["c"], training={"learning_rate": 1e3})
    assert not stored(tmp_path)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"architecture": "nowhere:make"}, "Cannot import the model 'nowhere:make'"),
        ({"architecture": "torch.nn:Linear"}, "in_features"),
        (
            {"architecture": "torch.nn:Linear", "arguments": {"in_features": 4, "out_features": 1}},
            "4 outputs, and the data need 3",
        ),
    ],
)
def test_a_users_model_that_does_not_fit_is_named(tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, model=model)


def test_each_claim_gets_a_gpu_of_its_own(tmp_path, monkeypatch):
    def give_up(seconds):
        raise TimeoutError

    monkeypatch.setattr("time.sleep", give_up)
    gpus = ["one", "other"]
    with claim_one(gpus, tmp_path) as first, claim_one(gpus, tmp_path) as second:
        assert (first, second) == (0, 1)
        with pytest.raises(TimeoutError), claim_one(gpus, tmp_path):
            pass
    with claim_one(gpus, tmp_path) as again:
        assert again == 0
