"""From prepared data sets to the arrays that one experiment trains and is evaluated on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from ntkvar.config.base import suggest
from ntkvar.config.data import DataSettings
from ntkvar.data.pixels import (
    can_conform,
    check_pixel_range,
    check_pixel_scale,
    conform,
    is_far,
    on_scale_of,
    to_float,
)
from ntkvar.data.prepared import WORDING, Dataset, describe_shape
from ntkvar.data.tables import match_table
from ntkvar.errors import DataError, InputError
from ntkvar.notes import Note
from ntkvar.progress import logger
from ntkvar.seeds import named_rng

_TRANSPOSED_SET = "emnist"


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
    notes: list[Note]
    stand_in: bool
    scaling: list[list[float]] | Literal["per_image"] | None = None
    """What each channel or feature was shifted and then divided by, if it was standardised."""
    columns: list[str] | None = None
    """The names of the features, if they come from a CSV file."""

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

    if np.array_equal(train.inputs, test.inputs):
        raise DataError(
            f"The test split of '{settings.train}' is the same as its train split. Leave out "
            "`test` to hold out a share of the points, or give another file."
        )
    if not settings.standardise:
        check_pixel_scale(train)

    notes, inputs, targets = [], [], []
    for (name, split), dataset in used.items():
        if train.table or dataset.table:
            dataset = match_table(train, dataset)
        order = named_rng(seed, "subset", name, split).permutation(len(dataset.inputs))
        if name == settings.train:
            labels = _relabel(dataset, classes)
            order = _draw(order[labels[order] >= 0] if classes else order, name, split, settings)
            targets.append(labels[order])
        else:
            order = _draw(order, name, split, settings)
        dataset = on_scale_of(train, dataset)
        points = _fit_shape(dataset.inputs[order], shape, name)
        # A table stays in float64 until it is centred, which timestamps need.
        inputs.append(points.astype(np.float64) if train.table else to_float(points))
        found = _notes(dataset, shape)
        if len(shape) == 3:
            check_pixel_range(train, inputs[0], dataset, inputs[-1])
        elif name == settings.train and len(shape) == 1:  # Features of an OOD set may lie anywhere.
            found += _out_of_range(inputs[0], inputs[-1], train)
        notes += [note.from_source(name) for note in found]
    for note in notes:
        if note.kind == "out_of_range":
            _warn_once(note)
    scaling = _standardise(inputs, settings, train)

    x_train, x_test, *ood = (array.astype(np.float32, copy=False) for array in inputs)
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
        columns=train.table.get("features"),
    )


def _orient(dataset: Dataset, settings: DataSettings) -> Dataset:
    if dataset.name != _TRANSPOSED_SET:
        return dataset
    if settings.emnist_orientation == "transposed":
        return replace(dataset, notes=[*dataset.notes, Note.of("transposed")])
    upright = dataset.inputs.swapaxes(2, 3)
    return replace(dataset, inputs=upright, notes=[*dataset.notes, Note.of("upright")])


def _out_of_range(train: np.ndarray, points: np.ndarray, dataset: Dataset) -> list[Note]:
    """Return a note on the first feature in which `points` lie far outside the training points."""
    for at in np.flatnonzero(is_far(train, points, axis=0)):
        feature = repr(dataset.table["features"][at]) if dataset.table else int(at)
        (low, high), (least, most) = (np.sort(x[:, at])[[0, -1]].tolist() for x in (train, points))
        return [
            Note.of("out_of_range", feature=feature, low=low, high=high, least=least, most=most)
        ]
    return []


@cache
def _warn_once(note: Note) -> None:
    logger.warning("%s", note.sentence(WORDING))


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


def _notes(dataset: Dataset, shape: tuple[int, ...]) -> list[Note]:
    notes = [Note.of("stand_in", origin=dataset.origin)] * dataset.stand_in + dataset.notes
    if (own := dataset.inputs.shape[1:]) != shape:
        notes.append(Note.of("converted", before=own, after=shape))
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


def _standardise(
    inputs: list[np.ndarray], settings: DataSettings, train: Dataset
) -> list[list[float]] | Literal["per_image"] | None:
    """Shift and scale the arrays in place, the first of which holds the training points."""
    if settings.standardise == "per_image":
        if inputs[0].ndim != 4:
            raise InputError(f"'{train.name}' holds no images, so `per_image` does not apply.")
        for image in (image for images in inputs for image in images):
            mean, divisor = _moments(image)
            image[:] = (image - mean) / divisor
        return "per_image"
    # A table's numbers come before its indicators of categories, which are on one scale already.
    width = inputs[0].shape[1]
    if not (count := width if settings.standardise else train.table.get("standardised", 0)):
        return None
    scaling = [[0.0, 1.0] for _ in range(width)]
    for channel in range(count):  # one at a time, since the statistics are taken in float64
        mean, divisor = _moments(inputs[0][:, channel])
        for array in inputs:
            array[:, channel] = (array[:, channel] - mean) / divisor
        scaling[channel] = [float(mean), float(divisor)]
    return scaling


def _moments(values: np.ndarray) -> tuple[float, float]:
    """Return the mean, and the standard deviation or 1 for a constant."""
    std = 1.0 if values.min() == values.max() else values.std(dtype=np.float64)
    return values.mean(dtype=np.float64), std
