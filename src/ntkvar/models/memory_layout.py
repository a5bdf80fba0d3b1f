"""The order in which a convolutional network holds its activations in memory."""

import torch
from torch import Tensor, nn


class ChannelsLast(nn.Module):
    """Change no value, but put each pixel's channels side by side.

    Later layers keep that order, which spares every convolution two reorderings.
    """

    def forward(self, x: Tensor) -> Tensor:
        # Not `contiguous(memory_format=...)`, which vmap lacks.
        return x.movedim(1, -1).contiguous().movedim(-1, 1)


def reorder_filters(model: nn.Module) -> None:
    """On a GPU, put the filters' channels last too, unless a user's layer might rely on `view`."""
    homes = (type(layer).__module__ for layer in model.modules())
    if all(home.startswith(("torch.nn.", "ntkvar.")) for home in homes):
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d) and layer.weight.is_cuda:
                layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
