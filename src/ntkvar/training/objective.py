"""A member's loss and its gradients on a batch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ntkvar.adapters.inputs import Inputs
from ntkvar.config.training import Training
from ntkvar.devices import forward_passes
from ntkvar.training.batches import Batches, Rows
from ntkvar.training.learners import Learner
from ntkvar.training.targets import mean_loss


@dataclass(frozen=True)
class Objective:
    """The loss of `offset + learner` against `targets`."""

    batches: Batches
    targets: Tensor
    offset: Callable[[Inputs, Rows], Tensor]
    """The part of the member that is not trained, on a batch's inputs and rows."""
    training: Training
    chunk: int | None = None
    """Most points to differentiate at once; None where a batch must stay whole."""

    def whole_offset(self) -> Tensor:
        """Return the offset at every training point."""
        return self.offset(self.batches.x, slice(None)).expand_as(self.targets)

    def gradients(self, learner: Learner, x: Inputs, rows: Rows) -> tuple[Tensor, list[Tensor]]:
        """Return a batch's loss and gradients."""
        if self.chunk is None or len(x) <= self.chunk:
            return self._share(learner, x, rows, 1.0)
        indices = torch.arange(len(self.targets), device=x.device)[rows]
        shares = (
            self._share(learner, part, part_rows, len(part) / len(x))
            for part, part_rows in zip(x.split(self.chunk), indices.split(self.chunk), strict=True)
        )
        loss, gradients = next(shares)
        for more_loss, more_gradients in shares:
            loss, gradients = loss + more_loss, list(torch._foreach_add(gradients, more_gradients))
        return loss, gradients

    def _share(
        self, learner: Learner, x: Inputs, rows: Rows, weight: float
    ) -> tuple[Tensor, list[Tensor]]:
        offset, targets = self.offset(x, rows), self.targets[rows]

        def loss_of(values: Tensor) -> Tensor:
            return weight * mean_loss(offset + values.to(targets), targets, self.training)

        with forward_passes(self.training.precision, targets.device):
            return learner.gradients(x, rows, loss_of)
