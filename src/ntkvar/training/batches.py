"""The batches of each epoch, drawn from named streams and cut on the data's own device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ntkvar.adapters.inputs import Inputs, describe, tensors_of, with_tensors
from ntkvar.errors import InputError
from ntkvar.seeds import derive_seed

PADDING = 4

Rows = Tensor | slice
Draw = tuple[Tensor, ...]


@dataclass(frozen=True)
class Batches:
    """Each point once an epoch, in batches whose sizes differ by one at most."""

    x: Any
    """A tensor, or a `Bundle`, which only the routes by autograd take."""
    batch_size: int | None
    """None means all points in their own order."""
    augment: bool
    seed: int
    redraw: Callable[[int], Inputs] | None = None
    """Gives each epoch inputs of its own, for a data set with a random transform."""

    def __post_init__(self) -> None:
        if self.augment and getattr(self.x, "ndim", None) != 4:
            raise InputError(f"augment needs images (n, C, H, W), not {describe(self.x)}.")

    @property
    def per_epoch(self) -> int:
        """Batches in an epoch."""
        return math.ceil(len(self.x) / (self.batch_size or len(self.x)))

    def epoch(self, number: int) -> Iterator[tuple[Rows, Inputs]]:
        """Yield each batch's rows and inputs."""
        return map(self.cut, self.draws(number))

    def order(self, epoch: int) -> Tensor:
        """Return the points in the order of an epoch, on the CPU."""
        if self.per_epoch == 1:
            return torch.arange(len(self.x))
        return torch.randperm(len(self.x), generator=self._generator("order", epoch))

    def draws(self, epoch: int) -> list[Draw]:
        """Return what is random in each batch: its rows, redrawn inputs, and crops and flips."""
        if self.per_epoch == 1 and not (self.augment or self.redraw):
            return [()]
        order = self.order(epoch)
        parts = [order]
        if self.redraw:
            redrawn = self.redraw(derive_seed(self.seed, "transform", epoch))
            parts += tensors_of(redrawn[order.to(redrawn.device)])
        if self.augment:
            n, generator = len(order), self._generator("augmentation", epoch)
            parts.append(torch.randint(2 * PADDING + 1, (n, 2), generator=generator)[order])
            parts.append(torch.randint(2, (n,), generator=generator, dtype=torch.bool)[order])
        batches = (send(part, self.x.device).tensor_split(self.per_epoch) for part in parts)
        return list(zip(*batches, strict=True))

    def cut(self, draw: Draw) -> tuple[Rows, Inputs]:
        """Return the rows and the inputs of one batch."""
        if not draw:
            return slice(None), self.x
        rows, *parts = draw
        x: Any = with_tensors(self.x, parts) if self.redraw else self.x[rows]
        return rows, crop_and_flip(x, *parts[-2:]) if self.augment else x

    def _generator(self, stream: str, epoch: int) -> torch.Generator:
        # On the CPU whatever the device, so that a GPU run sees the same batches.
        return torch.Generator().manual_seed(derive_seed(self.seed, stream, epoch))


def send(values: Tensor, device: torch.device) -> Tensor:
    """Copy to `device` without waiting for the steps that it has yet to take."""
    is_there = values.device.type == device.type
    return values if is_there else values.pin_memory().to(device, non_blocking=True)


def crop_and_flip(images: Tensor, corners: Tensor, flips: Tensor) -> Tensor:
    """Pad with zeros, crop each image at its `(top, left)` corner, and mirror those in `flips`."""
    n, channels, height, width = images.shape
    rows = corners[:, :1] + torch.arange(height, device=images.device)
    columns = corners[:, 1:] + torch.arange(width, device=images.device)
    columns = torch.where(flips[:, None], columns.flip(1), columns)
    pixels = rows[:, :, None] * (width + 2 * PADDING) + columns[:, None, :]
    padded = functional.pad(images, (PADDING,) * 4).flatten(2)
    return padded.gather(2, pixels.view(n, 1, -1).expand(-1, channels, -1)).view(images.shape)
