"""Finding the layers whose share of the kernel has a closed form.

A dense or convolutional layer applies one matrix at `T` positions, so its gradient is
`Σ_t δ_t a_tᵀ`: inputs `a` and output sensitivities `δ` say everything about it (eq. 66).
An embedding is a dense layer on one-hot inputs.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import outputs
from ntkvar.adapters.check import graph_nodes
from ntkvar.adapters.inputs import Inputs
from ntkvar.models.parameterised import ScaledConv2d

WeightLayer = nn.Linear | nn.Conv2d | nn.Embedding
Observer = Callable[[WeightLayer, Tensor, Tensor], Tensor | None]

# Patches that each start a cache line are written and multiplied a quarter faster.
ROW_ALIGNMENT = 16


@dataclass(frozen=True)
class Layer:
    """A layer that is called once, and whose parameters nothing else uses."""

    module: WeightLayer
    output_shape: torch.Size
    """For a batch of one point."""
    channels_last: bool
    """Whether it is a convolution whose output has that order in memory."""

    @cached_property
    def units(self) -> int:
        """Outputs at each position."""
        return len(self._as_matrix(self.module.weight))

    @cached_property
    def positions(self) -> int:
        """How often the weights are applied to one point."""
        return self.output_shape.numel() // self.units

    @property
    def has_bias(self) -> bool:
        """Whether a bias is trained."""
        return self._bias is not None and self._bias.requires_grad

    @cached_property
    def fan_in(self) -> int:
        """Inputs at each position, the bias's constant included."""
        return self.module.weight.numel() // self.units + self.has_bias

    def prefers_gram(self, entries: int, allowance: int = 1) -> bool:
        """Whether Gram matrices cost under `allowance` times as much as products of gradients.

        Each pair of points needs `entries` of the kernel: `C²`, or `C` for its diagonal or trace.
        """
        as_gram = self.positions**2 * (self.fan_in + entries * self.units)
        return self.positions == 1 or as_gram < allowance * entries * self.units * self.fan_in

    def activations(self, inputs: Tensor, dtype: torch.dtype) -> Tensor:
        """Arrange the layer's inputs for `n` points as `(n, positions, fan_in)`."""
        if isinstance(self.module, nn.Embedding):
            tokens = inputs.reshape(len(inputs), -1, 1).long()
            one_hot = tokens.new_zeros(*tokens.shape[:2], self.fan_in, dtype=dtype)
            if (padding := self.module.padding_idx) is None:
                return one_hot.scatter_(2, tokens, 1)
            return one_hot.scatter_(2, tokens, (tokens != padding).to(dtype))
        inputs = inputs.to(dtype)
        patches, stride = inputs, self.fan_in
        if isinstance(self.module, nn.Conv2d):
            patches, stride = _patches(self.module, inputs), stride + -stride % ROW_ALIGNMENT
        arranged = inputs.new_empty(len(inputs), self.positions, stride)[..., : self.fan_in]
        weighted = self.fan_in - self.has_bias
        arranged[..., :weighted].view(patches.shape).copy_(patches)
        arranged[..., weighted:] = 1
        return arranged

    def sensitivities(self, gradients: Tensor) -> Tensor:
        """Arrange `∂ output / ∂ layer's output` as `(n, outputs, positions, units)`."""
        if isinstance(self.module, nn.Conv2d):
            gradients = gradients.movedim(-3, -1)
        return gradients.reshape(*gradients.shape[:2], self.positions, self.units)

    def arranged(self, gradient_of: Mapping[Tensor, Tensor]) -> Tensor:
        """Arrange the gradients of the layer's parameters as `δᵀ a` is: `(units, fan_in)`."""
        parts = [self._as_matrix(gradient_of[self.module.weight]).movedim(1, -1).flatten(1)]
        if self._bias is not None and self.has_bias:
            parts.append(gradient_of[self._bias][:, None])
        return torch.cat(parts, dim=1)

    @property
    def _bias(self) -> Tensor | None:
        return getattr(self.module, "bias", None)

    def _as_matrix(self, weight: Tensor) -> Tensor:
        """Put the units first."""
        return weight.T if isinstance(self.module, nn.Embedding) else weight


def find_layers(model: nn.Module, x: Inputs) -> list[Layer]:
    """Trace one point, and return the layers whose closed form is exact."""
    calls: list[Layer] = []

    def note(module: WeightLayer, inputs: Tensor, output: Tensor) -> None:
        channels_last = isinstance(module, nn.Conv2d) and output.ndim == 4 and output.stride(1) == 1
        calls.append(Layer(module, output.shape, channels_last))

    with torch.enable_grad(), observing(_standard_layers(model), note):
        uses = _parameter_uses(outputs(model, x[:1]))
    times_called = Counter(layer.module for layer in calls)
    return [
        layer
        for layer in calls
        if times_called[layer.module] == 1
        and all(uses[id(p)] == 1 for p in layer.module.parameters() if p.requires_grad)
    ]


@contextmanager
def observing(modules: Iterable[WeightLayer], observer: Observer) -> Iterator[None]:
    """Show `observer` each module's input and output; what it returns replaces the output."""

    def hook(module: WeightLayer, args: tuple, kwargs: dict, output: Tensor) -> Tensor | None:
        return observer(module, args[0] if args else kwargs["input"], output)

    with ExitStack() as stack:
        for module in modules:
            # First in line, to see the output before any hook of the user's changes it.
            register = partial(module.register_forward_hook, prepend=True, with_kwargs=True)
            stack.enter_context(register(hook))
        yield


def _patches(module: nn.Conv2d, inputs: Tensor) -> Tensor:
    """Return a view of every patch, with the channels last: whole runs of it are then copied."""
    assert not isinstance(module.padding, str)
    images = inputs.reshape(-1, *inputs.shape[-3:]).movedim(1, -1)
    (rows, columns), (n, height, width, channels) = module.padding, images.shape
    # Not `functional.pad`, which would first fill the inside with zeros too.
    patches = images.new_empty(n, height + 2 * rows, width + 2 * columns, channels)
    patches[:, :rows] = patches[:, rows + height :] = 0
    patches[:, :, :columns] = patches[:, :, columns + width :] = 0
    inside = patches[:, rows : rows + height, columns : columns + width]
    torch.mul(images, module.factor if isinstance(module, ScaledConv2d) else 1, out=inside)
    geometry = zip(module.kernel_size, module.dilation, module.stride, strict=True)
    for axis, (size, dilation, stride) in enumerate(geometry, start=1):
        patches = patches.unfold(axis, (size - 1) * dilation + 1, stride)[..., ::dilation]
    return patches.movedim(3, -1)


def _standard_layers(model: nn.Module) -> Iterator[WeightLayer]:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            is_standard = (
                type(module).forward in (nn.Conv2d.forward, ScaledConv2d.forward)
                and type(module)._conv_forward is nn.Conv2d._conv_forward
                and module.groups == 1
                and module.padding_mode == "zeros"
                and not isinstance(module.padding, str)
            )
        elif isinstance(module, nn.Linear):
            is_standard = type(module).forward is nn.Linear.forward
        elif isinstance(module, nn.Embedding):
            is_standard = type(module).forward is nn.Embedding.forward and not (
                module.max_norm or module.scale_grad_by_freq
            )
        else:
            continue
        # Weight normalisation and the like compute the weight from parameters of other names.
        names = {name for name, _ in module.named_parameters()} - {"bias"}
        is_standard = is_standard and "forward" not in vars(module)
        if is_standard and names == {"weight"} and module.weight.requires_grad:
            yield module


def _parameter_uses(output: Tensor) -> Counter[int]:
    """Count the edges of the autograd graph that end in each parameter, by its `id`."""
    ends = (end for node in graph_nodes(output) for end, _ in node.next_functions)
    return Counter(id(end.variable) for end in ends if hasattr(end, "variable"))
