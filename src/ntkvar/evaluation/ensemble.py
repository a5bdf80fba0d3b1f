"""Evaluating trained members on a user's data, a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from ntkvar.adapters.calling import evaluation_mode, naming_failure, outputs, plain_autograd
from ntkvar.adapters.conversion import as_inputs, stream
from ntkvar.adapters.loaders import POINTS_PER_BATCH, is_loader
from ntkvar.errors import InputError
from ntkvar.evaluation import checks
from ntkvar.evaluation.points import BLOCK_ELEMENTS, Points, describe_points, join_points
from ntkvar.evaluation.predictions import subsets_for, tabulate
from ntkvar.evaluation.reading import OutputType, Reading, Statement, Task
from ntkvar.training.ensemble import Ensemble
from ntkvar.training.targets import class_indices


def evaluate_ensemble(
    members: Ensemble | Iterable[nn.Module],
    x: Any,
    y: Any = None,
    ood: Mapping[str, Any] | None = None,
    *,
    task: Task | None = None,
    output_type: OutputType | None = None,
    errors: bool = False,
) -> pd.DataFrame:
    """Return what `evaluate_predictions` does, having run the members on each set.

    Each set is read once, and only a few numbers are kept for each point.

    Args:
        members: a fitted `Ensemble`, or trained modules. These run in evaluation mode, on their
            own device, and are left as they were.
        x: the test inputs: an array, a dict or tuple of tensors, a `Dataset` or a `DataLoader`.
        y: the labels or values, unless the items of `x` hold them. An `Ensemble` takes labels as
            it did in `fit`; for modules they number the outputs from 0.
        ood: the inputs of each out-of-distribution set, by its name. Any targets are ignored.
        task, output_type: for modules, as in `evaluate_predictions`. An `Ensemble` knows both, and
            its probabilities are those of `predict_proba`.
        errors: add the column `error`, the standard error due to the points and the members.

    Raises:
        InputError: for members with different outputs, labels out of range, an empty set or NaN.

    Example:
        >>> members, x = [torch.nn.Linear(3, 2) for _ in range(4)], torch.randn(20, 3)
        >>> evaluate_ensemble(members, x, torch.arange(20) % 2, ood={"far": 5 * x}).shape
        (22, 4)
    """
    ood = {} if ood is None else ood
    checks.check_set_names(ood)
    if y is None and not is_loader(x):
        raise InputError("y is missing, and x is no Dataset or DataLoader that could hold it.")
    stated = Statement.parse({"task": task, "output_type": output_type})
    with ExitStack() as stack:
        runner = (
            _Fitted(members, stated, stack)
            if isinstance(members, Ensemble)
            else _Modules(members, stated, stack)
        )
        subsets = subsets_for(runner.size, errors)
        test, shape, reading = _describe_test_set(runner, x, y, subsets)
        described = {}
        for name, source in ood.items():
            parts, what = [], f"ood[{name!r}]"
            for values, _ in _blocks(runner, source, what, with_targets=False):
                checks.check_same_ensemble(shape, values.shape, what)
                reading.check(values, what, runner.stated)
                parts.append(describe_points(values, subsets, reading))
            described[name] = join_points(parts)
    return tabulate(test, described, runner.size, errors)


class _Modules:
    """A user's own trained modules."""

    temperatures: tuple[float, ...] = (1.0,)

    def __init__(self, members: Iterable[nn.Module], stated: Statement, stack: ExitStack) -> None:
        if not isinstance(members, Iterable) or isinstance(members, nn.Sequential | Mapping):
            raise InputError(
                f"members should be an Ensemble or a list of modules, not {type(members).__name__}."
            )
        self._members, self.stated = list(members), stated
        self.size = len(self._members)
        if not self.size:
            raise InputError("members is empty.")
        for index, member in enumerate(self._members):
            if not isinstance(member, nn.Module):
                raise InputError(f"Member {index} is a {type(member).__name__}, not a module.")
            stack.enter_context(evaluation_mode(member))
        stack.enter_context(torch.no_grad())

    def batches(self, x: Any, name: str, with_targets: bool) -> Iterator[tuple[Any, Any]]:
        for whole, targets in stream(x, self._members[0], name, with_targets=with_targets):
            for batch in whole.split(len(whole) if is_loader(x) else POINTS_PER_BATCH):
                with naming_failure(batch):
                    values = [outputs(m, as_inputs(batch, m, name)) for m in self._members]
                yield values, targets

    def targets(self, y: Any) -> Any:
        return y


class _Fitted:
    """An `Ensemble`, which knows its task, its labels and its temperatures."""

    def __init__(self, ensemble: Ensemble, stated: Statement, stack: ExitStack) -> None:
        if not ensemble.members:
            raise InputError("The ensemble has not been trained: call fit(x, y) first.")
        self._ensemble, self.size = ensemble, len(ensemble.members)
        self.temperatures = tuple(ensemble.temperatures)
        self.stated = Statement(task="regression")
        if ensemble.is_classifier:
            output_type: OutputType = "logits" if ensemble.has_probabilities else "raw"
            self.stated = Statement(task="classification", output_type=output_type)
        for key, value in stated:
            if value not in (None, own := getattr(self.stated, key)):
                raise InputError(f"The ensemble's {key} is {own}, not {value}. Leave {key} out.")
        stack.enter_context(plain_autograd())

    def batches(self, x: Any, name: str, with_targets: bool) -> Iterator[tuple[Any, Any]]:
        return self._ensemble.batch_outputs(x, name, with_targets=with_targets)

    def targets(self, y: Any) -> Any:
        values, classes = checks.as_array(y), self._ensemble.classes
        if classes is None or values.size != len(np.atleast_1d(values)):
            return values
        return class_indices(values.ravel(), classes)


def _blocks(
    runner: _Modules | _Fitted, x: Any, name: str, with_targets: bool
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Yield checked outputs with their own targets, in blocks of many batches.

    A single batch may be too small to show what the outputs and the task are.
    """
    batches = runner.batches(x, name, with_targets)
    first = 0
    while True:
        values, rows, size = [], [], 0
        for found, targets in batches:
            values.append(checks.as_outputs(found, f"the outputs on {name}", first))
            checks.check_same_ensemble(values[0].shape, values[-1].shape, f"A batch of {name}")
            if with_targets:
                rows.append(checks.as_target_rows(runner.targets(targets), first))
                checks.check_count(rows[-1], values[-1].shape[1])
            first, size = first + values[-1].shape[1], size + values[-1].size
            if size >= BLOCK_ELEMENTS:
                break
        if not values:
            return
        yield np.concatenate(values, axis=1), np.concatenate(rows) if rows else None


def _describe_test_set(
    runner: _Modules | _Fitted, x: Any, y: Any, subsets: np.ndarray
) -> tuple[Points, tuple[int, ...], Reading]:
    """Return its points, the shape of a block's outputs, and how to read those."""
    parts: list[Points] = []
    given = np.empty(0) if y is None else checks.as_target_rows(runner.targets(y))
    reading, seen = None, 0
    for values, own in _blocks(runner, x, "x", with_targets=y is None):
        _, count, width = values.shape
        rows = given[seen : seen + count] if own is None else own
        known = given if own is None else own
        reading = reading or Reading.of(values, known, runner.stated, runner.temperatures)
        reading.check(values, "the test set", runner.stated)
        if len(rows) == count:
            targets = checks.as_targets(rows, width, reading.classifies, seen)
            parts.append(describe_points(values, subsets, reading, targets))
        seen += count
    if y is not None:
        checks.check_count(given, seen)
    assert reading  # an empty set has been refused
    return join_points(parts), values.shape, reading
