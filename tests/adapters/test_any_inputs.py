"""Each public function gives the same on inputs of any form as on one tensor."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils import data

from ntkvar import Ensemble, decompose_variance, empirical_ntk
from ntkvar.errors import InputError
from tests import user_models
from tests.twins import normal

TRAIN, TEST = user_models.sentences(6, 5), user_models.sentences(4, 3, seed=1)
LABELS = torch.arange(6) % 2


class Packed(user_models.Masked):
    """The twin, on one tensor of tokens with −1 as padding."""

    def forward(self, packed):
        return super().forward(packed.clamp(min=0), packed >= 0)["logits"]


def packed(text):
    tokens = text["tokens"].masked_fill(~text["mask"], -1)
    return torch.nn.functional.pad(tokens, (0, 5 - tokens.shape[1]), value=-1)


def data_set(text):
    return data.TensorDataset(*text.values(), LABELS[: len(text["mask"])])


FORMS = {
    "dict": (dict, LABELS),
    "tuple": (lambda text: tuple(text.values()), LABELS),
    "data set": (data_set, None),
    "loader": (lambda text: data.DataLoader(data_set(text), 3, shuffle=True), None),
}


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


@pytest.mark.parametrize("memory_mb", [1e-9, 1024])
def test_kernel(form, memory_mb):
    model, twin, (shape, _) = user_models.Masked(), Packed(), form
    twin.load_state_dict(model.state_dict())
    kernel = empirical_ntk(model, shape(TEST), shape(TRAIN), memory_mb=memory_mb)
    torch.testing.assert_close(kernel, empirical_ntk(twin, packed(TEST), packed(TRAIN)))


@pytest.mark.parametrize(("variant", "regime"), [("a", "sgd"), ("i", "lin"), ("d", "sgd-lin")])
def test_ensemble(form, variant, regime):
    def fitted(make_model, x, y):
        return Ensemble(make_model, variant, regime, 2, epochs=3, batch_size=4).fit(x, y)

    shape, y = form
    ours, twin = fitted(user_models.Masked, shape(TRAIN), y), fitted(Packed, packed(TRAIN), LABELS)
    for method in ("predict_members", "predict_variance", "predict_proba"):
        expected = getattr(twin, method)(packed(TEST))
        torch.testing.assert_close(getattr(ours, method)(shape(TEST)), expected, atol=1e-3, rtol=0)


def test_decomposition(form):
    shape, y = form
    table = decompose_variance(user_models.Masked, shape(TRAIN), y, shape(TEST), 3)
    expected = decompose_variance(Packed, packed(TRAIN), LABELS, packed(TEST), 3)
    np.testing.assert_allclose(table, expected, rtol=1e-2, atol=1e-4)


def test_predictions_stream_a_loaders_batches():
    class Stream(data.IterableDataset):
        def __iter__(self):
            for point in normal(6, 5):
                events.append("read")
                yield point

    events = []
    ensemble = Ensemble(user_models.mlp, size=1, epochs=1).fit(normal(6, 5), LABELS)
    ensemble.members[0].terms[0].model.register_forward_hook(lambda *_: events.append("run"))
    ensemble.predict(data.DataLoader(Stream(), 2))
    assert events[:3] == ["read", "read", "run"]


def test_a_tables_columns_are_matched_by_name(tmp_path):
    table = pd.DataFrame(normal(6, 5).numpy(), columns=list("abcde"))
    other, model = table[list("dbeca")], user_models.mlp()
    ensemble = Ensemble(user_models.mlp, size=2, epochs=2).fit(table, LABELS)
    ensemble.save(tmp_path / "saved.npz")
    for each in (ensemble, Ensemble.load(tmp_path / "saved.npz", user_models.mlp)):
        np.testing.assert_array_equal(each.predict(other), ensemble.predict(table.to_numpy()))
    with pytest.raises(InputError, match="must have"):
        ensemble.predict(table.rename(columns={"a": "z"}))
    assert torch.equal(empirical_ntk(model, table, other), empirical_ntk(model, table, table))
    first, second = (
        decompose_variance(user_models.mlp, table, LABELS, x + 1, 2) for x in (table, other)
    )
    pd.testing.assert_frame_equal(first, second)
