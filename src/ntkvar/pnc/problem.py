"""One training set and its kernel, to be fitted with any ridge and any kind of interval."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ntkvar.config.regressor import (
    DEFAULT_REFITS,
    DEFAULT_WIDTH,
    REPLICAS,
    IntervalMethod,
    RegressorSettings,
    Ridge,
)
from ntkvar.config.training import ModelSettings
from ntkvar.kernels.infinite import infinite_kernels
from ntkvar.pnc.allowances import NoiseProfile, SmoothingBias
from ntkvar.pnc.intervals import Sample, batches, redrawn_noise, resamples
from ntkvar.pnc.predictor import Allowances, ArrayFunction, KernelFunction, Predictor, SampledMean
from ntkvar.pnc.ridge import KernelFits, RidgePath, solve_ridge
from ntkvar.pnc.rows import Scaling
from ntkvar.pnc.variance import covariance_factor
from ntkvar.seeds import derive_seed, named_rng

if TYPE_CHECKING:
    from ntkvar.pnc.networks import Networks


class _Fits(NamedTuple):
    corrections: ArrayFunction
    converged: bool


class _Learner:
    """The network at one draw of its initial weights, or at infinite width, on the inputs `x`."""

    def __init__(self, x: np.ndarray, settings: RegressorSettings, seed: int) -> None:
        self._x, self._settings, self._seed = x, settings, seed
        self.kernel: KernelFunction = (
            partial(_infinite_ntk, depth=settings.depth, bias_std=settings.bias_std)
            if settings.is_infinite
            else self.networks.kernel
        )

    @cached_property
    def gram(self) -> np.ndarray:
        return self.kernel(self._x, None)

    @cached_property
    def networks(self) -> "Networks":
        # Imported here: torch takes seconds to load, and the default form needs none of it.
        from ntkvar.adapters.factory import model_factory
        from ntkvar.pnc.networks import Networks

        settings = self._settings
        mlp = ModelSettings(
            architecture="mlp",
            width=settings.width or DEFAULT_WIDTH,
            depth=settings.depth,
            bias_std=settings.bias_std,
        )
        make_model = settings.make_model or model_factory(mlp, self._x.shape[1:], 1)
        return Networks(make_model, self._x, self._seed)

    def fit(self, samples: Sequence[Sample], prior: np.ndarray, ridge: float) -> _Fits:
        if self._settings.form == "kernel":
            return _Fits(self.as_function(KernelFits.of(self.gram, ridge, samples, prior)), True)
        pairs = self.networks.train_pairs(self._x, samples, prior, ridge, self._settings.max_steps)
        return _Fits(pairs.corrections, pairs.converged)

    def as_function(self, fits: KernelFits) -> ArrayFunction:
        # A partial, not a closure, so that a fitted regressor can be pickled.
        return partial(_evaluate, fits, self.kernel, self._x)


class Problem:
    """Standardise `x`, `(n, d)`, and `y`, `(n,)`, and do the work that all fits share."""

    def __init__(
        self, x: np.ndarray, y: np.ndarray, settings: RegressorSettings, seed: int
    ) -> None:
        self._settings, self._seed = settings, seed
        self._inputs, self._target = Scaling.of(x), Scaling.of(y)
        self._x, self._y = self._inputs.apply(x), self._target.apply(y)
        self._learner = _Learner(self._x, settings, seed)
        self._prior = np.zeros(len(y))
        if size := settings.mean_networks:
            self._draw = partial(self._learner.networks.initial_functions, count=size)
            self._functions = self._draw(self._x)
            self._prior = self._functions.mean(axis=0)
        self._path = RidgePath(self._learner.gram, self._y, self._prior)
        self._replicas: dict[Ridge, list[_Fits]] = {}

    def fit(self, ridge: Ridge, method: IntervalMethod, refits: int | None = None) -> Predictor:
        """Fit all rows, and the training sets that `method` makes of them."""
        value = self._path.chosen_ridge if ridge == "auto" else ridge
        count, rng = refits or DEFAULT_REFITS[method], named_rng(self._seed, "refits", method)
        if method == "wild":
            samples, allowances = self._wild_bootstrap(value, count, rng)
        else:
            split = batches if method == "batching" else resamples
            samples, allowances = split(self._y, count, rng), None
        fits = self._learner.fit([Sample.whole(self._y), *samples], self._prior, value)
        if ridge not in self._replicas:
            draws = range(0 if self._settings.is_infinite else REPLICAS)
            self._replicas[ridge] = [self._replica(ridge, index) for index in draws]
        replicas = self._replicas[ridge]
        return Predictor(
            x=self._x,
            inputs=self._inputs,
            target=self._target,
            ridge=value,
            method=method,
            corrections=fits.corrections,
            replicas=[replica.corrections for replica in replicas],
            sampled_mean=self._sampled_mean(value),
            allowances=allowances,
            noise=self._path.noise(value),
            converged=all(each.converged for each in (fits, *replicas)),
        )

    def _wild_bootstrap(
        self, ridge: float, count: int, rng: np.random.Generator
    ) -> tuple[list[Sample], Allowances]:
        path = self._path
        # The fit nearly passes through its rows, so in-sample residuals understate the noise.
        held_out = path.held_out_residuals(ridge)
        profile = NoiseProfile.fit(path.spectrum, held_out)
        # A row's own square is noisy, and the profile smooths peaks away: take half of each.
        variances = (held_out**2 + np.mean(held_out**2) * profile.at_rows) / 2
        samples = redrawn_noise(self._y - path.residuals(ridge), variances, count, rng)
        bias = SmoothingBias(path.spectrum, ridge, path.prior_scale())
        return samples, Allowances(self._learner.kernel, self._x, profile, bias)

    def _replica(self, ridge: Ridge, index: int) -> _Fits:
        """Fit all rows from other initial weights, choosing the ridge anew if it was chosen."""
        learner = _Learner(self._x, self._settings, derive_seed(self._seed, "replica", index))
        if ridge == "auto":
            ridge = RidgePath(learner.gram, self._y, self._prior).chosen_ridge
        return learner.fit([Sample.whole(self._y)], self._prior, ridge)

    def _sampled_mean(self, ridge: float) -> SampledMean | None:
        if not (size := self._settings.mean_networks):
            return None
        solved = solve_ridge(self._learner.gram, ridge, covariance_factor(self._functions).T)
        smoothed = self._learner.as_function(KernelFits(solved, np.zeros(size)))
        return SampledMean(self._draw, smoothed, size)


def _evaluate(
    fits: KernelFits, kernel: KernelFunction, x: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    return fits.corrections(kernel(queries, x))


def _infinite_ntk(x1: np.ndarray, x2: np.ndarray | None, depth: int, bias_std: float) -> np.ndarray:
    return infinite_kernels(x1, x2, depth=depth, bias_std=bias_std).ntk
