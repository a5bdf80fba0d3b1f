"""Runs inside the neural-tangents environment: `python adapter.py REQUESTS.npz ANSWERS.npz`.

This file imports nothing of ntkvar, and nothing in the main environment imports it. Other
programs of that environment, such as a benchmark, can use `load` and `Network`.
"""

import json
import math
import os
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

WEIGHT_STD = math.sqrt(2)
# Their mixture is within 1e-5 of the logistic distribution function.
NORMALS_IN_MIXTURE = 5
_IMAGE_LAYOUT = ("NCHW", "OIHW", "NCHW")


def load() -> Any:
    """Import neural-tangents 0.6.5 on jax 0.4.38, without TensorFlow."""
    import jax.extend
    from jax.interpreters import ad

    # Only `experimental` needs TensorFlow. The two attributes have left jax since the release.
    sys.modules.setdefault("neural_tangents.experimental", types.ModuleType("experimental"))
    ad.source_info_util = jax.extend.source_info_util
    ad.config = types.SimpleNamespace(jax_enable_checks=False)
    import neural_tangents

    return neural_tangents


@dataclass(frozen=True)
class Network:
    """The MLP or CNN of `ntkvar.models.parameterised`, written in `stax`.

    At stride 2, `stax` pads an even side at its end, and torch in effect at its start. The two
    networks are therefore equal on mirrored images with mirrored weights.
    """

    architecture: str
    depth: int
    width: int
    outputs: int
    bias_std: float = 1.0
    activation: str = "relu"
    sharpness: float = 1.0

    def inputs(self, x: np.ndarray) -> np.ndarray:
        """Convert inputs as the torch network takes them."""
        return _mirror(x) if self.architecture == "cnn" else x.reshape(len(x), -1)

    def parameters(self, tensors: list[np.ndarray], image_shape: tuple[int, ...]) -> list[Any]:
        """Convert the torch network's weights and biases, in its order."""
        *hidden, (head, head_bias) = zip(tensors[::2], tensors[1::2], strict=True)
        if self.architecture == "cnn":
            sides = [math.ceil(side / 2 ** (len(hidden) // 2)) for side in image_shape[-2:]]
            head = _mirror(head.reshape(len(head), -1, *sides)).reshape(head.shape)
            converted = [(_mirror(w), b.reshape(1, -1, 1, 1)) for w, b in hidden]
        else:
            converted = [(w.T, b[None]) for w, b in hidden]
        layers = [entry for pair in converted for entry in (pair, ())]
        return [*layers, (), (head.T, head_bias[None])]

    def apply_fn(self) -> Callable[..., Any]:
        """Return the finite network. `stax` multiplies each bias by `b_std`; ours is not scaled."""
        return load().stax.serial(*self._layers(1.0, lambda layer: layer))[1]

    def kernel_fn(self) -> Callable[..., Any]:
        """Return the infinite-width kernels. A bias adds 1 to our NTK, and `b_std²` to theirs."""
        stax = load().stax

        def add_missing_share(kernel: Any, **_: Any) -> Any:
            return kernel.replace(ntk=kernel.ntk + 1 - self.bias_std**2)

        correction = stax.layer(lambda: (*stax.Identity()[:2], add_missing_share))()
        layers = self._layers(self.bias_std, lambda layer: stax.serial(layer, correction))
        return stax.serial(*layers)[2]

    def _layers(self, b_std: float, wrap: Callable[[Any], Any]) -> list[Any]:
        stax = load().stax
        scales = {"W_std": WEIGHT_STD, "b_std": b_std}
        layers = []
        for index in range(self.depth - 1):
            if self.architecture == "cnn":
                strides = (1 + index % 2,) * 2
                layer = stax.Conv(
                    self.width, (3, 3), strides, "SAME", dimension_numbers=_IMAGE_LAYOUT, **scales
                )
            else:
                layer = stax.Dense(self.width, **scales)
            layers += [
                wrap(layer),
                stax.Relu() if self.activation == "relu" else softplus(self.sharpness),
            ]
        return [*layers, stax.Flatten(), wrap(stax.Dense(self.outputs, **scales))]


def softplus(sharpness: float) -> Any:
    """Return the `stax` layer `softplus(βx) / β`.

    That is the mean of `relu(x + ε / β)` over a logistic `ε`, which is a normal variable of random
    variance. So its kernels are ReLU's closed forms, with a quadrature over the two variances.
    Unlike a quadrature over `x`, this needs no more nodes for a sharper corner or larger inputs.
    """
    import jax
    import jax.numpy as jnp

    variances, weights = logistic_mixture()
    added, shares = variances / sharpness**2, np.outer(weights, weights) / (2 * math.pi)

    def moments(covariance: Any, variance1: Any, variance2: Any) -> tuple[Any, Any]:
        """Return the means of `φ(u) φ(v)` and of `φ̇(u) φ̇(v)`."""
        root = jnp.sqrt(jnp.abs(jnp.outer(variance1 + added, variance2 + added) - covariance**2))
        both_active = jnp.sum(shares * jnp.arctan2(root, -covariance))
        return jnp.sum(shares * root) + covariance * both_active, both_active

    return load().stax.Elementwise(
        lambda x: jax.nn.softplus(sharpness * x) / sharpness,
        nngp_fn=lambda *pair: moments(*pair)[0],
        d_nngp_fn=lambda *pair: moments(*pair)[1],
    )


def logistic_mixture() -> tuple[np.ndarray, np.ndarray]:
    """Return the variances and weights of centred normals that mix to a standard logistic.

    Half the deviation has Kolmogorov's distribution. This is Gauss's rule for its logarithm.
    """
    from scipy.stats import kstwobign

    logs = np.linspace(-2, 2, 401)
    density = kstwobign.pdf(np.exp(logs)) * np.exp(logs)
    powers = np.vander(logs, NORMALS_IN_MIXTURE, increasing=True)
    polynomials = np.linalg.qr(np.sqrt(density)[:, None] * powers).Q
    nodes, vectors = np.linalg.eigh(polynomials.T * logs @ polynomials)
    return 4 * np.exp(2 * nodes), vectors[0] ** 2


def _mirror(images: np.ndarray) -> np.ndarray:
    return images[..., ::-1, ::-1]


def infinite(network: Network, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Return one output's NNGP and NTK between all points of `x`."""
    import jax

    kernel_fn, x = network.kernel_fn(), network.inputs(arrays["x"])
    # Row by row: a convolution's kernel holds a number for each pair of images and each pixel.
    row = jax.jit(lambda points: kernel_fn(points[:1], points, ("nngp", "ntk")))
    kernels = np.empty((2, len(x), len(x)))
    for i in range(len(x)):
        # Going half way round gives each pair once, in one shape to compile.
        others = (i + np.arange(len(x) // 2 + 1)) % len(x)
        kernels[:, i, others] = kernels[:, others, i] = np.concatenate(row(x[others]))
    return {"nngp": kernels[0], "ntk": kernels[1]}


def finite(network: Network, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Return the empirical kernel on `x`, and the fit to `y` on its first points at the rest."""
    import jax

    nt, apply_fn = load(), network.apply_fn()
    tensors = [arrays[f"parameter{index}"] for index in range(2 * network.depth)]
    kernel_fn = nt.empirical_ntk_fn(apply_fn, trace_axes=(), vmap_axes=0, implementation=3)

    x, n = network.inputs(arrays["x"]), len(arrays["y"])
    parameters = network.parameters(tensors, arrays["x"].shape)
    kernel = np.asarray(jax.jit(kernel_fn)(x, None, parameters))
    initial = np.asarray(jax.jit(apply_fn)(parameters, x))
    predict = nt.predict.gradient_descent_mse(kernel[:n, :n], arrays["y"], trace_axes=())
    _, prediction = predict(None, initial[:n], initial[n:], kernel[n:, :n])
    return {"kernel": kernel, "prediction": prediction}


def main(requests_path: str, answers_path: str) -> None:
    """Answer each request in float64, on one thread so that the bytes repeat."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["JAX_ENABLE_X64"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    answers: dict[str, Any] = {}
    with np.load(requests_path) as stored:
        for index, request in enumerate(json.loads(stored["header.json"])["requests"]):
            arrays = {name: stored[f"{index}.{name}"] for name in request["arrays"]}
            answer = {"infinite": infinite, "finite": finite}[request["question"]]
            for name, value in answer(Network(**request["network"]), arrays).items():
                answers[f"{index}.{name}"] = np.asarray(value)
    np.savez(answers_path, **answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
