"""The forms of inputs: an array, a table, or a dict or tuple of tensors."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ntkvar.errors import InputError

# The share of a column's range that a cast may move it by, and the number of points from which that
# is judged: fewer may lie close together by chance. By the bytes of the model's type.
TOLERATED_ROUNDING = {2: (0.05, 10), 4: (1e-3, 3), 8: (1e-3, 3)}


@dataclass(frozen=True, eq=False)
class Bundle:
    """Several tensors with a row for each point, which are indexed and split as one."""

    tensors: list[Tensor]
    call: Callable[[nn.Module, list[Tensor]], Any]
    """Runs a model on the tensors."""

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, rows: Any) -> "Bundle":
        return Bundle([tensor[rows] for tensor in self.tensors], self.call)

    @property
    def device(self) -> torch.device:
        """Where the tensors are."""
        return self.tensors[0].device

    @property
    def is_cpu(self) -> bool:
        """Whether that is the CPU."""
        return self.tensors[0].is_cpu

    def clone(self) -> "Bundle":
        """Return a copy that a model may overwrite."""
        return Bundle([tensor.clone() for tensor in self.tensors], self.call)

    def split(self, size: int) -> tuple["Bundle", ...]:
        """Return parts of `size` points, and the rest."""
        return tuple(self[start : start + size] for start in range(0, len(self), size))

    def tensor_split(self, count: int) -> tuple["Bundle", ...]:
        """Return `count` parts of nearly equal size."""
        parts = zip(*(tensor.tensor_split(count) for tensor in self.tensors), strict=True)
        return tuple(Bundle(list(part), self.call) for part in parts)


# So that vmap can run over a bundle's points.
pytree.register_pytree_node(
    Bundle, lambda x: (x.tensors, x.call), lambda tensors, call: Bundle(list(tensors), call)
)

Inputs: TypeAlias = Tensor | Bundle
Shapes: TypeAlias = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Arguments:
    """How the tensors of a dict or tuple reach `forward`."""

    keys: tuple[str, ...] | None
    """None for a tuple."""
    unpacked: bool
    """Whether each is an argument of its own."""

    def __call__(self, model: nn.Module, tensors: list[Tensor]) -> Any:
        if self.keys is None:
            return model(*tensors) if self.unpacked else model(tuple(tensors))
        named = dict(zip(self.keys, tensors, strict=True))
        return model(**named) if self.unpacked else model(named)


def bundle_of(x: Mapping[str, Any] | Sequence[Any], model: nn.Module, name: str) -> Bundle:
    """Return a dict or tuple as a bundle: one argument each, if `forward` takes them so."""
    if isinstance(x, Mapping):
        keys = tuple(sorted(x, key=str))
        parts = {f"{name}[{key!r}]": x[key] for key in keys}
        arguments = Arguments(keys, accepts(model, keys=keys))
    else:
        parts = {f"{name}[{index}]": part for index, part in enumerate(x)}
        arguments = Arguments(None, accepts(model, len(x)))
    tensors = {label: as_tensor(part, label) for label, part in parts.items()}
    if len({len(tensor) for tensor in tensors.values()}) != 1:
        rows = ", ".join(f"{label} has {len(tensor):,}" for label, tensor in tensors.items())
        raise InputError(
            f"Each part of {name} needs a row for each point: {rows or 'it has none'}."
        )
    return Bundle(list(tensors.values()), arguments)


def accepts(model: nn.Module, count: int = 0, keys: Sequence[str] = ()) -> bool:
    """Whether `forward` can be called with `count` positional arguments and these keywords."""
    try:
        signature = inspect.signature(model.forward)
    except ValueError:  # TorchScript's methods may have none
        return True
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    passes_on = kinds == {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}
    if passes_on and (wrapped := next(model.children(), None)) is not None:
        return accepts(wrapped, count, keys)
    try:
        signature.bind(*[None] * count, **dict.fromkeys(keys))
    except TypeError:
        return False
    return True


def as_dense(values: Any, name: str) -> np.ndarray:
    """Return `np.asarray(values)`, unless that would lose a mask or give no rows."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in, or drop their rows.")
    if issparse(values):
        raise InputError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"The points of {name} differ in shape. Pad them to one.") from error


def as_array(values: Any, name: str) -> np.ndarray:
    """Return an array, a nested list or a table as numbers. A missing value is refused."""
    if isinstance(values, pd.DataFrame):
        return _table_as_array(values, name)
    array = as_dense(values, name)
    if array.dtype == object and array.ndim and array.size:  # as from a table of mixed types
        table = pd.DataFrame(array.reshape(len(array), -1))
        return _table_as_array(table, name).reshape(array.shape)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, not {array.dtype}.")
    return array


def _table_as_array(table: pd.DataFrame, name: str) -> np.ndarray:
    if (missing := table.isna().to_numpy()).any():
        row, column = np.argwhere(missing)[0]
        raise InputError(
            f"{name} has a missing value (NaN), first in row {row} and column "
            f"{table.columns[column]!r}. Fill those in, or drop their rows."
        )
    columns = []
    for label, series in table.items():
        numbers = series.to_numpy()
        if numbers.dtype == object and all(map(np.isscalar, numbers)):
            numbers = np.array(numbers.tolist())
        if numbers.dtype.kind not in "biuf":
            raise InputError(
                f"{name} must hold numbers, and its column {label!r} is of type {series.dtype}. "
                "Encode it, as with pandas.get_dummies, or drop it."
            )
        columns.append(numbers)
    return np.column_stack(columns) if columns else np.empty(table.shape)


def as_tensor(values: Any, name: str) -> Tensor:
    """Return `values` as a tensor that is finite and not empty."""
    if not isinstance(values, Tensor):
        array = as_array(values, name)
        values = torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
    if values.ndim == 0 or values.numel() == 0:
        raise InputError(
            f"{name} must hold at least one point; its shape is {tuple(values.shape)}."
        )
    values = values.detach().to_dense()
    if not (finite := values.isfinite()).all():
        row = int((~finite).nonzero()[0, 0])
        raise InputError(f"{name} holds NaN or an infinite value, first in row {row}.")
    # Autograd cannot keep a tensor that was made under inference_mode.
    return values.clone() if values.is_inference() else values


def tensors_of(x: Inputs) -> list[Tensor]:
    """Return the one tensor, or the bundle's."""
    return x.tensors if isinstance(x, Bundle) else [x]


def point_shapes(x: Inputs) -> Shapes:
    """Return the shape of one point in each tensor."""
    return tuple(tuple(tensor.shape[1:]) for tensor in tensors_of(x))


def with_tensors(x: Inputs, tensors: Sequence[Tensor]) -> Inputs:
    """Return other `tensors` as inputs of the same form as `x`."""
    return Bundle(list(tensors), x.call) if isinstance(x, Bundle) else tensors[0]


def joined(first: Inputs, second: Inputs) -> Inputs:
    """Return the points of both, which have the same shapes."""
    tensors = list(map(torch.cat, zip(tensors_of(first), tensors_of(second), strict=True)))
    return with_tensors(first, tensors)


def describe(x: Inputs) -> str:
    """Return the shapes and types, for a message."""
    return "; ".join(f"shape {tuple(t.shape)} and type {t.dtype}" for t in tensors_of(x))


def column_names(x: Any) -> list[str] | None:
    """Return the names of a DataFrame's columns, or None for any input that has none."""
    columns = list(getattr(x, "columns", ()))
    return columns if columns and all(isinstance(name, str) for name in columns) else None


def with_columns(x: Any, columns: list[str] | None, name: str) -> Any:
    """Return a DataFrame with its columns in the order of `columns`, and any other input as is."""
    found = column_names(x)
    if columns is None or found is None or found == columns:
        return x
    if sorted(found) != sorted(columns) or len(set(found)) < len(found):
        raise InputError(f"{name} has the columns {found}, and must have {columns}.")
    return x[columns]


def require_resolution(given: Tensor, cast: Tensor, name: str) -> None:
    """Refuse a cast that has lost the differences within a column of `given`, as of timestamps."""
    if not cast.is_floating_point() or given.dtype == cast.dtype or given.itemsize < cast.itemsize:
        return
    share, min_points = TOLERATED_ROUNDING[cast.itemsize]
    if len(given) < min_points:
        return
    columns = (given if given.is_floating_point() else given.double()).reshape(len(given), -1)
    low, high = columns.amin(dim=0).double(), columns.amax(dim=0).double()
    size, extent = torch.maximum(low.abs(), high.abs()), high - low
    # A constant may come with noise in its last digits, which nobody misses.
    noise = 16 * torch.finfo(given.dtype).eps if given.is_floating_point() else 0
    at_risk = (extent > noise * size) & (torch.finfo(cast.dtype).eps * size > share * extent)
    for column in at_risk.nonzero().flatten().tolist():
        exact = columns[:, column].double()
        error = float((exact.to(cast.dtype) - exact).abs().max())
        if error > share * extent[column]:
            kind = str(cast.dtype).removeprefix("torch.")
            raise InputError(
                f"Rounding to {kind} moves column {column} of {name} by up to {error:.2g}, and its "
                f"values span only {extent[column]:.2g}. Centre the inputs or use a float64 model; "
                f"if the differences do not matter, cast {name} to {kind} yourself."
            )
