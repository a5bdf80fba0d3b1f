import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils import data

from ntkvar.adapters.calling import as_examples, as_inputs, outputs, stream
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


class OneArgument(user_models.Masked):
    def forward(self, batch):
        return super().forward(**batch) if isinstance(batch, dict) else super().forward(*batch)


def records():
    lists = {key: value.tolist() for key, value in (TEXT | {"labels": LABELS}).items()}
    return Items({key: value[row] for key, value in lists.items()} for row in range(7))


@pytest.mark.parametrize(
    "source",
    [
        PAIRS,
        Items(zip(X.numpy(), LABELS.tolist(), strict=True)),
        data.DataLoader(PAIRS, 3, shuffle=True, drop_last=True),
        data.DataLoader(PAIRS, 2, sampler=data.SubsetRandomSampler(range(7))),
        data.DataLoader(PAIRS, batch_sampler=[[0, 1, 2], [3, 4, 5, 6]]),
        data.DataLoader(Endless(), 3),
    ],
    ids=["data set", "arrays", "shuffled", "subset", "own batches", "iterable"],
)
def test_a_loader_gives_each_point_once_and_in_order(source):
    model = user_models.mlp()
    x, y = as_examples(source, None, model)
    streamed = torch.cat([batch for batch, _ in stream(source, model)])
    assert torch.equal(x, X)
    assert torch.equal(streamed, X)
    assert np.array_equal(y, LABELS)


@pytest.mark.parametrize("make_model", [user_models.Masked, OneArgument])
@pytest.mark.parametrize(
    "x",
    [
        TEXT,
        {key: value.tolist() for key, value in TEXT.items()},
        tuple(TEXT.values()),
        data.TensorDataset(*TEXT.values(), LABELS),
        records(),
    ],
    ids=["dict", "lists", "tuple", "data set", "records"],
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


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (TEXT | {"mask": TEXT["mask"][:3]}, r"x\['mask'\] has 3"),
        ({"tokens": [[1, 2], [3]]}, "Pad them"),
        ({"tokens": ["a", "b"]}, r"x\['tokens'\] must hold numbers"),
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
            as_examples(x, None, user_models.mlp())
