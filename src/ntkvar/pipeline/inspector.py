"""The true sizes of a user's own data and model, from reading the one and running the other."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from ntkvar.adapters import calling
from ntkvar.adapters.factory import call_factory, model_factory
from ntkvar.config.data import Split
from ntkvar.config.training import ModelSettings
from ntkvar.data.prepare import prepare
from ntkvar.pipeline.estimate import kept_datasets
from ntkvar.runtime.config import Config
from ntkvar.runtime.sizes import Catalogue, Layer, SplitSize

aten = torch.ops.aten
# The place of the right-hand matrix among the arguments of each product.
RIGHT_OPERAND = {aten.mm: 1, aten.bmm: 1, aten.addmm: 2, aten.baddbmm: 2}
TRACED_POINTS = 2


class Inspector(Catalogue):
    """Reads each of the user's data sets once, and runs each of their models once."""

    guesses = False

    def __init__(self, config: Config) -> None:
        super().__init__(kept_datasets(config))
        self._cache = config.cache
        self._splits: dict[tuple[str, Split], SplitSize] = {}
        self._layers: dict[str, tuple[Layer, ...]] = {}
        sys.path.append(str(Path.cwd()))  # as in a job, for a user's `module:function`

    def own_split(self, name: str, split: Split) -> SplitSize:
        if (name, split) not in self._splits:
            source = self.datasets[name]
            data = prepare(
                name, split, source, embedded=False, data_dir=None, cache_dir=self._cache
            )
            values = 0 if data.classes or data.targets is None else data.targets.shape[1]
            size = SplitSize(len(data.inputs), data.inputs.shape[1:], len(data.classes), values)
            self._splits[name, split] = size
        return self._splits[name, split]

    def own_layers(
        self, model: ModelSettings, shape: tuple[int, ...], outputs: int
    ) -> tuple[Layer, ...]:
        if (key := repr((model, shape))) not in self._layers:
            network = call_factory(model_factory(model, shape, outputs), seed=0)
            self._layers[key] = trace_layers(network, shape)
        return self._layers[key]


def trace_layers(model: nn.Module, shape: Sequence[int]) -> tuple[Layer, ...]:
    """Return each matrix product and convolution of a forward pass as a layer."""
    x = calling.as_inputs(torch.zeros(TRACED_POINTS, *shape), model)
    # Fused layers would hide their products, and `differentiable` avoids them.
    with calling.evaluation_mode(model), calling.differentiable(model):
        outputs = calling.count_outputs(model, x)
        with torch.no_grad(), _Tracer() as tracer:
            calling.outputs(model, x)
    # The counts take the number of outputs from the last layer.
    ends_in_outputs = tracer.layers and tracer.layers[-1].units == outputs
    return (*tracer.layers, *([] if ends_in_outputs else [Layer(1, outputs)]))


class _Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.layers: list[Layer] = []

    def __torch_dispatch__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **kwargs or {})
        operator = getattr(func, "overloadpacket", None)
        if operator in RIGHT_OPERAND:
            self._add(args[RIGHT_OPERAND[operator]].shape[-2], result.shape[-1], result)
        elif operator is aten.convolution:
            self._add(args[1].numel() // result.shape[1], result.shape[1], result)
        return result

    def _add(self, fan_in: int, units: int, result: Tensor) -> None:
        self.layers.append(Layer(fan_in, units, max(1, result.numel() // units // TRACED_POINTS)))
