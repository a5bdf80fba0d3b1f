"""The wide residual network of Zagoruyko and Komodakis (2016), with pre-activation blocks."""

from collections.abc import Sequence

from torch import Tensor, nn

from ntkvar.errors import InputError
from ntkvar.models.layers import ChannelsLast

STEM_CHANNELS = 16


class Block(nn.Module):
    """Two 3×3 convolutions beside a shortcut."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.preactivation = _normalise_and_rectify(inputs)
        self.residual = nn.Sequential(
            _convolution(inputs, outputs, 3, stride),
            _normalise_and_rectify(outputs),
            _convolution(outputs, outputs, 3, 1),
        )
        reshapes = inputs != outputs or stride != 1
        self.projection = _convolution(inputs, outputs, 1, stride) if reshapes else None

    def forward(self, x: Tensor) -> Tensor:
        activated = self.preactivation(x)
        shortcut = x if self.projection is None else self.projection(activated)
        return shortcut + self.residual(activated)


class SpatialMean(nn.Module):
    """Global average pooling. Adaptive pooling has no deterministic backward pass on CUDA."""

    def forward(self, x: Tensor) -> Tensor:
        return x.mean(dim=(2, 3))


def wide_resnet(
    input_shape: Sequence[int], outputs: int, *, depth: int = 28, widening: int = 10
) -> nn.Sequential:
    """Return WRN-`depth`-`widening`."""
    blocks, remainder = divmod(depth - 4, 6)
    if blocks < 1 or remainder:
        raise InputError(f"The depth of a wide ResNet is 10, 16, 22, 28, ..., not {depth}.")
    channels = STEM_CHANNELS
    layers: list[nn.Module] = [ChannelsLast(), _convolution(input_shape[0], channels, 3, 1)]
    for stage in range(3):
        width = STEM_CHANNELS * widening * 2**stage
        for block in range(blocks):
            layers.append(Block(channels, width, stride=2 if stage and not block else 1))
            channels = width
    head = nn.Linear(channels, outputs)
    nn.init.kaiming_normal_(head.weight)
    nn.init.zeros_(head.bias)
    return nn.Sequential(*layers, _normalise_and_rectify(channels), SpatialMean(), head)


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight)
    return layer


def _normalise_and_rectify(channels: int) -> nn.Sequential:
    normalisation = nn.BatchNorm2d(channels)
    nn.init.uniform_(normalisation.weight)
    return nn.Sequential(normalisation, nn.ReLU(inplace=True))
