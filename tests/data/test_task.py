from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.config.data import DataSettings
from ntkvar.data.prepared import Dataset
from ntkvar.data.task import make_task
from ntkvar.errors import DataError, InputError
from ntkvar.notes import Note
from ntkvar.storage import save_arrays
from tests.data.words import sentences


def numbered(name, count, shape=(3, 4, 4)):
    """Images sorted by class, whose first pixel is their index."""
    images = np.random.default_rng(count).integers(0, 256, (count, *shape), np.uint8)
    images[:, 0, 0, 0] = np.arange(count)
    return Dataset(name, images, np.arange(count) * 4 // count, list("abcd"))


SETS = {
    ("main", "train"): numbered("main", 200),
    ("main", "test"): numbered("main", 100),
    ("other", "test"): numbered("other", 80),
    ("emnist", "test"): numbered("emnist", 120),
}


def task(seed=0, sets=None, **settings):
    return make_task(DataSettings(train="main", **settings), SETS | (sets or {}), seed)


def indices(inputs):
    return (inputs[:, 0, 0, 0] * 255).round().astype(int)


def test_by_default_every_point_is_used_with_its_label_and_divided_by_255():
    made = task(ood=["other"])
    for split, x, y in (("train", made.x_train, made.y_train), ("test", made.x_test, made.y_test)):
        dataset = SETS["main", split]
        assert (x.dtype, y.dtype) == (np.float32, np.int64)
        assert sorted(indices(x)) == list(range(len(dataset.inputs)))
        np.testing.assert_allclose(x, dataset.inputs[indices(x)] / 255, rtol=1e-6)
        np.testing.assert_array_equal(y, dataset.targets[indices(x)])
    assert (len(made.ood["other"]), sentences(made), made.stand_in) == (80, [], False)


@given(st.integers(1, 25), st.integers(0, 25), st.sampled_from([None, ["b", "a"]]), st.integers())
def test_a_smaller_draw_is_the_start_of_a_larger(size, more, classes, seed):
    small = task(seed, size=size, eval_size=size, classes=classes, ood=["other"])
    large = task(seed, size=size + more, classes=classes, ood=["emnist", "other"])
    np.testing.assert_array_equal(small.x_train, large.x_train[:size])
    np.testing.assert_array_equal(small.x_test, large.x_test[:size])
    np.testing.assert_array_equal(small.ood["other"], large.ood["other"][:size])


def test_a_draw_depends_on_the_seed_and_spans_a_set_that_is_sorted_by_class():
    first, second = (task(s, eval_size=30, ood=["emnist"]).ood["emnist"] for s in (0, 1))
    assert set(indices(first) // 30) == {0, 1, 2, 3}
    assert set(indices(first)) != set(indices(second))


def test_kept_classes_are_numbered_in_the_order_given():
    made = task(classes=["d", "a"], ood=["other"])
    assert made.classes == ["d", "a"]
    assert (len(made.x_train), len(made.x_test), len(made.ood["other"])) == (100, 50, 80)
    np.testing.assert_array_equal(made.y_train, indices(made.x_train) < 50)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 201}, "train split of 'main' has 200 points, and `size` asks for 201"),
        ({"size": 101, "classes": ["a", "b"]}, "100 points in the classes a, b, and `size`"),
        ({"eval_size": 81, "ood": ["other"]}, "'other' has 80 points, and `eval_size` asks for 81"),
        ({"classes": ["a", "z"]}, "lacks: 'z'"),
        ({"classes": ["a", "a"]}, "lists 'a' more than once"),
        ({"ood": ["main"]}, "cannot be out of distribution"),
    ],
)
def test_impossible_settings_are_explained(settings, message):
    with pytest.raises(InputError, match=message):
        make_task(DataSettings.parse({"train": "main", **settings}), SETS, 0)


def test_every_set_is_standardised_by_the_training_points_channels():
    plain, scaled = (task(size=50, ood=["other"], standardise=flag) for flag in (False, True))
    mean = plain.x_train.mean(axis=(0, 2, 3), keepdims=True)
    std = plain.x_train.std(axis=(0, 2, 3), keepdims=True)
    for pick in (lambda t: t.x_train, lambda t: t.x_test, lambda t: t.ood["other"]):
        np.testing.assert_allclose(pick(scaled), (pick(plain) - mean) / std, atol=1e-5)


def test_per_image_removes_each_images_brightness_and_contrast():
    images = SETS["other", "test"].inputs / np.float32(255)
    images[0] = 0.5
    faint = Dataset("other", 0.1 * images + 0.4)
    made, made_faint = (
        task(sets={("other", "test"): other}, ood=["other"], standardise="per_image")
        for other in (Dataset("other", images), faint)
    )
    np.testing.assert_allclose(made_faint.ood["other"], made.ood["other"], atol=1e-4)
    np.testing.assert_allclose(made.x_train.mean(axis=(1, 2, 3)), 0, atol=1e-6)
    np.testing.assert_allclose(made.x_test.std(axis=(1, 2, 3)), 1, rtol=1e-5)
    assert sum(not image.any() for image in made.ood["other"]) == 1
    assert made.scaling == "per_image"


def test_a_constant_feature_is_only_centred():
    table = Dataset("main", np.full((7, 2), 0.1, np.float32), np.ones((7, 1), np.float32))
    sets = {("main", "train"): table, ("main", "test"): replace(table, inputs=table.inputs + 1)}
    made = task(sets=sets, standardise=True)
    np.testing.assert_allclose(made.x_train, 0, atol=1e-7)
    np.testing.assert_allclose(made.x_test, 1, atol=1e-6)
    assert (table.inputs == np.float32(0.1)).all()
    with pytest.raises(InputError, match="no images, so `per_image`"):
        task(sets=sets, standardise="per_image")


def test_the_orientation_of_emnist_is_a_recorded_setting():
    stored = task(ood=["emnist", "other"])
    upright = task(ood=["emnist", "other"], emnist_orientation="upright")
    np.testing.assert_array_equal(upright.ood["emnist"], stored.ood["emnist"].swapaxes(2, 3))
    np.testing.assert_array_equal(upright.ood["other"], stored.ood["other"])
    assert sentences(stored) == ["emnist: Left transposed, as its files hold it."]
    assert sentences(upright) == ["emnist: Turned upright."]


def test_a_skipped_set_is_left_out_unless_it_is_trained_on():
    assert list(task(ood=["skipped", "other"]).ood) == ["other"]
    with pytest.raises(InputError, match="'skipped' is trained on"):
        make_task(DataSettings(train="skipped"), SETS, 0)


def test_an_ood_set_takes_the_training_sets_channels_and_size():
    grey = Dataset("grey", np.full((5, 1, 9, 6), 51, np.uint8))
    made = task(sets={("grey", "test"): grey}, ood=["grey"])
    np.testing.assert_allclose(made.ood["grey"], np.full((5, 3, 4, 4), 0.2), rtol=1e-6)
    assert sentences(made) == ["grey: Converted from 1×9×6 to 3×4×4."]

    red = np.zeros((5, 3, 8, 8), np.float32)
    red[:, 0] = 1
    sets = {
        ("main", split): numbered("main", n, (1, 4, 4)) for split, n in (("train", 8), ("test", 4))
    }
    made = task(sets=sets | {("red", "test"): Dataset("red", red)}, ood=["red"])
    np.testing.assert_allclose(made.ood["red"], np.full((5, 1, 4, 4), 0.299), rtol=1e-6)


def test_points_that_are_no_images_must_have_the_training_shape():
    table = Dataset("table", np.zeros((5, 48), np.float32))
    with pytest.raises(DataError, match=r"'table' have the shape 48, .* 3×4×4"):
        task(sets={("table", "test"): table}, ood=["table"])


def test_a_task_says_when_its_data_are_partial_or_stand_in():
    part = replace(SETS["main", "train"], notes=[Note.of("unverified", file="a.npz")])
    other = replace(SETS["other", "test"], stand_in=True, origin="Stand-in: noise.")
    made = task(sets={("main", "train"): part, ("other", "test"): other}, ood=["other"])
    assert made.stand_in
    assert sentences(made) == [
        "main: Read from a.npz, which no official checksum covers.",
        "other: Stand-in: noise.",
    ]


@pytest.mark.parametrize("targets", [None, SETS["main", "test"].targets])
def test_a_dataset_survives_saving(targets, tmp_path):
    dataset = replace(
        SETS["main", "test"],
        name="50% <b>_é",
        targets=targets,
        notes=[Note.of("converted", before=(1, 2), after=(3, 4))],
    )
    dataset.save(tmp_path / "set.npz")
    np.testing.assert_equal(asdict(Dataset.load(tmp_path / "set.npz")), asdict(dataset))


def test_another_stored_file_is_not_taken_for_a_dataset(tmp_path):
    save_arrays(tmp_path / "set.npz", {"predictions": np.zeros(3)})
    with pytest.raises(DataError, match="not a data set"):
        Dataset.load(tmp_path / "set.npz")
