import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional

from ntkvar import Ensemble, evaluate_ensemble, make_member
from ntkvar.errors import InputError
from ntkvar.seeds import derive_seed
from ntkvar.training.batches import Batches
from tests import user_models
from tests.twins import normal

X, QUERIES = normal(12, 5).float(), normal(6, 5, seed=1).float()
LABELS = (X[:, 0] > 0).long()
VARIANTS = ["plain", "c", "a", "d"]


def adam_loop(member, batches, x=X):
    optimiser = torch.optim.Adam(member.parameters(), 0.01)
    for rows in batches:
        optimiser.zero_grad()
        functional.cross_entropy(member(x[rows]), LABELS[rows]).backward()
        optimiser.step()
    return member


def trained(make_model, variant="a", steps=5):
    return adam_loop(make_member(make_model, variant, 1), [slice(None)] * steps).eval()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("make_model", [user_models.normalised, user_models.new_head])
def test_a_member_starts_as_the_ensembles_does(make_model, variant):
    ensemble = Ensemble(make_model, variant, "lin", 3, seed=4, stop_loss=1e9).fit(X, LABELS)
    member = make_member(make_model, variant, index=2, seed=4, x=X).eval()
    torch.testing.assert_close(member(QUERIES), ensemble.predict_members(QUERIES)[2])


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["mlp", "normalised", "new_head"])
def test_a_plain_adam_loop_equals_the_ensemble_on_the_same_batches(name, variant):
    def make_model():
        return getattr(user_models, name)().double()

    x, queries = X.double(), QUERIES.double()
    settings = {"loss": "cross_entropy", "learning_rate": 0.01, "batch_size": 5, "epochs": 4}
    ensemble = Ensemble(make_model, variant, "sgd", 2, optimizer="adam", **settings).fit(x, LABELS)
    batches = Batches(x, 5, False, derive_seed(0, "batches", 1))
    rows = [rows for epoch in range(4) for rows, _ in batches.epoch(epoch)]
    member = adam_loop(make_member(make_model, variant, 1, x=x), rows, x).eval()
    torch.testing.assert_close(member(queries), ensemble.predict_members(queries)[1])


def test_without_data_the_first_training_batch_sets_the_statistics():
    given, lazy = (make_member(user_models.normalised, "d", x=x) for x in (X, None))
    lazy.eval()(QUERIES)
    for member in (given, lazy):
        adam_loop(member.train(), [slice(None), slice(6)]).eval()
    torch.testing.assert_close(lazy(QUERIES), given(QUERIES), rtol=0, atol=0)


def test_only_the_network_moves_and_its_frozen_part_rests():
    member = make_member(user_models.new_head, "a").train()
    before = copy.deepcopy(member.state_dict())
    adam_loop(member, [slice(None)] * 3)
    moved = {name for name, t in member.state_dict().items() if not torch.equal(t, before[name])}
    assert moved == {"network.1.weight", "network.1.bias"}
    assert [name for name, m in member.named_modules() if m.training] == [
        "",
        "network",
        "network.1",
    ]
    assert sum(p.numel() for p in member.parameters()) == 24 * 8 + 3 * 50
    member.network.requires_grad_(True)
    with pytest.raises(InputError, match="unfrozen"):
        member(X)


def test_a_member_survives_its_state_dict_copies_and_casts():
    member, file = trained(user_models.normalised), io.BytesIO()
    torch.save(member.state_dict(), file)
    other = make_member(user_models.normalised, "a", 5, seed=9)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for twin in (other, copy.deepcopy(member), pickle.loads(pickle.dumps(member))):
        resumed = [adam_loop(m.train(), [slice(6)]).eval() for m in (twin, copy.deepcopy(member))]
        torch.testing.assert_close(resumed[0](QUERIES), resumed[1](QUERIES), rtol=0, atol=0)
    expected = member(QUERIES)
    torch.testing.assert_close(member.to(torch.float64)(QUERIES.double()).float(), expected)


@pytest.mark.parametrize(("make_model", "whole"), [("mlp", True), ("normalised", False)])
def test_a_compiled_member_trains_alike(make_model, whole):
    make_model = getattr(user_models, make_model)
    compiled = torch.compile(make_member(make_model, "a", 1), backend="aot_eager", fullgraph=whole)
    adam_loop(compiled, [slice(None)] * 5)
    # Adam magnifies the rounding of the bias before a BatchNorm, whose gradient is zero.
    torch.testing.assert_close(compiled(X), trained(make_model).train()(X), atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_a_lightning_fit_equals_the_plain_loop(tmp_path):
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.member = make_member(make_model, "a", 1)

        def training_step(self, batch):
            return functional.cross_entropy(self.member(batch[0]), batch[1])

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.01)

    def make_model():
        return nn.Sequential(user_models.pretrained(5), user_models.normalised(), nn.LayerNorm(2))

    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(X, LABELS), 12)
    task = Task()
    options = {"logger": False, "enable_progress_bar": False, "default_root_dir": tmp_path}
    lightning.Trainer(max_epochs=5, accelerator="cpu", **options).fit(task, loader, loader)
    torch.testing.assert_close(task.member.eval()(QUERIES), trained(make_model)(QUERIES))


@pytest.mark.parametrize("name", ["compiled_method", "closure_hook", "hooked_weight_norm"])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_model_that_deepcopy_gets_wrong_is_its_own_network(name):
    make_model = getattr(user_models, name)
    plain, c = (make_member(make_model, variant) for variant in ("plain", "c"))
    start = plain(QUERIES).detach()
    for member in (plain, c):
        member(X).sum().backward()
        torch.optim.SGD(member.parameters(), 0.01).step()
    assert c(QUERIES).abs().min() > 0.01
    torch.testing.assert_close(c(QUERIES), plain(QUERIES) - start)


def test_the_model_is_checked_once(monkeypatch):
    checks = []
    monkeypatch.setattr("ntkvar.training.member_module.check_model", lambda *_: checks.append(1))
    member = make_member(user_models.closure_hook, "a")
    evaluate_ensemble([member], X, LABELS, ood={"other": QUERIES})
    assert len(checks) == 1


def test_a_member_takes_its_models_arguments_and_returns_the_logits():
    batch = user_models.sentences(4, 3)
    member = make_member(user_models.Masked, "a")
    torch.testing.assert_close(member(**batch), member.initial(**batch)["logits"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_member(user_models.mlp, "i"), "Use Ensemble"),
        (lambda: make_member(user_models.mlp, "b"), "variant"),
        (lambda: make_member(user_models.mlp, index=-1), "index"),
        (lambda: make_member(user_models.mlp()), "function that makes"),
        (lambda: make_member(user_models.always_drops, "c")(X), "no fixed function"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
