"""The sizes of a job, from its settings alone: layers, points, and the steps to a stopping loss."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ntkvar.config.data import DatasetSource, DataSettings, Split
from ntkvar.config.training import ModelSettings, Training, Variant
from ntkvar.errors import InputError

# Of the built-in data sets that do not have ten.
CLASSES = {"cifar100": 100, "emnist": 26}

# The steps that linearised members of the variants plain, `c` and `a` took to the stopping loss,
# by the number of targets (points × outputs). They hardly depend on the width or the batch size.
MEASURED_TRAINING = Training(learning_rate=0.1, momentum=0.9, stop_loss=0.025)
MEASURED_STEPS = {
    ("mlp", "mnist"): {
        100: (60, 4, 70),
        1000: (380, 80, 600),
        10_000: (3900, 560, 7300),
        500_000: (60_000, 2000, 165_000),
    },
    ("cnn", "cifar10"): {
        100: (90, 70, 180),
        1000: (840, 700, 2700),
        3000: (4000, 3600, 15_000),
        10_000: (28_000, 27_000, 92_000),
    },
}
_COLUMN = {"plain": 0, "c": 1, "a": 2, "i": 2, "d": 2}


class Layer(NamedTuple):
    """A dense layer, or a convolution, which applies its weights at several `positions`."""

    fan_in: int
    units: int
    positions: int = 1

    @property
    def weights(self) -> int:
        """Its parameters, without the biases."""
        return self.fan_in * self.units


def _mlp(width: int, depth: int, shape: Sequence[int], outputs: int) -> Iterator[Layer]:
    yield from map(Layer, [math.prod(shape), *[width] * (depth - 2)], [width] * (depth - 1))
    yield Layer(width, outputs)


def _cnn(width: int, depth: int, shape: Sequence[int], outputs: int) -> Iterator[Layer]:
    channels, rows, columns = shape
    for index in range(depth - 1):
        if index % 2:
            rows, columns = math.ceil(rows / 2), math.ceil(columns / 2)
        yield Layer(9 * channels, width, rows * columns)
        channels = width
    yield Layer(channels * rows * columns, outputs)


def _wrn(width: int, depth: int, shape: Sequence[int], outputs: int) -> Iterator[Layer]:
    channels, rows, columns = 16, shape[1], shape[2]
    yield Layer(9 * shape[0], channels, rows * columns)
    for stage in range(3):
        units = 16 * width * 2**stage
        positions = math.ceil(rows / 2**stage) * math.ceil(columns / 2**stage)
        if channels != units:
            yield Layer(channels, units, positions)
        for _ in range((depth - 4) // 3):
            yield Layer(9 * channels, units, positions)
            channels = units
    yield Layer(channels, outputs)


def _alexnet(width: int, depth: int, shape: Sequence[int], outputs: int) -> Iterator[Layer]:
    channels, rows, columns = shape
    for multiple, shrinkage in (1, 1), (3, 2), (6, 4), (4, 4), (4, 4):
        yield Layer(9 * channels, multiple * width, (rows // shrinkage) * (columns // shrinkage))
        channels = multiple * width
    yield from _mlp(64 * width, 3, (channels, rows // 8, columns // 8), outputs)


LAYERS: dict[str, Callable[[int, int, Sequence[int], int], Iterator[Layer]]] = {
    "mlp": _mlp,
    "cnn": _cnn,
    "wrn": _wrn,
    "alexnet": _alexnet,
}


class Sizes(NamedTuple):
    """One network on one data set."""

    layers: tuple[Layer, ...]
    inputs: int
    """Numbers in one point."""
    points: int
    """Training points."""
    queries: int
    """Test and out-of-distribution points."""
    measured_steps: Mapping[int, tuple[int, ...]] | None = None
    is_guessed: bool = False

    @property
    def outputs(self) -> int:
        """The network's outputs."""
        return self.layers[-1].units

    @property
    def targets(self) -> int:
        """The rows of the training kernel."""
        return self.points * self.outputs

    def steps_to_stop(self, variant: Variant, training: Training) -> int | None:
        """Return the steps to the stopping loss, without a cap, if a like case was measured."""
        rate, threshold, usual = training.learning_rate, training.loss_threshold, MEASURED_TRAINING
        if not (self.measured_steps and rate and threshold and training.is_polynomial):
            return None
        sizes, steps = zip(*self.measured_steps.items(), strict=True)
        logs = np.interp(
            np.log(self.targets), np.log(sizes), np.log([row[_COLUMN[variant]] for row in steps])
        )
        measured = math.exp(logs) * max(1, self.targets / sizes[-1])
        # Descent follows the gradient flow at the speed rate / (1 − momentum).
        assert usual.learning_rate
        slowness = usual.learning_rate / rate * (1 - training.momentum) / (1 - usual.momentum)
        # Near the usual threshold, half the loss takes about four times the steps.
        depth = (usual.loss_threshold * training.target_scale**2 / threshold) ** 2
        scaled = round(measured * slowness * depth / training.step_factor)
        return max(1, scaled) + training.warmup_steps


class SplitSize(NamedTuple):
    """One split of a data set."""

    points: int
    shape: tuple[int, ...]
    """Of one input."""
    classes: int
    """0 for regression."""
    values: int = 0
    """The numbers to predict for one point, for regression."""


class Catalogue:
    """Gives the sizes that a config states, and guesses those of a user's own data and model."""

    guesses = True

    def __init__(self, datasets: Mapping[str, DatasetSource]) -> None:
        self.datasets = datasets

    def sizes(self, model: ModelSettings, data: DataSettings, loss: str = "mse") -> Sizes:
        """Return the sizes. Out-of-distribution sets that `datasets` lacks are left out."""
        train = self._split(data.train, "train")
        classes = len(data.classes or ()) or train.classes
        outputs = 1 if classes == 2 and loss == "mse" else classes or train.values
        share = min(1, classes / train.classes) if train.classes else 1
        tests = [int(share * self._split(data.train, "test").points)]
        tests += [self._split(name, "test").points for name in data.ood if name in self.datasets]
        if built_in := LAYERS.get(model.architecture):
            if built_in is not _mlp and len(train.shape) != 3:
                raise InputError(
                    f"The architecture {model.architecture} takes images, and the inputs of "
                    f"'{data.train}' have the shape {train.shape}. Use mlp, or your own model."
                )
            layers = tuple(built_in(model.width, model.depth, train.shape, outputs))
        else:
            layers = self.own_layers(model, train.shape, outputs)
        return Sizes(
            layers,
            math.prod(train.shape),
            data.size or math.ceil(share * train.points),
            sum(min(size, data.eval_size or size) for size in tests),
            MEASURED_STEPS.get((model.architecture, data.train)),
            is_guessed=self.guesses and not (built_in and self.datasets[data.train].official),
        )

    def own_split(self, name: str, split: Split) -> SplitSize:
        """Return the size of a user's own data: a guess at images like CIFAR-10's."""
        return SplitSize(10_000, (3, 32, 32), 10)

    def own_layers(
        self, model: ModelSettings, shape: tuple[int, ...], outputs: int
    ) -> tuple[Layer, ...]:
        """Return the layers of a user's own model: a guess at a WRN-16-4."""
        return tuple(_wrn(4, 16, shape, outputs))

    def _split(self, name: str, split: Split) -> SplitSize:
        if not (official := self.datasets[name].official):
            return self.own_split(name, split)
        listed = official.splits.get(split)
        return SplitSize(listed.count if listed else 0, official.shape, CLASSES.get(name, 10))
