import itertools
import subprocess
import sys

import numpy as np
import pytest

from ntkvar.config.data import DatasetSource, DataSettings
from ntkvar.data.prepare import prepare
from ntkvar.data.prepared import WORDING
from ntkvar.data.stand_ins import STAND_INS, stand_in
from ntkvar.data.task import make_task

GREY = ["mnist", "fashion_mnist", "emnist", "kmnist"]
COLOUR = ["cifar10", "cifar100", "svhn", "lsun", "tin", "isun"]


@pytest.fixture(scope="module")
def sets():
    return {key: stand_in(*key) for key in itertools.product(STAND_INS, ["train", "test"])}


def flat(dataset):
    return dataset.inputs.reshape(len(dataset.inputs), -1).astype(np.float32) / 255


def test_each_built_in_set_has_a_stand_in_of_its_shape_that_repeats(catalogue, sets, tmp_path):
    for name, entry in catalogue.items():
        source = DatasetSource.parse(entry)
        dataset = prepare(name, "test", source, embedded=True, data_dir=None, cache_dir=tmp_path)
        assert dataset.stand_in == dataset.origin.startswith("Stand-in: ") == (name != "mnist")
        assert dataset.inputs.dtype == np.uint8
        assert dataset.inputs.shape[1:] == source.official.shape
        assert len(dataset.inputs) >= 600
        np.testing.assert_array_equal(dataset.inputs, sets[name, "test"].inputs)


def test_mnist_is_a_sample_of_real_data_until_a_stand_in_joins_it(sets):
    alone, joined = (
        make_task(DataSettings(train="mnist", size=10, ood=ood), sets, seed=0)
        for ood in ([], ["kmnist"])
    )
    assert [note.kind for note in alone.notes] == ["sample"]
    assert "5,000" in alone.notes[0].sentence(WORDING)
    assert (alone.stand_in, joined.stand_in) == (False, True)


@pytest.mark.parametrize("name", GREY + COLOUR)
def test_the_splits_share_no_image(name, sets):
    train, test = ({image.tobytes() for image in sets[name, s].inputs} for s in ("train", "test"))
    assert not train & test


@pytest.mark.parametrize(
    ("name", "classes", "floor"),
    [("mnist", 10, 0.7), ("fashion_mnist", 10, 0.7), ("cifar10", 10, 0.6), ("cifar100", 100, 0.3)],
)
def test_the_classes_can_be_learnt_from_1000_points(name, classes, floor, sets):
    task = make_task(DataSettings(train=name, size=1000), sets, seed=0)
    assert task.stand_in == (name != "mnist")
    assert len(task.classes) == len(set(task.y_test)) == classes
    train, test = (x.reshape(len(x), -1) for x in (task.x_train, task.x_test))
    train, test = (x - x.mean(axis=1, keepdims=True) for x in (train, test))
    nearest = (test @ train.T / np.linalg.norm(train, axis=1)).argmax(axis=1)
    assert (task.y_train[nearest] == task.y_test).mean() > floor


@pytest.mark.parametrize(
    ("trained_on", "others"),
    [("mnist", GREY), ("fashion_mnist", GREY), ("cifar10", COLOUR), ("cifar100", COLOUR)],
)
def test_the_other_sets_lie_further_from_the_training_images(trained_on, others, sets):
    train = flat(sets[trained_on, "train"])[::4]

    def distance(name):
        points = flat(sets[name, "test"])[::5]
        squared = (points**2).sum(axis=1)[:, None] - 2 * points @ train.T + (train**2).sum(axis=1)
        return np.median(squared.min(axis=1))

    assert min(others, key=distance) == trained_on


def test_preparing_a_stand_in_imports_nothing_slow():
    script = (
        "import sys; import ntkvar.data.task; from ntkvar.data.prepare import stand_in;"
        "stand_in('svhn', 'test');"
        "print({'torch', 'sklearn', 'scipy', 'pandas', 'requests'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
