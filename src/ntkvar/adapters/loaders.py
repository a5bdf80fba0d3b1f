"""Reading a `Dataset` or `DataLoader`: each point once, in order, and apart from its target."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils import data

from ntkvar.adapters.inputs import Bundle, accepts
from ntkvar.errors import InputError

POINTS_PER_BATCH = 256
TARGET_KEYS = ("labels", "label", "targets", "target", "y")


def is_loader(x: Any) -> bool:
    """Whether `x` is a DataLoader or a data set: torch's, or anything else that is indexed so."""
    if isinstance(x, data.DataLoader | data.Dataset):
        return True
    is_array = hasattr(x, "__array__") or issparse(x) or isinstance(x, Sequence | Mapping | Bundle)
    return not is_array and hasattr(x, "__getitem__") and hasattr(x, "__len__")


def read_batches(
    source: Any, model: nn.Module, name: str, *, with_targets: bool = False, whole: bool = False
) -> Iterator[tuple[Any, Any]]:
    """Yield each batch's inputs, and its targets or None.

    Args:
        source: a data set or a DataLoader.
        model: its `forward` tells an item's inputs from its target.
        name: what messages call the source.
        with_targets: whether the items must hold targets.
        whole: collate all points at once where possible, so that any padding is common to them.
    """
    empty = True
    for batch in _in_order(source, name, whole):
        inputs, targets = _split(batch, model, name, with_targets)
        if with_targets and targets is None:
            raise InputError(
                f"The items of {name} hold no target. Pass y, or let each be (input, target), or "
                "a dict with the key 'labels'."
            )
        empty = False
        yield inputs, targets
    if empty:
        raise InputError(f"{name} must hold at least one point, and is empty.")


def read_all(source: Any, model: nn.Module, name: str, with_targets: bool) -> tuple[Any, Any]:
    """Return all inputs, and all targets or None."""
    batches = read_batches(source, model, name, with_targets=with_targets, whole=True)
    inputs, targets = zip(*batches, strict=True)
    if len(inputs) == 1:
        return inputs[0], targets[0]
    try:
        joined = pytree.tree_map(lambda *parts: _joined(parts), *inputs)
    except (RuntimeError, ValueError) as error:
        raise InputError(f"The batches of {name} differ in shape. Pad them to one.") from error
    return joined, None if targets[0] is None else _joined(targets)


def _in_order(source: Any, name: str, whole: bool) -> Iterable[Any]:
    """Return a loader like `source` that neither shuffles nor drops points."""
    if not isinstance(source, data.DataLoader):
        source = data.DataLoader(source, POINTS_PER_BATCH, collate_fn=_collate)
    options: dict[str, Any] = {
        "collate_fn": source.collate_fn,
        "generator": torch.Generator(),  # or the loader would draw from the global one
        "worker_init_fn": source.worker_init_fn,
    }
    if isinstance(source.dataset, data.IterableDataset):
        # Several workers would interleave their parts of it, or each repeat it.
        return data.DataLoader(source.dataset, source.batch_size, **options)
    options["num_workers"] = 0 if whole else source.num_workers
    if source.batch_sampler is None and not isinstance(source.sampler, data.BatchSampler):
        rows = _rows(source.sampler, source.dataset, name)
        return data.DataLoader(source.dataset, None, sampler=rows, **options)
    batches: Any = source.sampler if source.batch_sampler is None else source.batch_sampler
    if type(batches) is data.BatchSampler:
        sampler: Any = batches.sampler
    elif isinstance(batches, Sequence):
        sampler = list(chain.from_iterable(batches))
    else:
        sampler = chain.from_iterable(batches)
    rows = _rows(sampler, source.dataset, name)
    size = max(1, len(rows)) if whole else getattr(batches, "batch_size", None) or POINTS_PER_BATCH
    batches = data.BatchSampler(rows, size, drop_last=False)
    if source.batch_sampler is None:  # the data set takes a list of rows
        return data.DataLoader(source.dataset, None, sampler=batches, **options)
    return data.DataLoader(source.dataset, batch_sampler=batches, **options)


def _rows(sampler: Any, dataset: Any, name: str) -> list[Any]:
    """Return the rows in an order that the caller knows, since results come back in it.

    That is the data set's own if the sampler covers it, and else that of a list of rows.
    """
    count = len(dataset) if hasattr(dataset, "__len__") else 0
    if type(sampler) is data.SequentialSampler:
        return list(sampler)
    if type(sampler) is data.RandomSampler and len(sampler) == count:
        return list(range(count))
    listed = sampler.indices if type(sampler) is data.SubsetRandomSampler else sampler
    is_listed = isinstance(listed, Sequence | np.ndarray | Tensor)
    with torch.random.fork_rng(devices=[]):
        drawn = listed if is_listed else islice(sampler, count + 1)  # it may never end
        rows = [row.tolist() if isinstance(row, Tensor) else row for row in drawn]
    if len(rows) == count and all(map(np.isscalar, rows)) and set(rows) == set(range(count)):
        return list(range(count))
    if not is_listed:
        raise InputError(
            f"The sampler of {name} leaves out or repeats points, at random or by a rule of its "
            "own. Pass its data set, or a Subset of that."
        )
    return rows


def _collate(items: Sequence[Any]) -> Any:
    """Stack as torch does, except that a list of numbers is one array, and not many fields."""
    first = items[0]
    if isinstance(first, Mapping):
        return {key: _collate([item[key] for item in items]) for key in first}
    if isinstance(first, tuple) or (isinstance(first, list) and not np.isscalar(first[0])):
        return tuple(map(_collate, zip(*items, strict=True)))
    if len({np.shape(item) for item in items}) > 1:
        raise InputError("The points of the data set differ in shape. Pad or resize them to one.")
    return torch.stack(list(items)) if isinstance(first, Tensor) else np.array(items)


def _split(batch: Any, model: nn.Module, name: str, with_targets: bool) -> tuple[Any, Any]:
    if isinstance(batch, Mapping):
        key = next((key for key in TARGET_KEYS if key in batch), None)
        rest = {other: batch[other] for other in batch if other != key}
        if key is None or (
            accepts(model, keys=list(batch)) and not accepts(model, keys=list(rest))
        ):
            return dict(batch), None
        return rest, batch[key]
    if not isinstance(batch, tuple | list):
        return batch, None
    *inputs, last = batch
    if not inputs or (not accepts(model, len(inputs)) and accepts(model, len(batch))):
        inputs, last = [*inputs, last], None
    elif not with_targets and accepts(model, len(batch)) and np.prod(np.shape(last)[1:]) > 1:
        raise InputError(
            f"The last part of each item of {name} could be a target or an optional argument of "
            "the model. Let each item be a dict of the model's arguments."
        )
    if len(inputs) > 1:
        return tuple(inputs), last
    only = dict(inputs[0]) if isinstance(inputs[0], Mapping) else inputs[0]
    return tuple(only) if isinstance(only, list) else only, last


def _joined(parts: Sequence[Any]) -> Any:
    return torch.cat(list(parts)) if isinstance(parts[0], Tensor) else np.concatenate(parts)
