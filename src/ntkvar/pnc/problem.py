"""One training set and its kernel, to be fitted with any ridge and any kind of interval."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from ntkvar.config.regressor import (
    DEFAULT_REFITS,
    DEFAULT_WIDTH,
    IntervalMethod,
    RegressorSettings,
)
from ntkvar.config.training import ModelSettings
from ntkvar.kernels.infinite import infinite_kernels
from ntkvar.pnc.kernel_form import KernelFits, solve_ridge
from ntkvar.pnc.predictor import ArrayFunction, Predictor, SampledMean
from ntkvar.pnc.resampling import Sample, batches, redrawn_noise, resamples
from ntkvar.pnc.ridge import RidgePath
from ntkvar.pnc.scaling import Scaling
from ntkvar.pnc.variance import covariance_factor
from ntkvar.seeds import named_rng

if TYPE_CHECKING:
    from ntkvar.pnc.networks import Networks


class Problem:
    """Standardise `x`, `(n, d)`, and `y`, `(n,)`, and do the work that all fits share."""

    def __init__(
        self, x: np.ndarray, y: np.ndarray, settings: RegressorSettings, seed: int
    ) -> None:
        self._settings, self._seed = settings, seed
        self._inputs, self._target = Scaling.of(x), Scaling.of(y)
        self._x, self._y = self._inputs.apply(x), self._target.apply(y)
        self._kernel_of = (
            partial(_infinite_ntk, depth=settings.depth, bias_std=settings.bias_std)
            if settings.is_infinite
            else self._networks.kernel
        )
        self._kernel = self._kernel_of(self._x, None)
        self._prior = np.zeros(len(y))
        if settings.mean_networks:
            self._draw = partial(self._networks.initial_functions, count=settings.mean_networks)
            self._functions = self._draw(self._x)
            self._prior = self._functions.mean(axis=0)
        self.path = RidgePath(self._kernel, self._y, self._prior)

    def fit(self, ridge: float, method: IntervalMethod, refits: int | None = None) -> Predictor:
        """Fit all rows, and the training sets that `method` makes of them."""
        samples = [Sample.whole(self._y)]
        samples += self._samples(ridge, method, refits or DEFAULT_REFITS[method])
        corrections: ArrayFunction
        if self._settings.form == "trained":
            pairs = self._networks.train_pairs(
                self._x, samples, self._prior, ridge, self._settings.max_steps
            )
            corrections, converged = pairs.corrections, pairs.converged
        else:
            fits = KernelFits.of(self._kernel, ridge, samples, self._prior)
            corrections, converged = self._as_function(fits), True
        return Predictor(
            corrections,
            self._sampled_mean(ridge),
            method,
            self.path.noise(ridge),
            self._inputs,
            self._target,
            len(self._y),
            converged,
        )

    @cached_property
    def _networks(self) -> "Networks":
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

    def _samples(self, ridge: float, method: IntervalMethod, count: int) -> list[Sample]:
        rng = named_rng(self._seed, "refits", method)
        if method == "wild":
            fitted = self._y - self.path.residuals(ridge)
            return redrawn_noise(fitted, self.path.held_out_residuals(ridge), count, rng)
        return (batches if method == "batching" else resamples)(self._y, count, rng)

    def _sampled_mean(self, ridge: float) -> SampledMean | None:
        if not (size := self._settings.mean_networks):
            return None
        solved = solve_ridge(self._kernel, ridge, covariance_factor(self._functions).T)
        return SampledMean(self._draw, self._as_function(KernelFits(solved, np.zeros(size))), size)

    def _as_function(self, fits: KernelFits) -> ArrayFunction:
        # Built from partials, not closures, so that a fitted regressor can be pickled.
        return partial(_evaluate, fits, partial(self._kernel_of, x2=self._x))


def _evaluate(fits: KernelFits, cross_kernel: ArrayFunction, x: np.ndarray) -> np.ndarray:
    return fits.corrections(cross_kernel(x))


def _infinite_ntk(x1: np.ndarray, x2: np.ndarray | None, depth: int, bias_std: float) -> np.ndarray:
    return infinite_kernels(x1, x2, depth=depth, bias_std=bias_std).ntk
