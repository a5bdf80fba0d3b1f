"""Regression problems whose true function is known, so that coverage can be counted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ntkvar.pnc.rows import Scaling
from ntkvar.seeds import named_rng

SINES_SIDE = 0.2
SINES_NOISE = 0.001
NOISE_TO_SIGNAL = 0.2

Corner = float | tuple[float, ...]


def sines(x: np.ndarray) -> np.ndarray:
    """Return `Σ sin x_i`."""
    return np.sin(x).sum(axis=1)


def draw_sines(points: int, dimension: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return inputs that are uniform in `[0, 0.2]^d`, and their noisy targets."""
    x = rng.uniform(0, SINES_SIDE, (points, dimension))
    return x, sines(x) + rng.normal(0, SINES_NOISE, points)


class Standardised(NamedTuple):
    """A draw of the sines problem, in units of the population's standard deviations."""

    x: np.ndarray
    y: np.ndarray
    queries: np.ndarray
    truth: np.ndarray
    noise_variance: float


def standardised_sines(
    points: int, dimension: int, queries: int, seed: int, training_set: int = 0
) -> Standardised:
    """Return a training set. All sets of one seed share their queries and their units."""
    population, targets = draw_sines(2**14, dimension, named_rng(seed, "population"))
    inputs, target = Scaling.of(population), Scaling.of(targets)
    x, y = draw_sines(points, dimension, named_rng(seed, "training set", training_set))
    at, _ = draw_sines(queries, dimension, named_rng(seed, "queries"))
    return Standardised(
        inputs.apply(x),
        target.apply(y),
        inputs.apply(at),
        target.apply(sines(at)),
        float(SINES_NOISE / target.std) ** 2,
    )


def _normal(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(len(x))


class Shape(NamedTuple):
    """A function on the unit cube, where it is queried, and its noise."""

    function: Callable[[np.ndarray], np.ndarray]
    dimension: int
    query_box: tuple[Corner, Corner] = (0.1, 0.9)
    unit_noise: Callable[[np.ndarray, np.random.Generator], np.ndarray] = _normal
    noise_std: float | None = None
    """What multiplies `unit_noise`; by default a fifth of the function's standard deviation."""
    points_factor: float = 1.0
    """Its training points, as a multiple of the study's."""

    def signal_std(self) -> float:
        """Return the standard deviation of the function over the cube."""
        return float(self.function(named_rng(0, "signal").random((2**14, self.dimension))).std())

    def draw_queries(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return points that are uniform between the corners of `query_box`."""
        return rng.uniform(*self.query_box, (count, self.dimension))

    def observe(self, x: np.ndarray, signal_std: float, rng: np.random.Generator) -> np.ndarray:
        """Return noisy values of the function."""
        noise_std = self.noise_std or NOISE_TO_SIGNAL * signal_std
        return self.function(x) + noise_std * self.unit_noise(x, rng)


def _damped_wave(x: np.ndarray) -> np.ndarray:
    return np.exp(-x[:, 0]) * np.cos(3 * np.pi * x[:, 0])


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.tanh(6 * (x[:, 0] - 0.4))


def _hill_and_hollow(x: np.ndarray) -> np.ndarray:
    u, v = 4 * x.T - 2
    return u * np.exp(-(u**2) - v**2)


def _friedman(x: np.ndarray) -> np.ndarray:
    a, b, c, d, e = x.T
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _step(x: np.ndarray) -> np.ndarray:
    return np.sign(x[:, 0] - 0.5)


def _parabola(x: np.ndarray) -> np.ndarray:
    return 10 * x[:, 0] ** 2


def _line(x: np.ndarray) -> np.ndarray:
    return 10 * x[:, 0]


def _sine_of_first(x: np.ndarray) -> np.ndarray:
    return np.sin(6 * x[:, 0])


def _exponential(x: np.ndarray) -> np.ndarray:
    return np.exp(4 * x[:, 0])


def _relative(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _exponential(x) * rng.standard_normal(len(x))


def _growing(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.sqrt(3) * x[:, 0] * rng.standard_normal(len(x))


def _heavy_tailed(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_t(3, len(x)) / np.sqrt(3)


SHAPES = {
    "damped wave (1 input)": Shape(_damped_wave, 1),
    "sigmoid (1 input)": Shape(_sigmoid, 1),
    "hill and hollow (2 inputs)": Shape(_hill_and_hollow, 2),
    "Friedman's function (5 inputs)": Shape(_friedman, 5),
    "damped wave, heavy-tailed noise": Shape(_damped_wave, 1, unit_noise=_heavy_tailed),
    "damped wave, where uneven noise is largest": Shape(_damped_wave, 1, (0.8, 0.95), _growing),
    "hill and hollow, on the hilltop": Shape(_hill_and_hollow, 2, ((0.66, 0.48), (0.7, 0.52))),
    "step, within 0.01 of the jump": Shape(_step, 1, (0.49, 0.51)),
    "damped wave, up to 0.3 past the data": Shape(_damped_wave, 1, (1.0, 1.3)),
    "parabola, 0.1 past the data": Shape(_parabola, 1, (1.1, 1.1), noise_std=0.5),
    "line, 0.3 past the data": Shape(_line, 1, (1.3, 1.3), noise_std=0.5),
    "sine, with 19 idle columns": Shape(_sine_of_first, 20, (0.0, 1.0), noise_std=0.1),
    "exponential, 20% relative noise, top tenth": Shape(
        _exponential, 1, (0.9, 1.0), _relative, noise_std=0.2, points_factor=1.5
    ),
}
