"""Evaluating trained members on a user's data, a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from ntkvar.adapters.calling import as_inputs, evaluation_mode, naming_failure, outputs, stream
from ntkvar.adapters.inputs import Inputs, with_columns
from ntkvar.adapters.loaders import POINTS_PER_BATCH, is_loader
from ntkvar.errors import InputError
from ntkvar.evaluation import checks
from ntkvar.evaluation.points import Points, describe_points, join_points
from ntkvar.evaluation.predictions import subsets_for, tabulate
from ntkvar.training.ensemble import Ensemble


def evaluate_ensemble(
    members: Ensemble | Iterable[nn.Module],
    x: Any,
    y: Any = None,
    ood: Mapping[str, Any] | None = None,
    *,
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
    with ExitStack() as stack:
        runner = _Fitted(members) if isinstance(members, Ensemble) else _Modules(members, stack)
        subsets = subsets_for(runner.size, errors)
        test, shape, classify = _describe_test_set(runner, x, y, subsets)
        described = {}
        for name, source in ood.items():
            parts = []
            for values, _ in _checked_batches(runner, source, f"ood[{name!r}]", with_targets=False):
                checks.check_same_ensemble(shape, values.shape, f"ood[{name!r}]")
                parts.append(describe_points(values, subsets, classify))
            described[name] = join_points(parts)
    return tabulate(test, described, runner.size, errors)


class _Modules:
    """A user's own trained modules."""

    def __init__(self, members: Iterable[nn.Module], stack: ExitStack) -> None:
        if not isinstance(members, Iterable) or isinstance(members, nn.Sequential | Mapping):
            raise InputError(
                f"members should be an Ensemble or a list of modules, not {type(members).__name__}."
            )
        self._members = list(members)
        self.size = len(self._members)
        if not self.size:
            raise InputError("members is empty.")
        for index, member in enumerate(self._members):
            if not isinstance(member, nn.Module):
                raise InputError(f"Member {index} is a {type(member).__name__}, not a module.")
            stack.enter_context(evaluation_mode(member))
        stack.enter_context(torch.no_grad())

    def batches(self, x: Any, name: str, with_targets: bool) -> Iterator[tuple[Any, Any]]:
        for batch, targets in _batches(x, self._members[0], name, with_targets):
            with naming_failure(batch):
                values = [outputs(m, as_inputs(batch, m, name)) for m in self._members]
            yield values, targets

    def targets(self, y: Any) -> Any:
        return y


class _Fitted:
    """An `Ensemble`, which knows its labels."""

    def __init__(self, ensemble: Ensemble) -> None:
        if not ensemble.members:
            raise InputError("The ensemble has not been trained: call fit(x, y) first.")
        self._ensemble, self.size = ensemble, len(ensemble.members)

    def batches(self, x: Any, name: str, with_targets: bool) -> Iterator[tuple[Any, Any]]:
        model = self._ensemble.members[0].terms[0].model
        x = with_columns(x, self._ensemble.columns, name)
        for batch, targets in _batches(x, model, name, with_targets):
            yield self._ensemble.predict_members(batch), targets

    def targets(self, y: Any) -> Any:
        values, classes = checks.as_array(y), self._ensemble.classes
        if classes is None:
            return values.astype(float) if values.dtype.kind in "biu" else values
        positions = pd.Index(classes).get_indexer(pd.Index(values.ravel()))
        if (positions < 0).any():
            raise InputError(
                f"y has the label {values.ravel()[positions.argmin()]}, which is out of range: "
                f"the ensemble has {len(classes)} classes, from {classes[0]} to {classes[-1]}."
            )
        return positions.reshape(values.shape)


def _batches(
    x: Any, model: nn.Module, name: str, with_targets: bool
) -> Iterator[tuple[Inputs, Any]]:
    """Yield a DataLoader's own batches with their targets, and anything else in parts."""
    for batch, targets in stream(x, model, name, with_targets=with_targets):
        for part in batch.split(len(batch) if is_loader(x) else POINTS_PER_BATCH):
            yield part, targets


def _checked_batches(
    runner: _Modules | _Fitted, x: Any, name: str, with_targets: bool
) -> Iterator[tuple[np.ndarray, Any]]:
    first = 0
    for values, targets in runner.batches(x, name, with_targets):
        checked = checks.as_outputs(values, f"the outputs on {name}", first)
        first += checked.shape[1]
        yield checked, targets


def _describe_test_set(
    runner: _Modules | _Fitted, x: Any, y: Any, subsets: np.ndarray
) -> tuple[Points, tuple[int, ...], bool]:
    """Return its points, the shape of a batch's outputs, and whether its targets are labels."""
    parts: list[Points] = []
    given, classify, seen = None, None, 0
    for values, own in _checked_batches(runner, x, "x", with_targets=y is None):
        _, count, width = values.shape
        if y is None:
            targets = checks.as_targets(runner.targets(own), count, width, classify, seen)
        else:
            given = checks.as_targets(runner.targets(y), None, width) if given is None else given
            targets = given[seen : seen + count]
        classify, seen = targets.ndim == 1, seen + count
        if classify and not parts:
            checks.warn_of_probabilities(values)
        if len(targets) == count:
            parts.append(describe_points(values, subsets, classify, targets))
    if given is not None:
        checks.check_count(given, seen)
    return join_points(parts), values.shape, bool(classify)
