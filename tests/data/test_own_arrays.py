from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntkvar.config.data import DatasetSource
from ntkvar.data import files as file_limits
from ntkvar.data.labels import read_targets
from ntkvar.data.prepare import local_files
from ntkvar.errors import DataError, InputError, TooLargeError
from tests.data.words import sentences

IMAGES = np.random.default_rng(0).integers(0, 256, (60, 3, 6, 5), np.uint8)
LABELS = np.arange(60) % 12
LAST = IMAGES.transpose(0, 2, 3, 1)
TABLE = np.random.default_rng(1).normal(size=(60, 4))


def spoilt(array, value):
    changed = array.astype(float)
    changed[7] = value
    return changed


@pytest.mark.parametrize(
    "images",
    [
        IMAGES,
        LAST,
        np.asfortranarray(LAST),
        LAST / 255,
        IMAGES.astype(np.float32) / 255,
        IMAGES.astype(">f4"),
        IMAGES.astype(np.int64),
        IMAGES.astype(np.uint16) * 257,
        np.concatenate([LAST, np.full((60, 6, 5, 1), 255, np.uint8)], axis=3),
    ],
)
def test_images_read_alike_however_they_are_stored(images, own):
    np.savez("a.npz", images=images)
    dataset = own(test="a.npz")
    np.testing.assert_array_equal(dataset.inputs, IMAGES, strict=True)
    assert (dataset.targets, dataset.notes) == (None, [])


@pytest.mark.parametrize("images", [IMAGES[:, 0], IMAGES[:, :1], LAST[..., :1]])
def test_grey_images_get_one_channel(images, own):
    np.save("a.npy", images)
    np.testing.assert_array_equal(own(test="a.npy").inputs, IMAGES[:, :1], strict=True)


def test_pixels_that_are_no_bytes_keep_their_precision_and_the_scale_is_recorded(own):
    unit = np.random.default_rng(2).random((5, 1, 6, 5), np.float32)
    for stored, expected, note in [
        (unit, unit, ""),
        (unit * 255, unit, "divided by 255"),
        (unit * 4 - 2, unit * 4 - 2, "used as they are"),
    ]:
        np.save("a.npy", stored)
        dataset = own(test="a.npy")
        np.testing.assert_allclose(dataset.inputs, expected, rtol=1e-6, strict=True)
        assert note in "".join(sentences(dataset)) if note else not sentences(dataset)


def test_layout_settles_an_unclear_shape(own):
    np.save("a.npy", IMAGES[..., :3])
    with pytest.raises(DataError, match=r"a\.npy .* Set `layout`"):
        own(test="a.npy")
    assert own(test="a.npy", layout="channels_first").inputs.shape == (60, 3, 6, 3)
    assert own(test="a.npy", layout="channels_last").inputs.shape == (60, 3, 3, 6)
    np.testing.assert_array_equal(own(test="a.npy", layout="raw").inputs, 1.0 * IMAGES[..., :3])


def test_arrays_are_resized_on_request(own):
    np.save("a.npy", np.full((2, 6, 5), 9, np.uint8))
    inputs = own(test="a.npy", image_size="8", channels="3").inputs
    np.testing.assert_array_equal(inputs, np.full((2, 3, 8, 8), 9, np.uint8), strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        LABELS,
        LABELS + 1,
        LABELS - 5,
        LABELS.astype(np.float32),
        LABELS[:, None],
        np.eye(12)[LABELS],
        LABELS.astype(str),
        LABELS.astype("S"),
        np.array([f"class {label}" + " " * (i % 5) for i, label in enumerate(LABELS)]),
    ],
)
def test_labels_read_alike_however_they_are_stored(labels, own):
    np.savez("a.npz", images=IMAGES, labels=labels)
    dataset = own(test="a.npz")
    np.testing.assert_array_equal(dataset.targets, LABELS, strict=True)
    assert len(dataset.classes) == 12


@given(st.lists(st.integers(-(2**62), 2**62), min_size=1), st.sampled_from([np.int64, str]))
def test_numbered_classes_keep_their_names_and_order(numbers, dtype):
    labels, classes = read_targets(np.array(numbers).astype(dtype), "classification", "labels")
    assert [int(classes[label]) for label in labels] == numbers
    assert [int(name) for name in classes] == sorted(set(numbers))


@pytest.mark.parametrize(
    "keys",
    [("x", "y"), ("X", "Y"), ("arr_0", "arr_1"), ("data", "target"), ("test_images", "y_test")],
)
def test_the_usual_names_of_arrays_are_known(keys, own):
    np.savez_compressed("a.npz", x_train=TABLE, **dict(zip(keys, (IMAGES, LABELS), strict=True)))
    dataset = own(test="a.npz")
    np.testing.assert_array_equal(dataset.inputs, IMAGES)
    np.testing.assert_array_equal(dataset.targets, LABELS)


@pytest.mark.parametrize(
    ("inputs", "labels"),
    [
        ("a.npy", "a_labels.npy"),
        ("X_test.npy", "y_test.npy"),
        ("images.npy", "labels.npy"),
        ("data-x.npy", "data-y.npy"),
    ],
)
def test_labels_are_found_beside_a_npy_file(inputs, labels, own):
    np.save(inputs, IMAGES)
    np.save(labels, LABELS)
    np.testing.assert_array_equal(own(test=inputs).targets, LABELS)
    source = DatasetSource.parse({"test": inputs})
    assert local_files("a", "test", source, None) == [Path(inputs), Path(labels)]


def test_regression_keeps_features_and_values_paired(own_task):
    np.save("a.npy", TABLE)
    np.save("b.npy", 2 * TABLE[:, 0])
    task = own_task(train={"inputs": "a.npy", "targets": "b.npy"})
    assert (task.classes, task.x_train.shape, task.x_test.shape) == ([], (48, 4), (12, 4))
    np.testing.assert_array_equal(task.y_train, 2 * task.x_train[:, :1], strict=True)


def test_many_whole_numbers_need_the_task_to_be_stated(own):
    np.savez("a.npz", x=TABLE, y=np.arange(60))
    with pytest.raises(DataError, match="60 different whole numbers"):
        own(test="a.npz")
    assert own(test="a.npz", task="regression").targets.shape == (60, 1)
    assert len(own(test="a.npz", task="classification").classes) == 60


def test_a_share_of_each_class_is_held_out_when_there_is_no_test_split(own):
    np.savez("a.npz", x=np.arange(60), y=LABELS)
    train, test = (own(split, train="a.npz", holdout=0.4) for split in ("train", "test"))
    assert sorted([*train.inputs[:, 0], *test.inputs[:, 0]]) == list(range(60))
    np.testing.assert_array_equal(test.targets, test.inputs[:, 0] % 12)
    assert np.bincount(test.targets).tolist() == [2] * 12
    assert sentences(test) == [
        "24 of 60 points are held out as the test split (holdout 0.4, seed 0)."
    ]
    assert not np.array_equal(own(train="a.npz", holdout=0.4, holdout_seed=1).inputs, test.inputs)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": spoilt(IMAGES, np.nan)}, "NaN .* first at index 7"),
        ({"x": spoilt(TABLE, 1e300)}, "infinite .* first at index 7"),
        ({"x": TABLE, "y": spoilt(LABELS, np.nan)}, "'y' .* first at index 7"),
        ({"x": TABLE, "y": np.where(LABELS == 3, "", "a")}, "no label at index 3"),
        ({"x": TABLE, "y": LABELS[:-1]}, "60 points, .* 59 targets"),
        ({"x": TABLE, "y": np.stack([LABELS, LABELS], axis=1)}, "2 columns that are not one-hot"),
        ({"x": TABLE, "y": LABELS.astype(object)}, "'y' .* Python objects"),
        ({"x": TABLE.astype(str)}, "should hold real numbers"),
        ({"x": TABLE[:0]}, "no points"),
        ({"foo": TABLE, "bar": LABELS}, r"the arrays \[foo, bar\]"),
    ],
)
def test_bad_arrays_are_explained(arrays, message, own):
    np.savez("a.npz", **arrays)
    with pytest.raises(DataError, match=message) as error:
        own(test="a.npz")
    assert "a.npz" in str(error.value)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"train": "absent.npz"}, r"mes données/absent\.npz, does not exist"),
        ({"train": "a.xlsx"}, r"a\.xlsx is not a \.csv, \.npz"),
        ({"train": "labelled.npz", "target": "y"}, "not a CSV file, so drop `target`"),
        ({"train": "labelled.npz", "test": "labelled.npz"}, "the same as its train split"),
        ({"test": "labelled.npz"}, "needs a `train` path"),
        ({"train": "bare.npy"}, "train split has no labels"),
        ({"train": "labelled.npz", "test": "values.npz"}, "class labels in its train split"),
        ({"train": "values.npz", "task": "classification"}, "no class labels"),
        ({"train": "labelled.npz", "holdout": 0.01}, "test split .* has 0 points"),
        ({"train": "labelled.npz", "image_size": 8}, "not read as images"),
        ({"train": "labelled.npz", "channels": 2}, "channels: should be 1 or 3"),
        ({"train": 2020}, "2020, does not exist"),
        ({"trian": "labelled.npz"}, "did you mean 'train'"),
        ({"title": "Mine"}, "give the path of your data"),
    ],
)
def test_bad_entries_are_explained(entry, message, own_task):
    Path("a.xlsx").write_text("1,2\n")
    np.save("bare.npy", TABLE)
    np.savez("labelled.npz", x=TABLE, y=LABELS)
    np.savez("values.npz", x=TABLE, y=TABLE[:, 0])
    with pytest.raises(InputError, match=message):
        own_task(**entry)


def test_own_data_cannot_pass_for_a_published_set(catalogue):
    with pytest.raises(InputError, match="train is for your own data"):
        DatasetSource.parse(catalogue["mnist"] | {"train": "a.npz"})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_npz_is_named_or_unharmed(save, own):
    save("a.npz", x=TABLE[:3])
    content = Path("a.npz").read_bytes()
    for place in range(len(content)):
        flipped = content[:place] + bytes([content[place] ^ 0x29]) + content[place + 1 :]
        Path(f"a{place}.npz").write_bytes(flipped)
        try:
            outcome = own(test=f"a{place}.npz").inputs.tolist()
        except InputError as error:
            outcome = f"a{place}.npz" in str(error)
        assert outcome in (True, TABLE[:3].astype(np.float32).tolist())


@pytest.mark.parametrize("length", [0, 20, 200])
@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_a_truncated_file_is_named(name, save, length, own):
    save(name, TABLE)
    Path(name).write_bytes(Path(name).read_bytes()[:length])
    with pytest.raises(DataError, match=name):
        own(test=name)


@pytest.mark.parametrize(("count", "entry"), [(60, {}), (1, {"image_size": 100})])
def test_arrays_past_the_limit_are_refused(count, entry, own, monkeypatch):
    monkeypatch.setattr(file_limits, "MAX_OWN_BYTES", 1000)
    np.savez_compressed("a.npz", x=IMAGES[:count])
    with pytest.raises(TooLargeError, match=r"a\.npz"):
        own(test="a.npz", **entry)


def dim(peak, dtype=np.float32):
    return (np.linspace(0, peak, 60 * 30).reshape(60, 6, 5)).astype(dtype)


@pytest.mark.parametrize(
    ("train", "test", "white"),
    [
        (dim(33), dim(31), 255),
        (dim(31), dim(33), 1),
        (dim(1), dim(1.02), 1),
        (dim(255), dim(255) - 3, 255),
        (dim(255), dim(260), 255),
        (dim(255, np.uint8), dim(31), 255),
        (dim(8200, np.uint16), dim(257, np.uint16), 65535),
    ],
)
def test_the_training_images_decide_the_scale_of_all_sets(train, test, white, own_task):
    np.savez("a.npz", x_train=train, y_train=LABELS, x_test=test, y_test=LABELS)
    task = own_task(train="a.npz", test="a.npz")
    peaks = [task.x_train.max(), task.x_test.max()]
    np.testing.assert_allclose(peaks, [train.max() / white, test.max() / white], rtol=1e-6)
    (note,) = (note for note in sentences(task) if f"up to {test.max():g} " in note)
    assert ("as they are" if white == 1 else f"divided by {white}") in note


def test_sets_that_are_plainly_on_different_scales_keep_them(own_task):
    np.savez("a.npz", x_train=dim(1), y_train=LABELS, x_test=dim(255)[::-1], y_test=LABELS)
    task = own_task(train="a.npz", test="a.npz")
    assert task.x_train.max() == task.x_test.max() == 1


def test_a_stated_white_level_decides(own_task):
    np.savez("a.npz", x_train=dim(4095, "u2"), y_train=LABELS, x_test=dim(0.5), y_test=LABELS)
    task = own_task(train="a.npz", test="a.npz", white_level=4095)
    np.testing.assert_allclose([task.x_train.max(), task.x_test.max()], [1, 0.5 / 4095])
    assert task.notes == []


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_columns_that_float32_cannot_hold_are_refused(dtype, own_task):
    seconds = np.arange(60, dtype=dtype)
    x = np.stack([seconds, seconds * 0 + 123_456_789, seconds + 1_700_000_000], axis=1)
    for arrays, message in [
        ({"x": x[:, :2], "y": x[:, 2]}, "column 0 of 'y' in a.npz by up to 59"),
        ({"x": x, "y": x[:, 0]}, "column 2 of 'x' in a.npz by up to 59"),
    ]:
        np.savez("a.npz", **arrays)
        with pytest.raises(DataError, match=f"{message}.*Subtract its mean"):
            own_task(train="a.npz", task="regression")
    nearly_constant = np.where(seconds % 2, 0.3, 0.1 + 0.2)
    np.savez("a.npz", x=np.c_[x[:, :2] / 7, nearly_constant], y=x[:, 0] / 7)
    assert own_task(train="a.npz").x_train.shape == (48, 3)


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (dim(4095, np.uint16), dim(4000, np.uint16), "reach 4095, which is on no usual scale"),
        (dim(1000), dim(900), "reach 1000, which is on no usual scale"),
        (dim(1), dim(1000), "run from 0 to 1000, and the training images' from 0 to 1"),
        (dim(4) - 2, dim(255, np.uint8), "run from 0 to 1, and the training images' from -2 to 2"),
    ],
)
def test_pixels_on_an_unknown_scale_need_a_white_level(train, test, message, own_task):
    np.savez("a.npz", x_train=train, y_train=LABELS, x_test=test, y_test=LABELS)
    with pytest.raises(DataError, match=f"{message}.*`white_level`"):
        own_task(train="a.npz", test="a.npz")
    assert own_task(train="a.npz", test="a.npz", white_level=1).x_train.max() == train.max()


def test_test_points_in_other_units_get_a_note_and_one_line_in_the_log(own_task, caplog):
    x = np.linspace(1, 2, 120).reshape(60, 2)
    np.savez("a.npz", x_train=x, y_train=LABELS, x_test=x * [2, 1000], y_test=LABELS)
    for _ in range(2):
        (note,) = sentences(own_task(train="a.npz", test="a.npz"))
    assert "feature 1 runs from 1008 to 2000 here, far outside" in note
    assert caplog.messages == [note]
