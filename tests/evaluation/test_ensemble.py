"""`evaluate_ensemble` against `evaluate_predictions` on outputs that are computed here."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from ntkvar import Ensemble, evaluate_ensemble, evaluate_predictions, make_member
from ntkvar.errors import InputError

X = torch.randn(300, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
Y, FAR = X[:, :3].argmax(dim=1), 2 * X[:50].flip(1)


def make_model(outputs=3):
    layers = nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Tanh(), nn.Linear(8, outputs)
    return nn.Sequential(*layers).double()


def modules(outputs=3):
    torch.manual_seed(0)
    return [make_model(outputs) for _ in range(3)]


def by_hand(members, y=Y, **options):
    with torch.no_grad():
        test, far = (torch.stack([member.eval()(x) for member in members]) for x in (X, FAR))
    return evaluate_predictions(test, y, {"far": far}, **options)


@pytest.mark.parametrize(
    "sets",
    [
        (X, Y, FAR),
        (X.numpy(), Y.tolist(), FAR.numpy()),
        (TensorDataset(X, Y), None, TensorDataset(FAR)),
        (
            DataLoader(TensorDataset(X, Y), 64, shuffle=True, drop_last=True),
            None,
            DataLoader(TensorDataset(FAR, Y[:50]), 7),
        ),
        (DataLoader(X, 64), Y, DataLoader(FAR, 7)),
    ],
    ids=["tensors", "arrays", "data sets", "loaders", "loaders and y"],
)
def test_modules_on_any_inputs_and_left_as_they_were(sets):
    members, (x, y, far) = modules(), sets
    found = evaluate_ensemble(members, x, y, {"far": far}, errors=True)
    assert all(layer.training for member in members for layer in member.modules())
    pd.testing.assert_frame_equal(found, by_hand(modules(), errors=True))


def test_members_of_a_variant():
    members = [make_member(make_model, "a", index, x=X) for index in range(3)]
    pd.testing.assert_frame_equal(evaluate_ensemble(members, X, Y, {"far": FAR}), by_hand(members))


def test_a_dict_of_inputs_and_outputs_that_carry_logits():
    class Keyed(nn.Module):
        def __init__(self, network):
            super().__init__()
            self.network = network

        def forward(self, left, right):
            return {"logits": self.network(torch.cat([left, right], dim=1))}

    x, far = ({"left": v[:, :1], "right": v[:, 1:]} for v in (X, FAR))
    found = evaluate_ensemble(nn.ModuleList(map(Keyed, modules())), x, Y, {"far": far})
    pd.testing.assert_frame_equal(found, by_hand(modules()))


def test_each_batch_is_read_once_and_used_before_the_next():
    events = []

    class Source(IterableDataset):
        def __iter__(self):
            for batch in zip(X.split(100), Y.split(100), strict=True):
                events.append("read")
                yield batch

    members = modules()
    members[0].register_forward_hook(lambda *_: events.append("run"))
    evaluate_ensemble(members, DataLoader(Source(), batch_size=None))
    assert events == ["read", "run"] * 3


def of_logits(ensemble, x, y, far):
    """The variance and the accuracy are the outputs' own, and all else follows the temperatures."""
    known = {"output_type": "logits"} if ensemble.is_classifier else {}
    outputs = [np.asarray(ensemble.predict_members(points)) for points in (x, far)]
    logits = [values / np.reshape(ensemble.temperatures, (-1, 1, 1)) for values in outputs]
    raw, scaled = (evaluate_predictions(a, y, {"far": b}, **known) for a, b in (outputs, logits))
    return raw.where((raw["score"] == "variance") | (raw["metric"] == "accuracy"), scaled)


@pytest.mark.parametrize(
    ("outputs", "y", "numbered"),
    [
        (3, np.array(["cat", "dog", "eel"])[Y], Y),
        (3, Y + 5, Y),
        (1, 2 * (Y > 0) - 1, Y > 0),
        (1, Y, Y.double()),
    ],
    ids=["names", "from five", "two classes", "counts"],
)
def test_an_ensemble_takes_targets_as_it_did_in_fit(outputs, y, numbered):
    ensemble = Ensemble(lambda: nn.Linear(4, outputs).double(), size=3, epochs=2).fit(X, y)
    expected = of_logits(ensemble, X, numbered, FAR)
    pd.testing.assert_frame_equal(evaluate_ensemble(ensemble, X, y, {"far": FAR}), expected)
    loader = DataLoader(list(zip(X, y, strict=True)), 299)
    pd.testing.assert_frame_equal(evaluate_ensemble(ensemble, loader, ood={"far": FAR}), expected)


def test_an_ensemble_matches_a_tables_columns_by_name():
    x, far = (pd.DataFrame(v.numpy(), columns=list("abcd")) for v in (X, FAR))
    ensemble = Ensemble(lambda: nn.Linear(4, 3).double(), size=3, epochs=2).fit(x, Y)
    expected = of_logits(ensemble, x, Y, far)
    found = evaluate_ensemble(ensemble, x[list("dcba")], pd.Series(Y), {"far": far[list("badc")]})
    pd.testing.assert_frame_equal(found, expected)


def broken():
    members = modules()
    nn.init.constant_(members[2][-1].bias, float("nan"))
    return members


def fitted():
    return Ensemble(lambda: nn.Linear(4, 3), size=2, epochs=1).fit(X, Y)


WRONG = torch.where(torch.arange(300) == 280, 3, Y)


@pytest.mark.parametrize(
    ("members", "arguments", "message"),
    [
        (lambda: [*modules(), make_model(2)], (X, Y), r"differ in their outputs.*member 3 has"),
        (broken, (X, Y), "Member 2 of the outputs on x has NaN at point 0"),
        (modules, (X, WRONG), "label 3 at point 280, which is out of range"),
        (modules, (TensorDataset(X, WRONG),), "label 3 at point 280, which is out of range"),
        (fitted, (X, WRONG), "label 3, which is out of range"),
        (modules, (X, Y[:-1]), r"300 points, but y has 299"),
        (modules, (X[:-1], Y), r"299 points, but y has 300"),
        (modules, (X,), "y is missing"),
        (modules, (X, Y, {"far": FAR[:0]}), "'far'.* at least one point"),
        (fitted, (X, Y, {"far": TensorDataset(FAR[:0])}), "'far'.* at least one point"),
        (modules, (X, Y, {"far": FAR / 0 * 0}), "'far'.* holds NaN"),
        (modules, (X, Y, {"far": FAR[:, :2]}), r"fails on inputs of shape \(50, 2\)"),
        (list, (X, Y), "members is empty"),
        (make_model, (X, Y), "a list of modules, not Sequential"),
        (lambda: [make_model], (X, Y), "Member 0 is a function"),
        (lambda: Ensemble(make_model), (X, Y), "has not been trained"),
    ],
)
def test_bad_input_names_its_cause(members, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate_ensemble(members(), *arguments)
