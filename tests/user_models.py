"""Models as users write them. Each takes `(n, 5)` inputs and has two outputs."""

import warnings

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from ntkvar.adapters.factory import seeded
from ntkvar.errors import ResultWarning


def mlp():
    return nn.Sequential(nn.Linear(5, 12), nn.Tanh(), nn.Linear(12, 2))


def normalised():
    return nn.Sequential(nn.Linear(5, 12), nn.BatchNorm1d(12), nn.Tanh(), nn.Linear(12, 2))


def pretrained(width=24):
    with seeded(7):
        backbone = nn.Sequential(
            nn.Linear(5, width), nn.BatchNorm1d(width), nn.Tanh(), nn.Dropout()
        )
        backbone(2 * torch.randn(50, 5) - 3)
    return backbone.requires_grad_(False).eval()


def new_head(width=24):
    return nn.Sequential(pretrained(width), nn.Linear(width, 2))


def doubted_head():
    warnings.warn("This head is in doubt.", ResultWarning, stacklevel=1)
    return new_head()


class Custom(nn.Module):
    """Two dense layers, joined by `function(self, x)`."""

    def __init__(self, function):
        super().__init__()
        self.inner, self.head, self.function = nn.Linear(5, 5), nn.Linear(5, 2), function

    def forward(self, x):
        return self.function(self, x)


class Masked(nn.Module):
    """Takes tokens and their mask, and returns a dict, as a language model does."""

    def __init__(self):
        super().__init__()
        self.embedding, self.inner, self.head = nn.Embedding(9, 4), nn.Linear(4, 6), nn.Linear(6, 2)

    def forward(self, tokens, mask):
        hidden = self.inner(self.embedding(tokens)).tanh() * mask[..., None]
        return {"logits": self.head(hidden.sum(1) / mask.sum(1, keepdim=True))}


def sentences(n, length, seed=0):
    generator = torch.Generator().manual_seed(seed)
    tokens = torch.randint(9, (n, length), generator=generator)
    mask = torch.arange(length) < torch.randint(2, length + 1, (n, 1), generator=generator)
    return {"tokens": tokens, "mask": mask}


def layer_used_twice():
    layer = nn.Linear(5, 5)
    return nn.Sequential(layer, nn.Tanh(), layer, nn.Tanh(), nn.Linear(5, 2))


def compiled_method():
    model = mlp()
    model.forward = torch.compile(model.forward, backend="eager")
    return model


def hooked_weight_norm():
    model = mlp()
    nn.utils.weight_norm(model[0])
    return model


def closure_hook():
    model = mlp()
    gain = model.gain = nn.Parameter(torch.rand(12) + 1)
    model[0].register_forward_hook(lambda layer, args, output: output * gain)
    return model


def tied_under_autocast():
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return self.head(functional.linear(self.inner(x).tanh(), self.inner.weight).tanh())

    return Custom(forward)


def always_drops():
    return Custom(lambda self, x: self.head(functional.dropout(self.inner(x), 0.1)))


def checkpointed(reentrant):
    return Custom(
        lambda self, x: checkpoint(self.head, self.inner(x).tanh(), use_reentrant=reentrant)
    )
