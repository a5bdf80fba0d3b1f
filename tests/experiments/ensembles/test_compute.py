import shutil
from dataclasses import replace
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
import torch
from torch.torch_version import TorchVersion

from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError, InputError, NumericalError
from ntkvar.experiments.ensembles.compute import train_members
from ntkvar.experiments.ensembles.rows import predictions_of
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.results.notes import describe
from ntkvar.results.store import Store
from ntkvar.runtime.device import Compute, claim_one
from ntkvar.runtime.work import Work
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


def results(store, data=None, compute=COMPUTE, reuse="exact", **changes):
    keeping = {k: changes.pop(k) for k in ("keep_weights", "checkpoint_seconds") if k in changes}
    table, found = EnsembleTable.parse({**BLOCK, **changes}), {}
    for units in table.batches():
        work = Work(units, compute, Store(store, reuse), data or datasets(), **keeping)
        found |= train_members(work)
    return table, found


def train(*arguments, **keywords):
    return list(predictions_of(*results(*arguments, **keywords)))


def stored(store):
    """When each member's training ended."""
    return {path: path.stat().st_mtime_ns for path in store.glob("*/*.result.npz")}


def assert_same_bits(ours, theirs):
    np.testing.assert_equal(list(map(vars, ours)), list(map(vars, theirs)))


def test_grouping_changes_no_bit(tmp_path):
    assert_same_bits(*(train(tmp_path / str(n), members_per_job=n) for n in (1, 100)))


def stop_while_predicting(store, **changes):
    with (
        mock.patch(f"{train_members.__module__}.predict_together", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        train(store, **changes)


@pytest.mark.parametrize("keep_weights", [True, False])
def test_a_checkpoint_stays_only_while_a_rerun_needs_it(tmp_path, keep_weights):
    stepped = {"regimes": ["sgd"], "keep_weights": keep_weights, "checkpoint_seconds": 0}
    stop_while_predicting(tmp_path, **stepped)
    assert any(tmp_path.glob("*.checkpoint")) is not keep_weights
    train(tmp_path, **stepped)
    assert not any(tmp_path.glob("*.checkpoint"))


@pytest.mark.parametrize("keep_weights", [True, False])
def test_a_job_stopped_while_it_predicts_goes_on_from_the_weights(tmp_path, keep_weights):
    one_block = {"regimes": ["lin"], "members_per_job": 10, "keep_weights": keep_weights}
    stop_while_predicting(tmp_path / "stopped", **one_block)
    before = stored(tmp_path / "stopped")
    assert len(before) == 10
    assert_same_bits(*(train(tmp_path / name, **one_block) for name in ("stopped", "whole")))
    assert (stored(tmp_path / "stopped") == before) is keep_weights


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


@pytest.mark.filterwarnings("ignore:This head")
def test_a_warning_reaches_the_log_and_the_notes_even_of_stored_members(tmp_path, caplog):
    points = zip(datasets(2).items(), normal(3, 8, 5).float().numpy() + 1e4, strict=True)
    far = {key: replace(dataset, inputs=x) for (key, dataset), x in points}
    block = {
        "model": {"architecture": "tests.user_models:doubted_head"},
        "variants": ["plain"],
        "regimes": {"gd": {}, "lin": {"training": {"converged": True}}},
    }
    for _ in range(2):
        members = train(tmp_path, far, **block)
        notes = " ".join(f"{m.row}: {describe(note)}" for m in members for note in m.notes)
        for told in (notes, caplog.text):
            assert "This head is in doubt" in told
            assert "lin: Jitter or rounding decides" in told


WITHOUT_OOD = {"regimes": {r: {"data": {"ood": []}} for r in BLOCK["regimes"]}}
SMALL = {"variants": ["c"], "regimes": ["lin", "sgd"]}


@pytest.mark.parametrize("architecture", ["cnn", "mlp"])
def test_a_new_ood_set_trains_nothing_and_gives_the_bits_of_a_fresh_run(tmp_path, architecture):
    model = {"architecture": architecture, "width": 4, "depth": 3}
    assert not train(tmp_path, model=model, **WITHOUT_OOD)[0].ood
    before = stored(tmp_path)
    extended = train(tmp_path, model=model)
    assert stored(tmp_path) == before
    assert_same_bits(extended, train(tmp_path / "fresh", model=model))


def test_without_weights_only_a_new_set_trains_again(tmp_path, caplog):
    caplog.set_level("INFO", "ntkvar")
    lin = {"variants": ["c"], "keep_weights": False}
    for _ in range(2):
        train(tmp_path, regimes={"lin": {"data": {"ood": []}}}, **lin)
    assert caplog.text.count("Trained") == 2
    assert not list(tmp_path.glob("*/*weights*"))
    assert train(tmp_path, regimes=["lin"], **lin)[0].ood
    assert caplog.text.count("Trained") == 4


def test_a_new_torch_trains_again_and_says_why_unless_settings_suffice(
    tmp_path, monkeypatch, caplog
):
    caplog.set_level("INFO", "ntkvar")
    first, released = train(tmp_path, **SMALL), str(torch.__version__)
    before = stored(tmp_path)
    monkeypatch.setattr(torch, "__version__", TorchVersion("99.0"))
    table, reused = results(tmp_path, reuse="settings", **SMALL)
    assert stored(tmp_path) == before
    assert_same_bits(predictions_of(table, reused), first)
    assert {m["conditions"]["torch"] for r in reused.values() for m in r.makers} == {released}
    train(tmp_path, **SMALL)
    assert len(stored(tmp_path)) == 2 * len(before)
    assert "member 1 is computed again, as it is stored only with other torch." in caplog.text


def test_members_from_another_machine_serve_and_what_is_added_does_not_pass_for_theirs(tmp_path):
    there, here, theirs = tmp_path / "there", tmp_path / "here", replace(COMPUTE, threads=8)
    train(there, compute=theirs, variants=["c"], **WITHOUT_OOD)
    shutil.copytree(there, here, copy_function=shutil.copyfile)
    before = stored(here)

    def threads(**options):
        found = results(here, variants=["c"], **options)[1].values()
        return {maker["conditions"]["threads"] for member in found for maker in member.makers}

    assert threads(reuse="settings") == {1, 8}
    assert threads(compute=theirs) == {8}
    assert stored(here) == before


def test_a_users_model_trains_again_once_a_module_that_it_imports_is_edited(tmp_path, monkeypatch):
    zoo, store = tmp_path / "elsewhere", tmp_path / "store"
    zoo.mkdir()
    (zoo / "far_net.py").write_text(
        "import far_sizes\nfrom torch.nn import *\n"
        "def make(): return Sequential(Flatten(), Linear(16, far_sizes.N), Linear(far_sizes.N, 3))"
    )
    monkeypatch.syspath_prepend(zoo)
    counts = []
    for sizes in ("N = 2", "N = 2  # a remark", "N = 3"):
        (zoo / "far_sizes.py").write_text(sizes)
        train(store, model={"architecture": "far_net:make"}, variants=["c"], regimes=["gd"])
        counts.append(len(stored(store)))
    assert counts == [2, 2, 4]


def test_a_truncated_member_is_an_error_that_names_it(tmp_path):
    train(tmp_path, variants=["c"], regimes=["lin"])
    path = min(stored(tmp_path))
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
