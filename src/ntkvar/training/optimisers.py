"""torch's optimisers, with the rate and the order to stop held on the device."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from ntkvar.config.training import Training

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
