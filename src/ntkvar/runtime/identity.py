"""Identifying a user's model by what it builds: one seeded draw, and the source that made it.

That covers whatever the factory reads or imports, such as a checkpoint.
"""

import json
import pickle
import re
import sys
import sysconfig
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.dropout import _DropoutNd

from ntkvar.adapters.calling import bare_outputs, predict, trainable
from ntkvar.adapters.conversion import as_inputs
from ntkvar.adapters.draws import draw_model
from ntkvar.adapters.factory import model_factory, seeded
from ntkvar.config.training import ModelSettings
from ntkvar.data.task import make_task
from ntkvar.results.store import ModelIdentity
from ntkvar.runtime.code import source_hash
from ntkvar.storage import fingerprint

PROBE_POINTS = 4
OUTPUTS_KEPT = 32
WEIGHTS_SAMPLED = 4096
_INSTALLED = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_LOADED_BEFORE = frozenset(sys.modules)


@dataclass(frozen=True)
class _Draw:
    network: nn.Module
    tensors: dict[str, Tensor]
    outputs: Tensor
    training: Tensor
    """The outputs in training mode, and the norm of each gradient."""


def identify(model: ModelSettings, x: np.ndarray, device: torch.device) -> ModelIdentity:
    """Return the identity of the user's model, whose training inputs are `x`."""
    return _examine(model, x, device)[0]


def _examine(
    model: ModelSettings, x: np.ndarray, device: torch.device
) -> tuple[ModelIdentity, list[Path]]:
    draw, again = (_draw(model, x[:PROBE_POINTS], device) for _ in range(2))
    # What the seed does not decide, such as memory that is never filled, identifies nothing.
    tensors = [t for name, t in draw.tensors.items() if torch.equal(t, again.tensors[name])]
    outputs = draw.outputs if torch.equal(draw.outputs, again.outputs) else torch.zeros(0)
    training = draw.training if torch.equal(draw.training, again.training) else torch.zeros(0)
    network = draw.network
    layout = fingerprint(
        {name: list(tensor.shape) for name, tensor in draw.tensors.items()},
        list(trainable(network)),
        [layer.p for layer in network.modules() if isinstance(layer, _DropoutNd)],
    )
    files = _source_files(model.architecture, network)
    digest = fingerprint(
        source_hash(files),
        re.sub(r" at 0x\w+", "", repr(network)),
        layout,
        *(t.contiguous().view(torch.uint8).numpy() for t in (*tensors, outputs, training)),
    )
    rounding = max(torch.finfo(t.dtype).eps for t in network.parameters() if t.is_floating_point())
    identity = ModelIdentity(
        digest=digest,
        layout=layout,
        weights=sum(map(_checksum, tensors)),
        outputs=outputs[:OUTPUTS_KEPT].tolist(),
        tolerance=max(1e-3, 8 * rounding),
    )
    return identity, files


def _draw(model: ModelSettings, x: np.ndarray, device: torch.device) -> _Draw:
    # Training gives the same warnings, and keeps them with the results.
    with warnings.catch_warnings(action="ignore"), seeded(0, device):
        network = draw_model(model_factory(model, x.shape[1:], 1), 0, "identity").to(device)
        inputs = as_inputs(x, network)
        outputs = _flat(predict(network, inputs, len(x)))
        state = network.state_dict() | dict(network.named_buffers())
        for prefix, layer in network.named_modules():  # a lookup table may be a plain attribute
            state |= {f"{prefix}.{key}": value for key, value in vars(layer).items()}
        tensors = {name: _flat(value) for name, value in state.items() if isinstance(value, Tensor)}
        return _Draw(network, tensors, outputs, _training_pass(network, inputs))


def _training_pass(network: nn.Module, x: Tensor) -> Tensor:
    """Run what only training runs, such as a dropout whose rate is read from a file."""
    try:
        outputs = bare_outputs(network.train(), x)
        parameters = list(trainable(network).values())
        gradients = torch.autograd.grad(outputs.square().sum(), parameters, materialize_grads=True)
    except Exception:  # If training fails too, it names the cause.
        return torch.zeros(0)
    return torch.cat([_flat(outputs), *(_flat(g).norm()[None] for g in gradients)])


def _flat(tensor: Tensor) -> Tensor:
    dense = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
    real = torch.view_as_real(dense) if dense.is_complex() else dense
    return real.cpu().flatten().nan_to_num(0, 0, 0)


def _checksum(tensor: Tensor) -> float:
    """Return a number near 1 in size, which rounding hardly moves and any real change does."""
    sample = tensor[:: len(tensor) // WEIGHTS_SAMPLED + 1].double()
    projection = sample @ torch.arange(len(sample), dtype=torch.float64).cos()
    return float(projection / sample.norm().clamp(min=1e-30) + tensor.double().norm().log1p())


def _source_files(architecture: str, network: nn.Module) -> list[Path]:
    """Return the user's files that are loaded, and those of the factory's and layers' packages."""
    factory = architecture.partition(":")[0]
    layers = {cls.__module__ for layer in network.modules() for cls in type(layer).__mro__}
    files = []
    for name, module in sorted(sys.modules.items()):
        package = name.partition(".")[0]
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        if package in ("ntkvar", "torch") or not file.is_file():
            continue
        is_library = _INSTALLED & set(file.parts) or file.is_relative_to(_STANDARD_LIBRARY)
        is_users = package == factory.partition(".")[0] or not is_library
        if name == factory or name in layers or (is_users and name not in _LOADED_BEFORE):
            files.append(file)
    return files


def _print_digest() -> None:
    """Print the digest and source files of the model in a request from `ntkvar.pipeline.plan`."""
    unit, seed, readers = pickle.load(sys.stdin.buffer)
    sys.path.append(str(Path.cwd()))
    torch.set_num_threads(1)
    task = make_task(unit.data, {key: read() for key, read in readers.items()}, seed)
    identity, files = _examine(unit.model, task.x_train, torch.device("cpu"))
    print("\n" + json.dumps([identity["digest"], list(map(str, files))]))


if __name__ == "__main__":
    _print_digest()
