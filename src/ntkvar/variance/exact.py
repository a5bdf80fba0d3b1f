"""The exact shares of a converged linearisation, accumulated one kernel at a time.

With `Q_j = Θ_j(x,X) Θ_j(X,X)⁻¹` and `Q̂` its mean, a member is `f(x) + Q_j (Y − f(X))`, and

    function    = Var_f[f(x) − Q̂ f(X)]
    kernel      = Var_j[Q_j (Y − μ(X))]
    interaction = E_j[(Q_j − Q̂) K̄(X,X) (Q_j − Q̂)ᵀ]

Welford's update gives these without keeping any `Q_j`. Its increments are nearly independent, so
they also give the error that is due to the drawn kernels.
"""

from itertools import accumulate

import pandas as pd
import torch
from torch import Tensor

from ntkvar.variance.shares import PAPER_TERMS, SHARES, TOTALS, shares_table
from ntkvar.variance.terms import Means, NoiseTerms, row_dots


class ExactShares:
    """Running float64 sums over kernels. Rows are those of `terms`."""

    def __init__(self, means: Means, targets: Tensor, scale: Tensor, sets: list[int]) -> None:
        """`scale` takes each test row to the targets' units, and `sets` counts each set's rows."""
        n = len(targets)
        self._means, self._scale, self._sets = means, scale, sets
        self._residuals = targets - means.function[:n]
        self._weights = torch.zeros_like(means.covariance[n:])  # Q̂
        self._cross = means.covariance[n:].clone()  # K̄(x,X) − Q̂ K̄(X,X)
        self._scatter = self._weights.new_zeros(len(sets), n, n)  # Σ_j (Q_j − Q̂)ᵀ (Q_j − Q̂)
        self._function_sum = torch.zeros_like(means.test_variance)
        self._increments: list[Tensor] = []

    def add(self, weights: Tensor) -> None:
        """Take in one kernel's `Q_j`."""
        count, n = len(self._increments) + 1, len(self._residuals)
        covariance, share = self._means.covariance, 1 - 1 / count
        step = weights - self._weights
        step_covariance = step @ covariance[:n]
        self._weights.add_(step, alpha=1 / count)
        self._cross.sub_(step_covariance, alpha=1 / count)
        explained = row_dots(self._weights, covariance[n:] + self._cross)
        # Zero at a training point, where rounding could leave it negative.
        function_sum = count * (self._means.test_variance - explained).clamp_min(0)
        increments = [
            function_sum - self._function_sum,
            share * (step @ self._residuals) ** 2,
            share * row_dots(step_covariance, step),
        ]
        self._function_sum = function_sum
        self._increments.append(torch.stack(increments))
        scaled = step.mul_(self._scale[:, None]).split(self._sets)
        for scatter, rows in zip(self._scatter, scaled, strict=True):
            scatter.addmm_(rows.T, rows, alpha=share)

    def by_kernel(self) -> Tensor:
        """Return `(kernels, 3, rows)`, whose mean is `function`, `kernel` and `interaction`."""
        increments = torch.stack(self._increments) * self._scale**2
        increments[:, 1] *= len(increments) / (len(increments) - 1)
        return increments

    def by_function(self, samples: Tensor) -> Tensor:
        """Return `(samples, 3, sets)`: each initial function's influence on those three shares.

        They are sums over a set's rows, up to a constant.
        """
        n, count = len(self._residuals), len(self._increments)
        centred = samples - self._means.function
        on_train = centred[:, :n]
        left = (centred[:, n:] - on_train @ self._weights.T) * self._scale
        function = torch.stack([part.sum(dim=1) for part in left.square().split(self._sets, dim=1)])
        scattered = on_train @ self._scatter
        kernel = -2 * scattered @ self._residuals / (count - 1)
        interaction = (scattered * on_train).sum(dim=2) / count
        return torch.stack([function, kernel, interaction]).permute(2, 0, 1)


def exact_tables(
    terms: NoiseTerms, by_kernel: Tensor, by_function: Tensor, sets: list[int]
) -> list[pd.DataFrame]:
    """Return each set's table.

    Args:
        terms: the paper's, for each test point.
        by_kernel: `(draws, 3, points)`, whose mean over the draws is the three shares.
        by_function: `(draws, 3, sets)`, the influence of each draw's initial functions on the sums
            of those shares over a set.
        sets: the points in each.
    """
    size = len(by_kernel)
    draws = dict(zip(SHARES, [*by_kernel.unbind(1), 0 * by_kernel[:, 0]], strict=True))
    draws |= {"a": terms.a.expand(size, -1), **terms.shares, "d": by_kernel.sum(dim=1)}
    draws["plain"] = terms.a + sum(terms.shares.values())
    draws["gap"] = draws["plain"] - draws["d"]
    draws["res"] = draws["d"] - sum(draws[name] for name in PAPER_TERMS if name != "res")
    tables = []
    for place, (count, end) in enumerate(zip(sets, accumulate(sets), strict=True)):
        own = {name: draws[name][:, end - count : end] for name in SHARES + PAPER_TERMS + TOTALS}
        function, kernel, interaction = size / count * by_function[:, :, place].T
        influences = {
            "function": function,
            "kernel": kernel,
            "interaction": interaction,
            "d": function + kernel + interaction,
            "plain": function,  # through V^a; the rest of it is sampled draw by draw
            "gap": -kernel - interaction,
        }
        errors = {
            name: float((own[name].mean(dim=1) + influences.get(name, 0)).std()) / size**0.5
            for name in SHARES + TOTALS
        }
        columns = {name: values.mean(dim=0).numpy() for name, values in own.items()}
        columns["gap_error"] = own["gap"].std(dim=0).numpy() / size**0.5
        tables.append(shares_table(columns, errors, size))
        tables[-1].attrs["jitter"] = terms.jitter
    return tables
