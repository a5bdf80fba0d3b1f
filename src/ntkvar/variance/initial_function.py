"""Many samples of a network's initial function from few draws of its weights.

`V^a` from one sample for each of 100 draws would be off by 14%, more than the other terms of a
wide network amount to. But a last dense layer is drawn independently of the layers below it, so
one draw's features under another's last layer are a sample too, for one small matrix product.
"""

from collections import deque
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import outputs, uncompiled
from ntkvar.adapters.copies import preserved
from ntkvar.adapters.inputs import Inputs
from ntkvar.kernels.layers import observing

HEADS_KEPT = 32
# The standard deviations by which networks' own last layers must stand out, to count as dependent.
DEPENDENCE = 4


def find_head(model: nn.Module, x: Inputs) -> str | None:
    """Return the name of a dense layer that gives the model's outputs and has no other use."""
    point = x[:1]
    names = {layer: name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)}
    calls = []

    def note(layer: nn.Module, inputs: Tensor, output: Tensor) -> Tensor:
        calls.append((layer, inputs))
        return output

    with torch.no_grad(), uncompiled(), preserved(model), observing(list(names), note):
        outputs(model, point)
        if not calls:
            return None
        head, features = calls[-1]
        assert isinstance(head, nn.Linear)
        # Under other weights, a tied layer changes its own inputs, and a later function shows.
        for parameter in head.parameters():
            parameter.mul_(2).add_(1)
        if features.dtype != head.weight.dtype:  # under the model's own autocast
            return None
        expected = nn.functional.linear(features, head.weight, head.bias).reshape(1, -1)
        return names[head] if torch.equal(outputs(model, point), expected) else None


class Recombiner:
    """Evaluates each new draw under the last layers of the latest draws, its own included."""

    def __init__(self, head: str, chunk: int) -> None:
        self._head, self._chunk = head, chunk
        self._weights: deque[Tensor] = deque(maxlen=HEADS_KEPT)
        self._biases: deque[Tensor] = deque(maxlen=HEADS_KEPT)

    @torch.no_grad()
    def samples(self, model: nn.Module, *sets: Inputs) -> Tensor:
        """Return `(samples, points·outputs)`, the first being the draw's own function."""
        head = model.get_submodule(self._head)
        assert isinstance(head, nn.Linear)
        self._weights.appendleft(head.weight)
        no_bias = head.weight.new_zeros(head.out_features)
        self._biases.appendleft(no_bias if head.bias is None else head.bias)
        weight, bias = torch.cat(list(self._weights)), torch.cat(list(self._biases))
        features = []

        def keep(_: nn.Module, inputs: Tensor, output: Tensor) -> Tensor:
            features.append(inputs)
            return output

        blocks = []
        with uncompiled(), observing([head], keep):
            for part in (part for x in sets for part in x.split(self._chunk)):
                outputs(model, part)
                blocks.append(nn.functional.linear(features.pop(), weight, bias))
                features.clear()
        by_head = torch.cat(blocks).view(-1, len(self._weights), head.out_features)
        return by_head.transpose(0, 1).flatten(1)


def is_independent(head: str, models: Sequence[nn.Module], x: Inputs, chunk: int) -> bool:
    """Whether some draws' outputs are as large under their own last layers as under each other's.

    They are not if the layer is initialised from those below it, such as by copying their weights.
    """
    recombiner = Recombiner(head, chunk)
    for model in models:  # so that it holds every last layer
        recombiner.samples(model, x[:1])
    samples = torch.stack([recombiner.samples(model, x)[: len(models)] for model in models])
    sizes = samples.double().norm(dim=2).clamp_min(torch.finfo(torch.float64).tiny).log()
    sizes -= sizes[:, 1:].mean(dim=1, keepdim=True)
    return not sizes[:, 0].mean().abs() * len(models) ** 0.5 > DEPENDENCE * sizes[:, 1:].std()


class FunctionMoments:
    """Running float64 moments of samples whose first `n_train` entries are the training rows."""

    def __init__(self, n_train: int, centre: Tensor) -> None:
        """`centre` is any typical sample; sums are taken around it, so that they do not cancel."""
        self.count = 0
        self._n_train, self._centre = n_train, centre.double()
        self._sum = torch.zeros_like(self._centre)
        self._products = self._centre.new_zeros(len(centre), n_train)
        self._squares = torch.zeros_like(self._centre)

    def add(self, samples: Tensor) -> None:
        """Take in `(samples, rows)`."""
        shifted = samples - self._centre
        self.count += len(shifted)
        self._sum += shifted.sum(dim=0)
        self._products.addmm_(shifted.T, shifted[:, : self._n_train])
        self._squares += (shifted**2).sum(dim=0)

    def result(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the mean, the covariance with the training rows, and the test rows' variance."""
        shift, n = self._sum / self.count, self._n_train
        covariance = torch.addr(self._products, self._sum, shift[:n], alpha=-1) / (self.count - 1)
        variance = (self._squares - self._sum * shift) / (self.count - 1)
        return self._centre + shift, covariance, variance[n:]
