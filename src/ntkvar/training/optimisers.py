"""Training one member by autograd, with torch's optimisers. The host waits for no step."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from ntkvar.config.training import Training
from ntkvar.training.batches import Draw
from ntkvar.training.learners import Learner
from ntkvar.training.objective import Objective

ADAM_RATE = 1e-3


class Optimiser(ABC):
    """Updates `parameters` in place."""

    state: list[Tensor]
    """Whatever else its updates change."""

    def __init__(self, parameters: list[Tensor], training: Training) -> None:
        self._parameters, self._training = parameters, training
        self._momenta = [torch.zeros_like(p) for p in parameters]
        self.state = list(self._momenta)

    @abstractmethod
    def update(self, gradients: list[Tensor], rate: Tensor, stopped: Tensor) -> None:
        """Take a step, unless `stopped` is 1. Each gradient has its parameter's layout."""


class Momentum(Optimiser):
    """`torch.optim.SGD`."""

    def update(self, gradients: list[Tensor], rate: Tensor, stopped: Tensor) -> None:
        sgd(
            self._parameters,
            gradients,
            list(self._momenta),
            fused=True,
            found_inf=stopped,  # skips the update without telling the host
            weight_decay=self._training.weight_decay,
            momentum=self._training.momentum,
            lr=rate,
            dampening=0.0,
            nesterov=self._training.nesterov,
            maximize=False,
        )


class Adam(Optimiser):
    """`torch.optim.Adam` and `AdamW`."""

    def __init__(self, parameters: list[Tensor], training: Training) -> None:
        super().__init__(parameters, training)
        self._squares = [torch.zeros_like(p) for p in parameters]
        self._steps = [p.new_zeros((), dtype=torch.float32) for p in parameters]
        self.state += [*self._squares, *self._steps]

    def update(self, gradients: list[Tensor], rate: Tensor, stopped: Tensor) -> None:
        adam(
            self._parameters,
            gradients,
            self._momenta,
            self._squares,
            [],
            self._steps,
            fused=True,
            found_inf=stopped,
            decoupled_weight_decay=self._training.optimizer == "adamw",
            amsgrad=False,
            beta1=self._training.momentum,
            beta2=0.999,
            lr=rate,
            weight_decay=self._training.weight_decay,
            eps=1e-8,
            maximize=False,
        )


OPTIMISERS: dict[str, type[Optimiser]] = {"sgd": Momentum, "adam": Adam, "adamw": Adam}


class AutogradBlock:
    """A block of one member, for any learner and optimiser."""

    size = 1

    def __init__(self, learner: Learner, objective: Objective) -> None:
        self._learner, self.objective, training = learner, objective, objective.training
        self._start = [p.detach().clone() for p in learner.parameters if training.ridge]
        self._optimiser = OPTIMISERS[training.optimizer](learner.parameters, training)
        self._gradients: list[Tensor] = []
        self.state = [*learner.parameters, *learner.buffers, *self._optimiser.state]
        self.has_statistics = bool(learner.buffers)

    def draws(self, epoch: int) -> list[Draw]:
        return self.objective.batches.draws(epoch)

    def differentiate(self, draw: Draw) -> Tensor:
        rows, x = self.objective.batches.cut(draw)
        loss, self._gradients = self.objective.gradients(self._learner, x, rows)
        return loss

    def update(self, rate: Tensor, stopped: Tensor) -> None:
        # Let go of the gradients, so that the next ones reuse memory that is still in the cache.
        gradients, self._gradients = self._gradients, []
        parameters, ridge = self._learner.parameters, self.objective.training.ridge
        if ridge:
            moved = torch._foreach_sub(parameters, self._start)
            gradients = list(torch._foreach_add(gradients, moved, alpha=2 * ridge))
        # The fused kernel walks memory in order, so each gradient needs its parameter's layout.
        gradients = [
            g if g.stride() == p.stride() else torch.empty_like(p).copy_(g)
            for g, p in zip(gradients, parameters, strict=True)
        ]
        self._optimiser.update(gradients, rate, stopped[0])
