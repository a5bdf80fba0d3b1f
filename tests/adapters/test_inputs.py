from itertools import count

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils import data

from ntkvar import Ensemble, decompose_variance, empirical_ntk
from ntkvar.adapters.calling import outputs
from ntkvar.adapters.conversion import as_inputs, read_examples, stream
from ntkvar.adapters.inputs import with_columns
from ntkvar.errors import InputError
from tests import user_models
from tests.twins import normal

X, LABELS = normal(7, 5).float(), torch.arange(7) % 2
PAIRS = data.TensorDataset(X, LABELS)
TEXT = user_models.sentences(7, 4)


class Items(data.Dataset):
    def __init__(self, items):
        self.items = list(items)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


class Endless(data.IterableDataset):
    def __iter__(self):
        return zip(X, LABELS, strict=True)


class Sampled(data.Sampler):
    """A user's own sampler, of rows or of batches."""

    def __init__(self, draw):
        self.draw = draw

    def __iter__(self):
        return iter(self.draw())


def in_batches(*batches):
    return data.DataLoader(PAIRS, batch_sampler=Sampled(lambda: batches))


def sampled(sampler):
    return data.DataLoader(PAIRS, 3, sampler=sampler, drop_last=True)


LOADERS = {
    "data set": PAIRS,
    "arrays": Items(zip(X.numpy(), LABELS.tolist(), strict=True)),
    "shuffled": data.DataLoader(PAIRS, 3, shuffle=True, drop_last=True),
    "subset": sampled(data.SubsetRandomSampler([6, 2, 0, 1, 5, 4, 3])),
    "distributed": sampled(data.DistributedSampler(PAIRS, 1, 0, shuffle=True)),
    "weighted": sampled(data.WeightedRandomSampler(range(1, 8), 7, replacement=False)),
    "reversed": sampled(Sampled(lambda: range(6, -1, -1))),
    "tensors": sampled(Sampled(lambda: torch.randperm(7))),
    "listed batches": data.DataLoader(PAIRS, batch_sampler=[[0, 1, 2], [3, 4, 5, 6]]),
    "buckets": in_batches([5, 1], [0, 6, 3], [4, 2]),
    "rows at once": data.DataLoader(
        PAIRS, None, sampler=data.BatchSampler(data.RandomSampler(PAIRS), 3, drop_last=True)
    ),
    "iterable": data.DataLoader(Endless(), 3, drop_last=True),
    "iterable with workers": data.DataLoader(Endless(), 3, num_workers=2),
}


class OneArgument(user_models.Masked):
    def forward(self, batch):
        return super().forward(**batch) if isinstance(batch, dict) else super().forward(*batch)


def records():
    lists = {key: value.tolist() for key, value in (TEXT | {"labels": LABELS}).items()}
    return Items({key: value[row] for key, value in lists.items()} for row in range(7))


@pytest.mark.parametrize("source", LOADERS.values(), ids=LOADERS)
def test_a_loader_gives_each_point_once_and_in_order(source):
    model = user_models.mlp()
    x, y, redraw = read_examples(source, model, 0, with_targets=True)
    assert redraw is None
    streamed = torch.cat([batch for batch, _ in stream(source, model)])
    assert torch.equal(x, X)
    assert torch.equal(streamed, X)
    assert np.array_equal(y, LABELS)


@pytest.mark.parametrize("sampler", [list, torch.tensor, data.SubsetRandomSampler])
def test_some_listed_rows_come_as_in_a_subset(sampler):
    assert torch.equal(
        as_inputs(sampled(sampler([5, 0, 2, 3])), user_models.mlp()), X[[5, 0, 2, 3]]
    )


@pytest.mark.parametrize(
    "source",
    [
        sampled(data.DistributedSampler(PAIRS, 2, 0)),
        sampled(data.RandomSampler(PAIRS, num_samples=4)),
        sampled(Sampled(lambda: [0, 0, 1, 2, 3, 4, 5])),
        sampled(Sampled(lambda: (row % 7 for row in count()))),
        in_batches([5, 1], [0, 6]),
    ],
    ids=["a shard", "a sample", "a repeat", "endless", "some batches"],
)
def test_a_sampler_that_chooses_its_own_points_is_refused(source):
    with pytest.raises(InputError, match="leaves out or repeats points"):
        as_inputs(source, user_models.mlp())


@pytest.mark.parametrize("make_model", [user_models.Masked, OneArgument])
@pytest.mark.parametrize(
    "x",
    [
        TEXT,
        {key: value.tolist() for key, value in TEXT.items()},
        tuple(TEXT.values()),
        tuple(pd.DataFrame(part.numpy()).convert_dtypes() for part in TEXT.values()),
        data.TensorDataset(*TEXT.values(), LABELS),
        records(),
    ],
    ids=["dict", "lists", "tuple", "tables", "data set", "records"],
)
def test_several_tensors_reach_the_model_as_it_takes_them(make_model, x):
    model = make_model()
    expected = user_models.Masked.forward(model, **TEXT)["logits"]
    parts = as_inputs(x, model).split(3)
    torch.testing.assert_close(torch.cat([outputs(model, part) for part in parts]), expected)


def test_a_tuple_of_points_is_still_one_array():
    assert torch.equal(as_inputs(tuple(X), user_models.mlp()), X)


def test_a_first_layer_that_works_in_place_spares_the_inputs():
    model, x = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(5, 2)), X.clone()
    outputs(model, as_inputs(x, model))
    assert torch.equal(x, X)


def test_columns_are_matched_by_name():
    table = pd.DataFrame(X.numpy(), columns=list("abcde"))
    np.testing.assert_array_equal(with_columns(table[list("ecabd")], list("abcde"), "x"), X)
    with pytest.raises(InputError, match="must have"):
        with_columns(table.rename(columns={"a": "z"}), list("abcde"), "x")


TYPES = ["bool", "boolean", "uint8", "Int64", "float32", "Float64", "object", "Sparse[int]"]


@given(st.lists(st.sampled_from(TYPES), min_size=1, max_size=5))
def test_columns_of_any_numeric_types_are_read_as_numbers(types):
    numbers = (normal(6, len(types)) > 0).long()
    table = pd.DataFrame(numbers.numpy()).astype(dict(enumerate(types))).rename(columns=str)
    reordered = with_columns(table.iloc[:, ::-1], list(table), "x")
    for x in (table, table.to_numpy(), reordered):
        assert torch.equal(as_inputs(x, nn.Linear(1, 1)), numbers.float())


@pytest.mark.parametrize("dtype", ["boolean", "Int64", "Float64", "float64", "object", "category"])
def test_a_missing_value_is_refused_with_its_row_and_column(dtype):
    table = pd.DataFrame({"wet": [True] * 3, "depth": pd.Series([1, 0, None], dtype=dtype)})
    with pytest.raises(InputError, match=r"missing value.*row 2 and column 'depth'"):
        as_inputs(table, nn.Linear(2, 1))


TIMES = np.column_stack([normal(30, 4), 1.7e9 + 60 * np.arange(30)])


@pytest.mark.parametrize("x", [TIMES, abs(TIMES).astype(np.uint32)], ids=["floats", "integers"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: empirical_ntk(user_models.mlp(), x),
        lambda x: Ensemble(user_models.mlp, size=1, epochs=1).fit(x, normal(30, 2)),
        lambda x: decompose_variance(user_models.mlp, x, normal(30, 2), x, 4),
    ],
    ids=["kernel", "ensemble", "decomposition"],
)
def test_inputs_that_float32_cannot_tell_apart_are_refused(call, x):
    with pytest.raises(InputError, match="Rounding to float32 moves column 4"):
        call(x)


def test_inputs_that_lose_nothing_are_accepted():
    empirical_ntk(user_models.mlp().double(), TIMES)
    empirical_ntk(user_models.mlp(), TIMES.astype(np.float32))
    empirical_ntk(user_models.mlp().bfloat16(), normal(30, 5) + 3)
    for column in (0.1 + 1e-17 * np.arange(30), 10**6 + np.arange(30), 1e9 * TIMES[:, 0]):
        empirical_ntk(user_models.mlp(), np.column_stack([TIMES[:, :4], column]))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (TEXT | {"mask": TEXT["mask"][:3]}, r"x\['mask'\] has 3"),
        ({"tokens": [[1, 2], [3]]}, "Pad them"),
        ({"tokens": ["a", "b"]}, r"x\['tokens'\] must hold numbers"),
        (pd.DataFrame({"depth": [1, 2], "soil": ["1", "2"]}), "its column 'soil' is of type"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), "its column 'day' is of type"),
        (pd.DataFrame({"depth": []}), "at least one point"),
        (np.ma.masked_equal([[1.0, -999]], -999), "masked values"),
        ({}, "it has none"),
        (Items([]), "is empty"),
        (Items([torch.ones(2), torch.ones(3)]), "differ in shape"),
        (data.DataLoader(PAIRS, sampler=data.WeightedRandomSampler([1] * 7, 30)), "at random"),
    ],
)
def test_bad_inputs_are_named(x, message):
    with pytest.raises(InputError, match=message):
        as_inputs(x, user_models.Masked())


def test_missing_targets_are_named():
    for x in (X, data.TensorDataset(X)):
        with pytest.raises(InputError, match="target"):
            read_examples(x, user_models.mlp(), 0, with_targets=True)
