"""The PNC predictor as a scikit-learn estimator."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_array, check_random_state, validate_data

from ntkvar.config.regressor import MAX_ROWS, Form, IntervalMethod, RegressorSettings
from ntkvar.errors import InputError, TooLargeError
from ntkvar.pnc.intervals import check_level
from ntkvar.pnc.problem import Problem
from ntkvar.pnc.rows import InputRange, without_copies

MIN_ROWS = 3


class InputTypeError(InputError, TypeError):
    """An argument of the wrong type. scikit-learn's conventions ask for a `TypeError`."""


class UnfittedError(InputError, NotFittedError):
    """A prediction was asked for before `fit`."""


class PNCRegressor(RegressorMixin, BaseEstimator):
    """Regression by a wide network with the noise of its initialisation removed, with intervals.

    Inputs and the target are standardised. At most 10,000 rows can be fitted.

    Parameters
    ----------
    ridge : float or "auto"
        `λ` in `mean (f − y)² + λ ‖θ − θ_b‖²`. "auto" takes half the value with the least
        leave-one-out error.
    interval : {"wild", "bootstrap", "batching"}
        What the refits are made on: the same inputs with new noise, resampled rows, or disjoint
        batches. "wild" also allows for bias, uneven noise and a finite kernel's noise. The other
        two are the published intervals, which do not, and cover less often than they say.
    refits : int, optional
        How many; by default 32 for "wild" and 4 for the others.
    form : {"kernel", "trained"}
        Solve with the neural tangent kernel, or really train the networks.
    width : int, optional
        Of the ReLU MLP. By default the kernel is that of infinite width, and networks that are
        trained or sampled have 1,024 units a layer.
    depth : int
        Weight layers of the MLP; 2 is one hidden layer.
    bias_std : float
        Standard deviation of the MLP's initial biases.
    make_model : callable, optional
        Returns a new, randomly initialised `torch.nn.Module` with one output, in place of the MLP.
    mean_networks : int
        `m`, the number of networks at initialisation whose mean is `ŝ`. 0 takes `ŝ = 0`, which is
        exact for any model whose last layer starts with mean zero.
    max_steps : int
        The most steps for one trained network.
    random_state : int, RandomState or None
        Seed of the refits and the weights.

    Attributes
    ----------
    ridge_ : float
        The ridge that was used.
    noise_std_ : float
        Estimated standard deviation of the noise: the root of its mean variance.
    n_copies_ : int
        Rows that were left out as copies, which would pass for data without noise. Equal rows of
        discrete data are not copies, unless the whole table is repeated.
    """

    def __init__(
        self,
        *,
        ridge: float | Literal["auto"] = "auto",
        interval: IntervalMethod = "wild",
        refits: int | None = None,
        form: Form = "kernel",
        width: int | None = None,
        depth: int = 2,
        bias_std: float = 1.0,
        make_model: Callable[[], Any] | None = None,
        mean_networks: int = 0,
        max_steps: int = 10_000,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.ridge = ridge
        self.interval = interval
        self.refits = refits
        self.form = form
        self.width = width
        self.depth = depth
        self.bias_std = bias_std
        self.make_model = make_model
        self.mean_networks = mean_networks
        self.max_steps = max_steps
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit `X`, `(n, d)`, to `y`, `(n,)`, and make the refits that intervals need."""
        options = {name: getattr(self, name) for name in RegressorSettings.model_fields}
        settings = RegressorSettings.parse(options)
        # Validation records the columns, and a refused fit must leave an earlier one whole.
        fitted = copy.copy(self)
        with _input_errors():
            x, targets = validate_data(fitted, X, y, dtype=np.float64, order="C")
            targets = check_array(targets, dtype=np.float64, ensure_2d=False, input_name="y")
            seed = self._seed()
        _check_rows(len(x))
        kept = without_copies(x, targets)
        if len(kept) < MIN_ROWS:
            kept = np.arange(len(x))
        problem = Problem(x[kept], targets[kept], settings, seed)
        predictor = problem.fit(settings.ridge, settings.interval, settings.refits)
        if not predictor.converged:
            warnings.warn(
                f"With a ridge of {predictor.ridge:.2g}, the networks need more than "
                f"max_steps = {settings.max_steps} to converge. Raise either.",
                ConvergenceWarning,
                stacklevel=2,
            )
        self.__dict__ = fitted.__dict__
        self.ridge_, self.predictor_ = predictor.ridge, predictor
        self.n_copies_, self._range = len(x) - len(kept), InputRange.of(x)
        self.noise_std_ = float(np.sqrt(predictor.noise.value) * predictor.target.std)
        return self

    @overload
    def predict(self, X: ArrayLike, return_std: Literal[False] = False) -> np.ndarray: ...

    @overload
    def predict(
        self, X: ArrayLike, return_std: Literal[True], *, observation: bool = False
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def predict(
        self, X: ArrayLike, return_std: bool = False, *, observation: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Return `h*(x)` for each row, and with `return_std` its standard deviation too.

        That is the root of the epistemic variance, or with `observation` of that and the noise.
        """
        queries = self._queries(X)
        predictions = self.predictor_.predict(queries)
        if not return_std:
            return predictions
        return predictions, self.predictor_.std(queries, observation)

    def predict_interval(
        self, X: ArrayLike, level: float = 0.95, *, observation: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `(lower, upper)` for the regression function `E[y|x]`, at each row by itself.

        With `observation`, the interval is for a new observation. The default interval allows for
        bias and for uneven noise, but no interval covers next to a jump.
        """
        check_level(level)
        queries = self._queries(X)
        return self.predictor_.interval(queries, level, observation)

    def predict_uncertainty(self, X: ArrayLike) -> pd.DataFrame:
        """Return the variances `aleatoric` and `epistemic`, the latter `data` + `procedural`.

        `data` is what a finite training set leaves open: its noise, and the allowance for bias.
        `procedural` comes from the initial weights of finite networks.
        """
        queries = self._queries(X)
        parts = self.predictor_.uncertainty(queries)
        columns = ("aleatoric", "epistemic", "data", "procedural")
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame({name: getattr(parts, name) for name in columns}, index=index)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def _queries(self, X: ArrayLike) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError("This PNCRegressor is not fitted yet. Call fit first.")
        with _input_errors():
            queries = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        self._range.warn_outside(queries, getattr(self, "feature_names_in_", None))
        return queries

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


@contextmanager
def _input_errors() -> Iterator[None]:
    """Raise what scikit-learn's validation refuses as an `InputError`."""
    try:
        yield
    except TypeError as error:
        raise InputTypeError(str(error)) from error
    except (ValueError, OverflowError) as error:
        raise InputError(str(error)) from error


def _check_rows(rows: int) -> None:
    if rows < MIN_ROWS:
        raise InputError(f"A fit needs at least {MIN_ROWS} rows, and got {rows} sample(s).")
    if rows > MAX_ROWS:
        raise TooLargeError(
            f"PNCRegressor fits at most {MAX_ROWS:,} rows, not {rows:,}: its time grows as the "
            "cube of their number. Fit a random subset."
        )
