"""The paper's MLP and CNN in the NTK parameterisation: `z = σ_w / √fan_in · W x + b`.

The factor goes on whichever is smaller: a dense layer's input, or a convolution's weights.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor, nn

from ntkvar.config.training import Activation
from ntkvar.models.layers import ChannelsLast, Softplus

WEIGHT_STD = math.sqrt(2)

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "softplus": Softplus,
    "tanh": nn.Tanh,
    "gelu": nn.GELU,
}


class Scale(nn.Module):
    """Multiply by `σ_w / √fan_in`."""

    def __init__(self, fan_in: int) -> None:
        super().__init__()
        self.factor = WEIGHT_STD / math.sqrt(fan_in)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factor


class NormalLinear(nn.Linear):
    """A dense layer whose parameters start standard normal."""

    def reset_parameters(self) -> None:
        _draw_standard_normal(self)


class ScaledConv2d(nn.Conv2d):
    """A convolution whose parameters start standard normal, and which applies the factor."""

    @property
    def factor(self) -> float:
        """`σ_w / √fan_in`."""
        return WEIGHT_STD / math.sqrt(self.in_channels * math.prod(self.kernel_size))

    def reset_parameters(self) -> None:
        _draw_standard_normal(self)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight * self.factor, self.bias)


def mlp(
    input_shape: Sequence[int],
    outputs: int,
    *,
    width: int,
    depth: int,
    activation: Activation = "relu",
    bias_std: float = 1.0,
    sharpness: float = 1.0,
) -> nn.Sequential:
    """Return an MLP with `depth` weight layers: `depth=2` has one hidden layer."""
    layers: list[nn.Module] = [nn.Flatten()]
    features = math.prod(input_shape)
    for _ in range(depth - 1):
        layers += [*_dense(features, width, bias_std), _activation(activation, sharpness)]
        features = width
    return nn.Sequential(*layers, *_dense(features, outputs, bias_std))


def cnn(
    input_shape: Sequence[int],
    outputs: int,
    *,
    width: int,
    depth: int,
    activation: Activation = "relu",
    bias_std: float = 1.0,
    sharpness: float = 1.0,
) -> nn.Sequential:
    """Return `depth − 1` padded 3×3 convolutions, every second at stride 2, and a dense layer."""
    layers: list[nn.Module] = [ChannelsLast()]
    channels, rows, columns = input_shape
    for index in range(depth - 1):
        stride = 1 + index % 2
        convolution = ScaledConv2d(channels, width, 3, stride, padding=1)
        layers += [_with_bias_std(convolution, bias_std), _activation(activation, sharpness)]
        channels, rows, columns = width, math.ceil(rows / stride), math.ceil(columns / stride)
    head = _dense(channels * rows * columns, outputs, bias_std)
    return nn.Sequential(*layers, nn.Flatten(), *head)


def _activation(name: Activation, sharpness: float) -> nn.Module:
    return Softplus(sharpness) if name == "softplus" else ACTIVATIONS[name]()


def _dense(inputs: int, units: int, bias_std: float) -> list[nn.Module]:
    return [Scale(inputs), _with_bias_std(NormalLinear(inputs, units), bias_std)]


def _with_bias_std(layer: NormalLinear | ScaledConv2d, bias_std: float) -> nn.Module:
    assert layer.bias is not None
    layer.bias.detach().mul_(bias_std)
    return layer


def _draw_standard_normal(layer: nn.Module) -> None:
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
