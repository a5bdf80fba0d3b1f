"""A fitted PNC predictor with its refits, in the units of the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ntkvar.config.regressor import IntervalMethod
from ntkvar.errors import NumericalError
from ntkvar.pnc.allowances import NoiseProfile, SmoothingBias, extrapolation_variance
from ntkvar.pnc.intervals import Variance, batching_estimate, bootstrap_estimate
from ntkvar.pnc.rows import Scaling
from ntkvar.pnc.uncertainty import Uncertainty
from ntkvar.pnc.variance import covariance_factor, terms_of_factors

ArrayFunction = Callable[[np.ndarray], np.ndarray]
KernelFunction = Callable[[np.ndarray, np.ndarray | None], np.ndarray]

_BLOCK_ENTRIES = 2**21
_DIAGONAL_ROWS = 64


class SampledMean(NamedTuple):
    """`ŝ` as the mean of `m` networks at initialisation."""

    functions: ArrayFunction
    """From inputs to the networks' outputs, `(m, queries)`."""
    smoothed_factor: ArrayFunction
    """From inputs to `k Lᵀ`, `(queries, m)`."""
    size: int

    def variance(self, x: np.ndarray) -> np.ndarray:
        """Return `var(h*)` over draws of `ŝ`."""
        factor = covariance_factor(self.functions(x))
        return terms_of_factors(factor, self.smoothed_factor(x).T).total / self.size


class Allowances(NamedTuple):
    """What the default interval adds to the published ones: uneven noise, and bias."""

    kernel: KernelFunction
    x: np.ndarray
    profile: NoiseProfile
    bias: SmoothingBias

    def at(self, queries: np.ndarray) -> np.ndarray:
        """Return two columns: the noise's profile, and the allowance for bias among the rows."""
        cross = self.kernel(queries, self.x)
        diagonal = _in_blocks(lambda x: self.kernel(x, None).diagonal(), queries, _DIAGONAL_ROWS)
        profile = self.profile.at(cross)
        return np.column_stack([profile, self.bias.variance(cross, diagonal, profile)])


class _Errors(NamedTuple):
    """The centre of the interval at each query, and the variance of each independent error."""

    centre: np.ndarray
    refits: Variance
    bias: Variance
    sampled_mean: Variance
    kernel: Variance
    noise: Variance


@dataclass(frozen=True)
class Predictor:
    """What `Problem.fit` returns. Its methods use the data's units, its fields standard ones."""

    x: np.ndarray
    inputs: Scaling
    target: Scaling
    ridge: float
    method: IntervalMethod
    corrections: ArrayFunction
    """From inputs to `h*(x) − ŝ(x)`: a column for the fit, then one for each refit."""
    replicas: Sequence[ArrayFunction]
    """The same for the fit alone, from other initial weights. Empty at infinite width."""
    sampled_mean: SampledMean | None
    allowances: Allowances | None
    noise: Variance
    converged: bool

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return `h*`, fitted on all rows."""
        with np.errstate(over="ignore", invalid="ignore"):
            predictions = self._fit(self.inputs.apply(x))
            _require_finite(predictions**2)
        return self.target.undo(predictions)

    def interval(
        self, x: np.ndarray, level: float, observation: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper ends. Independent errors add their squared half-widths."""
        errors = self._errors(x)
        parts = [errors.refits, errors.sampled_mean]
        quantile = self.noise.quantile(level)
        if self.allowances:
            parts += [errors.bias, errors.kernel]
            quantile = self.allowances.profile.quantile(level, students=quantile)
        noise = quantile * np.sqrt(errors.noise.value)
        half = np.hypot.reduce([*(part.half_width(level) for part in parts), observation * noise])
        return self.target.undo(errors.centre - half), self.target.undo(errors.centre + half)

    def std(self, x: np.ndarray, observation: bool = False) -> np.ndarray:
        """Return the standard error of `h*`, or of a new observation's distance from it."""
        parts = self._sources(x)
        return self.target.std * np.sqrt(parts.epistemic + observation * parts.aleatoric)

    def uncertainty(self, x: np.ndarray) -> Uncertainty:
        """Return the variances by source."""
        return Uncertainty(*(part * self.target.std**2 for part in self._sources(x)))

    def _sources(self, x: np.ndarray) -> Uncertainty:
        errors = self._errors(x)
        return Uncertainty(
            aleatoric=errors.noise.value,
            data=errors.refits.value + errors.bias.value,
            procedural=errors.sampled_mean.value + errors.kernel.value,
        )

    def _errors(self, queries: np.ndarray) -> _Errors:
        zeros = np.zeros(len(queries))
        sampled_mean = kernel = bias = Variance(zeros, np.inf)
        noise = self.noise._replace(value=self.noise.value + zeros)
        with np.errstate(over="ignore", invalid="ignore"):
            x = self.inputs.apply(queries)
            fits = self._in_blocks(self.corrections, x)
            if self.method == "batching":
                centre, refits = batching_estimate(fits[:, 1:])
            else:
                centre, refits = bootstrap_estimate(fits[:, 0], fits[:, 1:])
            centre = centre + self._in_blocks(self._prior, x)
            # All refits share ŝ and the initial weights, so their spread leaves both errors out.
            if mean := self.sampled_mean:
                sampled_mean = Variance(self._in_blocks(mean.variance, x), mean.size - 1)
            if self.replicas:
                draws = np.hstack([fits[:, :1], *(self._in_blocks(f, x) for f in self.replicas)])
                kernel = Variance(draws.var(axis=1, ddof=1), len(self.replicas))
            if self.allowances:
                profile, smoothing = self._in_blocks(self.allowances.at, x).T
                noise = noise._replace(value=noise.value * profile)
                outside = extrapolation_variance(self.x, x, self._fit)
                # A column that never varied may have any effect: allow the target's whole variance.
                bias = Variance(smoothing + outside + self.inputs.breaks_constant(queries), np.inf)
            parts = refits, bias, sampled_mean, kernel, noise
            _require_finite(centre**2 + sum(part.value for part in parts))
        return _Errors(centre, *parts)

    def _fit(self, x: np.ndarray) -> np.ndarray:
        return self._in_blocks(lambda block: self._prior(block) + self.corrections(block)[:, 0], x)

    def _prior(self, x: np.ndarray) -> np.ndarray:
        mean = self.sampled_mean
        return mean.functions(x).mean(axis=0) if mean else np.zeros(len(x))

    def _in_blocks(self, function: ArrayFunction, x: np.ndarray) -> np.ndarray:
        return _in_blocks(function, x, max(1, _BLOCK_ENTRIES // len(self.x)))


def _in_blocks(function: ArrayFunction, x: np.ndarray, rows: int) -> np.ndarray:
    return np.concatenate([function(x[start : start + rows]) for start in range(0, len(x), rows)])


def _require_finite(values: np.ndarray) -> None:
    if not (finite := np.isfinite(values)).all():
        raise NumericalError(
            f"Query {finite.argmin() + 1} is too far from the training inputs for a finite "
            "prediction."
        )
