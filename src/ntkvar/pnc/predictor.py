"""A fitted PNC predictor with its refits, in the units of the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ntkvar.config.regressor import IntervalMethod
from ntkvar.errors import NumericalError
from ntkvar.pnc.intervals import Spread, batching_estimate, bootstrap_estimate, half_width
from ntkvar.pnc.ridge import Noise
from ntkvar.pnc.scaling import Scaling
from ntkvar.pnc.uncertainty import Uncertainty
from ntkvar.pnc.variance import covariance_factor, terms_of_factors

ArrayFunction = Callable[[np.ndarray], np.ndarray]

_BLOCK_ENTRIES = 2**22


class SampledMean(NamedTuple):
    """`ŝ` as the mean of `m` networks at initialisation."""

    functions: ArrayFunction
    """From inputs to the networks' outputs, `(m, queries)`."""
    smoothed_factor: ArrayFunction
    """From inputs to `k Lᵀ`, `(queries, m)`."""
    size: int


@dataclass(frozen=True)
class Predictor:
    """What `Problem.fit` returns. Its functions take and return standardised values."""

    corrections: ArrayFunction
    """From inputs to `h*(x) − ŝ(x)`: a column for the fit, then one for each refit."""
    sampled_mean: SampledMean | None
    method: IntervalMethod
    noise: Noise
    inputs: Scaling
    target: Scaling
    rows: int
    converged: bool

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return `h*`, fitted on all rows."""
        return self.target.undo(self._evaluate(x)[0][:, 0])

    def interval(
        self, x: np.ndarray, level: float, observation: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper ends. Independent errors add their squared half-widths."""
        fits, procedural = self._evaluate(x)
        estimate = self._estimate(fits)
        half = estimate.half_width(level)
        if self.sampled_mean:  # all refits share ŝ, so their spread leaves its error out
            half = np.hypot(half, half_width(procedural, self.sampled_mean.size - 1, level))
        if observation:
            half = np.hypot(half, half_width(*self.noise, level))
        return self.target.undo(estimate.centre - half), self.target.undo(estimate.centre + half)

    def std(self, x: np.ndarray, observation: bool = False) -> np.ndarray:
        """Return the standard deviation of `h*`, or of a new observation's distance from it."""
        fits, procedural = self._evaluate(x)
        noise = self.noise.variance if observation else 0.0
        return self.target.std * np.sqrt(self._estimate(fits).variance + procedural + noise)

    def uncertainty(self, x: np.ndarray) -> Uncertainty:
        """Return the variances by source."""
        fits, procedural = self._evaluate(x)
        parts = np.full(len(x), self.noise.variance), self._estimate(fits).variance, procedural
        return Uncertainty(*(part * self.target.std**2 for part in parts))

    def _estimate(self, fits: np.ndarray) -> Spread:
        if self.method == "batching":
            return batching_estimate(fits[:, 1:])
        return bootstrap_estimate(fits[:, 0], fits[:, 1:])

    def _evaluate(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return every fit, `(queries, 1 + refits)`, and `var(h*)`."""
        step = max(1, _BLOCK_ENTRIES // self.rows)
        with np.errstate(over="ignore", invalid="ignore"):
            blocks = [self._block(x[start : start + step]) for start in range(0, len(x), step)]
            fits, procedural = (np.concatenate(part) for part in zip(*blocks, strict=True))
            finite = np.isfinite(np.sum(fits**2, axis=1) + procedural)
        if not finite.all():
            raise NumericalError(
                f"Query {finite.argmin() + 1} is too far from the training inputs for a finite "
                "prediction."
            )
        return fits, procedural

    def _block(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = self.inputs.apply(x)
        if not (mean := self.sampled_mean):
            return self.corrections(x), np.zeros(len(x))
        functions = mean.functions(x)
        terms = terms_of_factors(covariance_factor(functions), mean.smoothed_factor(x).T)
        return functions.mean(axis=0)[:, None] + self.corrections(x), terms.total / mean.size
