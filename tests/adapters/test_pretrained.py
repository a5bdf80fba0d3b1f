"""Models of the Hugging Face hub, as their own libraries hand them over."""

import pytest
import torch

from ntkvar import Ensemble, empirical_ntk
from ntkvar.adapters.factory import seeded
from tests.twins import dense_jacobian, normal

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def test_the_kernel_of_a_language_model_on_its_tokenizers_output():
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenize = AutoTokenizer.from_pretrained(MINILM)
    with seeded(0):
        model = AutoModelForSequenceClassification.from_pretrained(MINILM, num_labels=2)
    left = tokenize(["A kernel.", "Wide networks are nearly linear."], padding=True)
    right = tokenize(["Ensembles disagree."], return_tensors="pt")
    kernel = empirical_ntk(model, left, right).transpose(1, 2).reshape(4, 2)

    def jacobian(batch):
        return dense_jacobian(lambda x: model(**x).logits, batch, model.parameters()).double()

    expected = jacobian(left.convert_to_tensors("pt")) @ jacobian(right).T
    assert (kernel - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.filterwarnings("error::ntkvar.errors.ResultWarning")
def test_three_heads_on_a_resnet_hold_and_save_it_once(tmp_path):
    import timm

    with seeded(0):
        backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    backbone.requires_grad_(False).eval()

    def make_model():
        return torch.nn.Sequential(backbone, torch.nn.Linear(512, 2))

    x = normal(4, 3, 32, 32)
    ensemble = Ensemble(make_model, "c", "gd", 3, epochs=2).fit(x, [0, 1, 0, 1])
    assert ensemble.predict_variance(x).max() < 1e-10
    ensemble.save(tmp_path / "heads.npz")
    once = sum(tensor.nbytes for tensor in backbone.state_dict().values())
    models = [term.model for member in ensemble.members for term in member.terms]
    held = {t.data_ptr(): t.nbytes for model in models for t in model.state_dict().values()}
    assert sum(held.values()) < 1.01 * once
    assert (tmp_path / "heads.npz").stat().st_size < 1.01 * once
