from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ntkvar.config.data import DatasetSource, DataSettings
from ntkvar.data.prepare import local_files
from ntkvar.data.prepared import Dataset
from ntkvar.data.task import make_task
from ntkvar.errors import InputError
from tests.data.words import sentences

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": range(60),
        "time": 1_700_000_000 + RNG.permutation(60),
        "material": ["wood", "steel", "glass"] * 20,
        "treated": RNG.random(60) < 0.5,
        "grade": ["high", "low"] * 30,
        "price": RNG.normal(500, 100, 60).round(2),
    }
)
PRICES = {"train": "train.csv", "target": "price"}


@pytest.fixture
def task(own):
    TABLE.to_csv("train.csv", index=False)

    def make(entry, other=None, **settings):
        def stored(split, entry):
            own(split, **entry).save("prepared.npz")
            return Dataset.load("prepared.npz")

        datasets = {("a", split): stored(split, entry) for split in ("train", "test")}
        datasets |= {("b", "test"): stored("test", other)} if other else {}
        return make_task(DataSettings(train="a", ood=["b"], **settings), datasets, seed=0)

    return make


def unscaled(task, x):
    shift, divisor = np.transpose(task.scaling)
    return x * divisor + shift


def test_a_raw_table_becomes_standardised_numbers_and_indicators(task):
    made = task(PRICES)
    rows = TABLE.set_index(TABLE["price"].astype(np.float32))
    for x, y in ((made.x_train, made.y_train), (made.x_test, made.y_test)):
        expected = pd.get_dummies(rows.loc[y[:, 0]], prefix_sep="=")[made.columns]
        np.testing.assert_allclose(unscaled(made, x), expected.astype(float), atol=1e-3, rtol=0)
    assert (made.x_train.shape, made.x_train.dtype, made.classes) == ((48, 6), np.float32, [])
    np.testing.assert_allclose(made.x_train[:, 0].std(), 1, rtol=1e-6)
    assert set(made.x_train[:, 1:].flat) == {0, 1}
    assert "a: The column 'id' is left out, as it holds free text or IDs." in sentences(made)
    np.testing.assert_allclose(task(PRICES, standardise=True).x_train.std(axis=0), 1, rtol=1e-5)


def test_a_raw_layout_keeps_the_numbers(task):
    made = task({**PRICES, "target": "grade", "ignore": "time", "layout": "raw"})
    assert made.scaling is None
    assert set(made.x_train[:, 0]) < set(TABLE["price"].astype(np.float32))


@pytest.mark.parametrize(
    ("labels", "entry", "classes"),
    [
        (["b", "a"], {}, ["a", "b"]),
        ([True, False], {}, ["False", "True"]),
        ([10, 2], {}, ["2", "10"]),
        (["3+", "1"], {"task": "classification"}, ["1", "3+"]),
    ],
)
def test_labels_become_classes(labels, entry, classes, task):
    TABLE.assign(label=labels * 30).to_csv("labelled.csv", index=False)
    made = task({"train": "labelled.csv", "target": "Label", **entry})
    assert made.classes == classes
    is_low = made.x_train[:, made.columns.index("grade=low")]
    np.testing.assert_array_equal(made.y_train, 1 - is_low)


def test_other_files_are_matched_by_name_and_encoded_as_the_training_file_is(task):
    part = TABLE[TABLE["material"] == "wood"].assign(price=7).iloc[:, ::-1]
    part.rename(columns=str.upper).to_csv("test.csv", sep=";", decimal=",", encoding="utf-16")
    part.drop(columns=["price", "id"]).assign(extra="?").to_csv("far.tsv", sep="\t", index=False)
    entry = PRICES | {"test": "test.csv"}
    made = task(entry, {"test": "far.tsv"})
    expected = pd.get_dummies(TABLE, prefix_sep="=").loc[part.index, made.columns].astype(float)
    for x in (made.x_test, made.ood["b"]):
        assert sorted(unscaled(made, x).round().tolist()) == sorted(expected.to_numpy().tolist())
    assert made.y_test.tolist() == [[7]] * 20
    files = local_files("a", "test", DatasetSource.parse(entry), None)
    assert files == [Path("test.csv"), Path("train.csv")]


def test_a_class_in_two_spellings_is_refused_unless_it_is_stated(task):
    TABLE.assign(grade=["High", *TABLE["grade"][1:]]).to_csv("train.csv", index=False)
    entry = {"train": "train.csv", "target": "grade"}
    with pytest.raises(InputError, match="row 2, column 'grade': 'High' may be the same as 'high'"):
        task(entry)
    assert task(entry | {"categorical": "grade"}).classes == ["High", "high", "low"]


def test_several_columns_may_be_predicted(task):
    made = task({"train": "train.csv", "target": ["price", "id"]})
    np.testing.assert_allclose(made.y_test[:, 0], TABLE["price"][made.y_test[:, 1]], rtol=1e-6)


@pytest.mark.parametrize(
    ("entry", "other", "message"),
    [
        ({"target": []}, None, "name the column to predict as its `target`"),
        ({"target": "prize"}, None, "did you mean 'price'"),
        ({"target": "id"}, None, "60 different whole numbers.*`task: regression`"),
        ({"target": "time", "task": "regression"}, None, "Subtract its mean"),
        ({"target": "grade", "task": "regression"}, None, "row 2, column 'grade'.*`ignore`"),
        ({"train": "odd.csv", "target": "grade"}, None, "row 4, column 'grade': the label is miss"),
        ({"test": "odd.csv"}, None, "odd.csv, row 2, column 'material'.*'iron'"),
        ({}, {"test": "odd.csv"}, "odd.csv, row 2, column 'material'.*'iron'"),
        ({}, {"test": "narrow.csv"}, "narrow.csv, row 1: the header has no column 'time'"),
        ({}, {"train": "narrow.csv", "target": "price"}, "other columns or categories"),
        ({}, {"test": "array.npy"}, "Save both in one format"),
        ({"test": "array.npy"}, None, "not a CSV file"),
        ({"image_size": 8}, None, "drop `targets`, `image_size`"),
        ({"encoding": "rot13"}, None, "no encoding is named"),
    ],
)
def test_a_fault_is_named(entry, other, message, task):
    odd = TABLE.replace("wood", "iron")
    odd.loc[2, "grade"] = "" if entry.get("train") else "low"
    odd.to_csv("odd.csv", index=False)
    TABLE.drop(columns="time").to_csv("narrow.csv", index=False)
    np.save("array.npy", np.zeros((5, 6)))
    with pytest.raises(InputError, match=message):
        task(PRICES | entry, other)
