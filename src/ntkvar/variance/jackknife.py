"""The bias and the error of the paper's terms, from leaving out one group of draws at a time.

Every kernel's contribution to a term rests on the same sampled mean kernel and the same moments of
the initial function. The spread of those contributions shows neither their error nor their bias,
which for `V^cor` can exceed the term. Estimating everything again shows both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ntkvar.variance.initial_function import FunctionMoments
from ntkvar.variance.terms import Draw, Means


@dataclass(frozen=True)
class Pool:
    """Each draw's kernel and samples of the initial function, the first of which is its own."""

    kernels: Sequence[Tensor]
    samples: Sequence[Tensor]
    recombined: bool
    """Whether a draw's `k`-th sample has the last layer of the `k`-th draw before it."""

    def without(self, left_out: Sequence[int] = ()) -> tuple[list[Draw], Means]:
        """Return the other draws, and the means of all that owes nothing to those left out."""
        is_kept = torch.ones(len(self.kernels), dtype=torch.bool)
        is_kept[list(left_out)] = False
        draws, total = [], torch.zeros(())
        moments = FunctionMoments(self.kernels[0].shape[1], centre=self.samples[0][0])
        for index, (kernel, samples) in enumerate(zip(self.kernels, self.samples, strict=True)):
            if is_kept[index]:
                draws.append(Draw(kernel, samples[0]))
                total = total + kernel.double()
                lenders = index - torch.arange(len(samples)) * self.recombined
                moments.add(samples[is_kept[lenders]])
        return draws, Means(total / len(draws), *moments.result())


def pseudo_values(estimate: Callable[[Sequence[int]], Tensor], size: int, groups: int) -> Tensor:
    """Return a row for each group of the `size` draws. `estimate` takes the draws to leave out.

    The rows are nearly independent, and their mean is free of a bias in `1/size`. A variance needs
    two draws, so with no more than that, the one row is the plain estimate.
    """
    whole = estimate(())
    if size <= 2:
        return whole[None]
    parts = [range(first, size, groups) for first in range(min(size, groups))]
    return torch.stack([whole + (size / len(p) - 1) * (whole - estimate(p)) for p in parts])
