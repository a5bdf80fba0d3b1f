"""From prepared data sets to the arrays that one experiment trains and is evaluated on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ntkvar.config.base import suggest
from ntkvar.config.data import DataSettings
from ntkvar.data import pixels
from ntkvar.data.cautions import announce, on_range
from ntkvar.data.pixels import can_conform, conform, describe_shape, to_float
from ntkvar.data.prepared import Dataset
from ntkvar.errors import DataError, InputError
from ntkvar.seeds import named_rng

_TRANSPOSED_SET = "emnist"
_SAME_SCALE = 32  # The usual white levels, 1, 255 and 65,535, lie much further apart.


@dataclass(frozen=True, eq=False)
class Task:
    """Float32 inputs of one shape, with int64 labels `(N,)` or float32 values `(N, C)`."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    ood: dict[str, np.ndarray]
    classes: list[str]
    """Names, in the order of the labels; empty for regression."""
    notes: list[str]
    stand_in: bool
    scaling: list[list[float]] | None = None
    """With `standardise`, what each channel was shifted and then divided by."""

    def count_outputs(self, loss: str = "mse") -> int:
        """Return how many outputs a model needs. Under `mse`, two classes share one."""
        if not self.classes:
            return int(self.y_train.shape[1])
        return 1 if len(self.classes) == 2 and loss == "mse" else len(self.classes)


def make_task(
    settings: DataSettings, datasets: Mapping[tuple[str, str], Dataset], seed: int
) -> Task:
    """Draw and scale the points that `settings` ask for from `datasets[name, split]`.

    A set's draw depends only on the seed, its name and the classes kept, and a smaller draw is
    the start of a larger one. OOD sets that `datasets` lacks are left out.
    """
    if any((settings.train, split) not in datasets for split in ("train", "test")):
        raise InputError(f"'{settings.train}' is trained on, so it cannot be skipped.")
    used = {key: _orient(datasets[key], settings) for key in settings.datasets() if key in datasets}
    train, test = used[settings.train, "train"], used[settings.train, "test"]
    classes = _choose_classes(settings, train, test)
    shape = train.inputs.shape[1:]

    notes, inputs, targets = [], [], []
    for (name, split), dataset in used.items():
        order = named_rng(seed, "subset", name, split).permutation(len(dataset.inputs))
        if name == settings.train:
            labels = _relabel(dataset, classes)
            order = _draw(order[labels[order] >= 0] if classes else order, name, split, settings)
            targets.append(labels[order])
        else:
            order = _draw(order, name, split, settings)
        dataset = _on_scale_of(train, dataset)
        inputs.append(to_float(_fit_shape(dataset.inputs[order], shape, name)))
        # Features out of distribution may lie anywhere, but pixels share one range.
        far = on_range(inputs[0], inputs[-1]) if name == settings.train or len(shape) == 3 else []
        notes += [f"{name}: {note}" for note in (*_notes(dataset, shape), *far)]
    announce(notes)
    if np.array_equal(train.inputs, test.inputs):
        notes.append(f"{settings.train}: The test split is the same as the train split.")
    scaling = _standardise(inputs) if settings.standardise else None

    x_train, x_test, *ood = inputs
    ood_names = [name for name, _ in used if name != settings.train]
    return Task(
        x_train=x_train,
        y_train=targets[0],
        x_test=x_test,
        y_test=targets[1],
        ood=dict(zip(ood_names, ood, strict=True)),
        classes=classes,
        notes=list(dict.fromkeys(notes)),
        stand_in=any(dataset.stand_in for dataset in used.values()),
        scaling=scaling,
    )


def _orient(dataset: Dataset, settings: DataSettings) -> Dataset:
    if dataset.name != _TRANSPOSED_SET:
        return dataset
    if settings.emnist_orientation == "transposed":
        return replace(dataset, notes=[*dataset.notes, "Left transposed, as its files hold it."])
    upright = dataset.inputs.swapaxes(2, 3)
    return replace(dataset, inputs=upright, notes=[*dataset.notes, "Turned upright."])


def _on_scale_of(train: Dataset, dataset: Dataset) -> Dataset:
    """Let the training images decide an inferred scale, unless the set is plainly on another."""
    if not dataset.white_is_inferred or dataset.white_level == train.white_level:
        return dataset
    peak, train_peak = (to_float(d.inputs.max()[None])[0] * d.white_level for d in (dataset, train))
    if not train_peak / _SAME_SCALE < peak < train_peak * _SAME_SCALE:
        return dataset
    notes = [note for note in dataset.notes if not note.startswith(pixels.SCALE_NOTE)]
    inputs = to_float(dataset.inputs) * np.float32(dataset.white_level / train.white_level)
    notes.append(pixels.describe_scale(peak, train.white_level))
    return replace(dataset, inputs=inputs, notes=notes)


def _choose_classes(settings: DataSettings, train: Dataset, test: Dataset) -> list[str]:
    name = settings.train
    if train.targets is None or test.targets is None:
        split = "train" if train.targets is None else "test"
        raise DataError(
            f"'{name}' is trained on, and its {split} split has no labels. Give a folder with a "
            "subfolder for each class, an array 'labels' in the .npz, or a file as `targets`."
        )
    if train.targets.shape[1:] != test.targets.shape[1:]:
        raise DataError(
            f"'{name}' has {_describe_targets(train.targets)} in its train split and "
            f"{_describe_targets(test.targets)} in its test split. Check the files, or set `task`."
        )
    if not train.classes:
        if settings.classes:
            raise InputError(f"'{name}' has regression targets, so `classes` does not apply.")
        return []
    for label in settings.classes or test.classes:
        if label not in train.classes:
            asker = "`classes` lists" if settings.classes else f"The test split of '{name}' has"
            raise DataError(
                f"{asker} a class that the train split of '{name}' lacks: "
                f"{suggest(label, train.classes)}."
            )
    if len(train.classes) < 2:
        raise DataError(f"The train split of '{name}' has only the class '{train.classes[0]}'.")
    return list(settings.classes or train.classes)


def _describe_targets(targets: np.ndarray) -> str:
    return "class labels" if targets.ndim == 1 else f"{targets.shape[1]} value(s) a point"


def _relabel(dataset: Dataset, classes: list[str]) -> np.ndarray:
    """Number the labels by their names' places in `classes`, with −1 for those not there."""
    assert dataset.targets is not None
    if not classes:
        return dataset.targets
    places = {label: place for place, label in enumerate(classes)}
    return np.array([places.get(label, -1) for label in dataset.classes], np.int64)[dataset.targets]


def _draw(order: np.ndarray, name: str, split: str, settings: DataSettings) -> np.ndarray:
    key, size = ("size", settings.size) if split == "train" else ("eval_size", settings.eval_size)
    if len(order) < (size or 1):
        kept = settings.classes if name == settings.train else None
        among = f" in the classes {', '.join(kept)}" if kept else ""
        wanted = f"`{key}` asks for {size:,}" if size else "at least 1 is needed"
        raise DataError(
            f"The {split} split of '{name}' has {len(order):,} points{among}, and {wanted}."
        )
    return order[:size]


def _notes(dataset: Dataset, shape: tuple[int, ...]) -> list[str]:
    notes = [dataset.origin, *dataset.notes] if dataset.stand_in else list(dataset.notes)
    if (own := dataset.inputs.shape[1:]) != shape:
        notes.append(f"Converted from {describe_shape(own)} to {describe_shape(shape)}.")
    return notes


def _fit_shape(inputs: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    if inputs.shape[1:] == shape:
        return inputs
    if not can_conform(inputs.shape[1:], shape):
        raise DataError(
            f"The test points of '{name}' have the shape {describe_shape(inputs.shape[1:])}, "
            f"which cannot be brought to the training points' {describe_shape(shape)}."
        )
    return conform(inputs, shape)


def _standardise(inputs: list[np.ndarray]) -> list[list[float]]:
    """Shift and scale axis 1 of every array in place, by the statistics of the first."""
    # A channel at a time, since the statistics are taken in float64.
    scaling = []
    for channel in range(inputs[0].shape[1]):
        values = inputs[0][:, channel]
        mean, std = values.mean(dtype=np.float64), values.std(dtype=np.float64)
        divisor = 1.0 if values.min() == values.max() else std
        for array in inputs:
            array[:, channel] = (array[:, channel] - mean) / divisor
        scaling.append([float(mean), float(divisor)])
    return scaling
