"""The type of a set of outputs and their task, as stated by the caller or inferred."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.special import logsumexp

from ntkvar.config.base import Settings
from ntkvar.errors import InputError

Task = Literal["classification", "regression"]
OutputType = Literal["logits", "probabilities", "log_probabilities", "raw"]

# How far from 1 a row of probabilities may sum, as in bfloat16 or when rounded for a file.
SUM_TOLERANCE = 0.02
# How far above 1 a probability may lie, as after averaging in float32.
ROUNDING = 1e-6
# The points that show what the outputs are, spread evenly over a set.
SAMPLED_POINTS = 256


class Statement(Settings):
    """What the caller says of the outputs. None leaves it to be inferred."""

    task: Task | None = None
    output_type: OutputType | None = None


@dataclass(frozen=True)
class Reading:
    """How to read the members' outputs."""

    output_type: OutputType | None = "logits"
    """None in a regression. The softmax of `raw` outputs ranks points, but is no probability."""
    temperatures: tuple[float, ...] = (1.0,)
    """What each member's logits are divided by, or one for all."""

    @classmethod
    def of(
        cls,
        outputs: np.ndarray,
        targets: np.ndarray,
        stated: Statement,
        temperatures: tuple[float, ...] = (1.0,),
    ) -> Self:
        """Infer what is not `stated` from `(members, n, C)` outputs and `(n, columns)` targets."""
        task = stated.task or ("classification" if stated.output_type else None)
        if (task or _infer_task(targets, outputs.shape[-1])) == "regression":
            if stated.output_type:
                raise InputError("output_type is for classification. Leave it out in regression.")
            return cls(None)
        output_type = stated.output_type or _infer_output_type(outputs)
        if output_type == "logits" and _normalised(outputs) == {"log_probabilities"}:
            output_type = "log_probabilities"  # logits too, but their energy is rounding noise
        return cls(output_type, temperatures)

    @property
    def classifies(self) -> bool:
        """Whether the task is classification."""
        return self.output_type is not None

    def check(self, outputs: np.ndarray, what: str, stated: Statement) -> None:
        """Refuse a set of outputs that are of another type."""
        if self.output_type in ("probabilities", "log_probabilities"):
            is_log = self.output_type == "log_probabilities"
            excess = float(outputs.max()) - (0 if is_log else 1)
            in_range = excess <= ROUNDING and (is_log or outputs.min() >= 0)
            sum_to_one = outputs.shape[-1] == 1 or _normalised(outputs) == {self.output_type}
            if not (in_range and sum_to_one):
                raise InputError(
                    f"The outputs are read as {self.output_type}, but those of {what} do not stand "
                    "for probabilities from 0 to 1 that sum to 1 over the classes."
                )
        elif self.classifies and not stated.output_type:
            is_large = outputs.shape[1] >= 10  # a few rows of logits may sum to 1 by chance
            if is_large and (found := _normalised(outputs) - {None}):
                raise InputError(f"The test set has logits, but {what} has {found.pop()}.")

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """Return `(members, n, classes)`, whose softmax gives each member's probabilities."""
        values = self.per_class(outputs)
        if self.output_type == "probabilities":
            values = np.log(np.maximum(values, np.finfo(float).tiny))
        return values / np.reshape(self.temperatures, (-1, 1, 1))

    def per_class(self, outputs: np.ndarray) -> np.ndarray:
        """Return a column for each class. A single output speaks for the second class of two."""
        if outputs.shape[-1] > 1:
            return outputs
        if self.output_type == "probabilities":
            return np.concatenate([1 - outputs, outputs], axis=-1)
        if self.output_type == "log_probabilities":
            other = np.log(np.maximum(-np.expm1(outputs), np.finfo(float).tiny))
            return np.concatenate([other, outputs], axis=-1)
        return outputs * [-0.5, 0.5]


def _infer_task(targets: np.ndarray, width: int) -> Task:
    if targets.shape[1] == 1 and width > 1:
        return "classification"
    values = np.unique(targets)
    is_binary = len(values) <= 2 and (values % 1 == 0).all()
    if targets.shape[1] == 1 and is_binary and targets.dtype.kind != "f":
        return "classification"
    if targets.shape[1] == width and (is_binary or _normalised(targets[None]) == {"probabilities"}):
        raise InputError(
            "y could hold class labels or real values. Say which, with task='classification' or "
            "task='regression'."
        )
    return "regression"


def _infer_output_type(outputs: np.ndarray) -> OutputType:
    found = _normalised(outputs)
    if len(found) > 1:
        raise InputError(
            "Some members give probabilities or their logarithms, and others do not. Convert them "
            "to one type. If all are logits, pass output_type='logits'."
        )
    if output_type := found.pop():
        return output_type
    least, most = outputs.min(axis=(1, 2)), outputs.max(axis=(1, 2))
    if ((least >= 0) & (most <= 1)).any():
        doubt = "lie between 0 and 1, so they could be logits or probabilities"
    elif outputs.shape[-1] == 1 and (most <= 0).all():
        doubt = "are never positive, so they could be logits or log_probabilities"
    else:
        return "logits"
    raise InputError(f"The outputs {doubt}. Say which with output_type, such as 'logits'.")


def _normalised(outputs: np.ndarray) -> set[OutputType | None]:
    """Return each member's type if its rows are distributions, or their logarithms; else None."""
    if outputs.shape[-1] == 1:
        return {None}

    def type_of(member: np.ndarray) -> OutputType | None:
        rows = member[:: max(1, len(member) // SAMPLED_POINTS)].astype(float)
        if rows.min() >= 0 and np.abs(rows.sum(axis=1) - 1).max() < SUM_TOLERANCE:
            return "probabilities"
        if rows.max() <= ROUNDING and np.abs(logsumexp(rows, axis=1)).max() < SUM_TOLERANCE:
            return "log_probabilities"
        return None

    return set(map(type_of, outputs))
