"""neural-tangents at its fastest: `implementation=3`, `vmap_axes=0`, compiled ahead of time.

This file runs in that library's own environment.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.worker import Inputs, Work
from ntkvar.experiments.neural_tangents.adapter import Network, load


@contextmanager
def conditions(device: str) -> Iterator[None]:
    """Use the device, in full float32. jax takes a thread for each core that it may run on."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # our side shares the GPU
    jax.config.update("jax_platforms", "cpu" if device == "cpu" else "cuda,cpu")
    with jax.default_matmul_precision("highest"):
        yield


def kernel(inputs: Inputs, device: str, trace_axes: tuple[int, ...] = ()) -> Work:
    """Return the work of the whole NTK."""
    network = _network(inputs)
    arguments = jnp.asarray(network.inputs(inputs["x"])), None, _draw(inputs, "member0")
    compiled = jax.jit(_kernel_fn(network, trace_axes)).lower(*arguments).compile()
    return lambda: np.asarray(compiled(*arguments))


def traced_kernel(inputs: Inputs, device: str) -> Work:
    """Return the work of the NTK's trace, which the library divides by the number of outputs."""
    mean = kernel(inputs, device, trace_axes=(-1,))
    return lambda: mean() * inputs["outputs"].item()


def linearised_members(inputs: Inputs, device: str) -> Work:
    """Return the work of the variants plain, `c` and `a` of two members, from three kernels."""
    network, training = _network(inputs), json.loads(inputs["training"].item())
    apply_fn, kernel_fn = network.apply_fn(), _kernel_fn(network)
    # Momentum lengthens each step, and the library's loss has a factor of ½ that ours lacks.
    time = 2 * training["epochs"] * training["learning_rate"] / (1 - training["momentum"])

    x, x_test = (jnp.asarray(network.inputs(inputs[name])) for name in ("x", "x_test"))
    y = jnp.asarray(inputs["y"])
    *own, shared = (_draw(inputs, name) for name in ("member0", "member1", "shared"))
    function_of = jax.jit(lambda draw: (apply_fn(draw, x), apply_fn(draw, x_test)))
    zero = jax.tree.map(jnp.zeros_like, function_of(shared))
    within = jax.jit(kernel_fn).lower(x, None, shared).compile()
    across = jax.jit(kernel_fn).lower(x_test, x, shared).compile()

    def fit(start: Any, initial: list[Any]) -> list[np.ndarray]:
        """Train with one kernel, and one diagonalisation of it, from several initial functions."""
        # The library diagonalises outside any trace, so `predict` cannot be compiled with it.
        predict = load().predict.gradient_descent_mse(within(x, None, start), y, trace_axes=())
        test_kernel = across(x_test, x, start)
        return [np.asarray(predict(time, *function, test_kernel)[1]) for function in initial]

    def work() -> np.ndarray:
        functions = [function_of(draw) for draw in own]
        rows = []
        for draw, function, a in zip(own, functions, fit(shared, functions), strict=True):
            rows += [*fit(draw, [function, zero]), a]
        return np.stack(rows)

    return work


def _network(inputs: Inputs) -> Network:
    model = json.loads(inputs["model"].item())
    keys = ("architecture", "depth", "width", "activation", "sharpness")
    return Network(outputs=inputs["outputs"].item(), **{key: model[key] for key in keys})


def _draw(inputs: Inputs, name: str) -> Any:
    network = _network(inputs)
    tensors = [inputs[f"{name}.{index}"] for index in range(2 * network.depth)]
    return jax.tree.map(jnp.asarray, network.parameters(tensors, inputs["x"].shape))


def _kernel_fn(network: Network, trace_axes: tuple[int, ...] = ()) -> Any:
    options = {"trace_axes": trace_axes, "vmap_axes": 0, "implementation": 3}
    return load().empirical_ntk_fn(network.apply_fn(), **options)
