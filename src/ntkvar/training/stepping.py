"""Gradient descent on a block of members, each of which stops by itself, with checkpoints."""

import math
import time
from functools import partial
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from ntkvar.adapters.factory import seeded
from ntkvar.progress import Progress, logger
from ntkvar.seeds import derive_seed
from ntkvar.storage import load_arrays, save_arrays
from ntkvar.training.batches import Draw
from ntkvar.training.functions import Fit, divergence
from ntkvar.training.graphs import Graphs
from ntkvar.training.objective import Objective

# A network can blow up and die without ever overflowing, so finiteness is not test enough.
DIVERGED_LOSS_RATIO = 1e6
# Reading the loss stalls a GPU, which therefore decides by itself when to stop updating.
STEPS_BETWEEN_READS = {"cpu": 1, "cuda": 32}


class Checkpoint:
    """A file that holds a run's tensors and random state. Its name must identify the run."""

    def __init__(self, path: Path, seconds_between: float) -> None:
        self.path = path
        self._seconds_between = seconds_between
        self._last_saved = time.monotonic()

    def restore(self, state: list[Tensor]) -> int:
        """Fill `state` from the file, if there is one, and return the epochs already done."""
        self._last_saved = time.monotonic()
        if not self.path.exists():
            return 0
        arrays, header = load_arrays(self.path)
        for index, tensor in enumerate(state):
            tensor.detach().copy_(torch.from_numpy(arrays[str(index)]))
        torch.set_rng_state(torch.from_numpy(arrays["cpu_random"]))
        if state[0].is_cuda:
            torch.cuda.set_rng_state(torch.from_numpy(arrays["cuda_random"]), state[0].device)
        logger.info("Resuming from the checkpoint after epoch %d.", header["epochs"])
        return int(header["epochs"])

    def save_if_due(self, state: list[Tensor], epochs: int) -> None:
        """Write `state` if enough time has passed."""
        if time.monotonic() - self._last_saved < self._seconds_between:
            return
        arrays = {str(index): tensor.numpy(force=True) for index, tensor in enumerate(state)}
        arrays["cpu_random"] = torch.get_rng_state().numpy()
        if state[0].is_cuda:
            arrays["cuda_random"] = torch.cuda.get_rng_state(state[0].device).numpy()
        save_arrays(self.path, arrays, {"epochs": epochs})
        self._last_saved = time.monotonic()


class Block(Protocol):
    """Members that take their steps together."""

    size: int
    objective: Objective
    """The first member's. All have the same settings, and batches of the same sizes."""
    state: list[Tensor]
    """All that a step changes."""
    has_statistics: bool
    """Whether a forward pass changes a member, as with BatchNorm, even after it has stopped."""

    def draws(self, epoch: int) -> list[Draw]:
        """Return what is random in each of an epoch's batches."""
        ...

    def differentiate(self, draw: Draw) -> Tensor:
        """Return each member's loss on a batch, and keep the gradients."""
        ...

    def update(self, rate: Tensor, stopped: Tensor) -> None:
        """Move the members for which `stopped` is 0."""
        ...


def descend(block: Block, learning_rate: float, checkpoint: Checkpoint | None = None) -> list[Fit]:
    """Train a block in place, in whole epochs.

    An epoch's loss is known before its last update, which is left out once that loss is under the
    threshold. With full batches, training thus stops at the first weights whose loss is under it.
    """
    batches, training = block.objective.batches, block.objective.training
    device = block.objective.targets.device
    epochs = math.ceil(training.step_limit(batches.per_epoch) / batches.per_epoch)
    epochs_between_reads = math.ceil(STEPS_BETWEEN_READS.get(device.type, 1) / batches.per_epoch)
    if block.has_statistics and training.loss_threshold:
        epochs_between_reads = 1
    run = _Run(block, learning_rate, epochs * batches.per_epoch)
    with torch.no_grad(), seeded(derive_seed(batches.seed, "dropout"), device):
        first = checkpoint.restore(run.state) if checkpoint else 0
        progress = Progress("epochs", epochs, done=first)
        for done in range(first + 1, epochs + 1):
            run.take_epoch(done - 1)
            if done % epochs_between_reads and done < epochs:
                continue
            fits = run.read_fits()
            loss = max(fit.loss for fit in fits)
            if loss < training.loss_threshold or done == epochs:
                break
            expected = run.expected_epochs(done, loss)
            progress.report(done, f"loss {loss:.3g}", total=min(epochs, expected or epochs))
            if checkpoint:
                checkpoint.save_if_due(run.state, done)
    return fits


class _Run:
    """The state of a descent. All of it lives on the device, so that a step waits for nothing."""

    def __init__(self, block: Block, learning_rate: float, steps: int) -> None:
        self._block, self._full_rate, self._all_steps = block, learning_rate, steps
        self._training, self._batches = block.objective.training, block.objective.batches
        like = block.objective.targets
        self._readings = like.new_zeros(4, block.size, dtype=torch.float64)
        self._steps, self._loss, self._first_loss, self._total = self._readings
        self._stopped = like.new_zeros(block.size, dtype=torch.float32)
        # CUDA's fused optimisers read their rate as float32.
        self._rate = like.new_zeros((), dtype=torch.float64 if like.is_cpu else torch.float32)
        self._share = 0.0
        self.state = [*block.state, self._readings, self._stopped]
        self._graphs = Graphs(self.state)
        self._earlier = self._recent = (0, 0.0)

    def take_epoch(self, number: int) -> None:
        per_epoch, points = self._batches.per_epoch, len(self._batches.x)
        for place, draw in enumerate(self._block.draws(number)):
            step = number * per_epoch + place
            if (share := self._training.rate_share(step, self._all_steps)) != self._share:
                self._share = share
                self._rate.fill_(share * self._full_rate)
            weight = draw[0].shape[-1] / points if draw else 1.0
            kind = weight, step == 0, place == per_epoch - 1
            self._graphs.run(partial(self._step, *kind), draw, kind)

    def read_fits(self) -> list[Fit]:
        """Read the state from the device, and raise if a loss has diverged."""
        fits, threshold = [], self._training.loss_threshold
        for steps, loss, first_loss, _ in zip(*self._readings.tolist(), strict=True):
            if not math.isfinite(loss) or loss > DIVERGED_LOSS_RATIO * max(first_loss, 1):
                raise divergence(self._full_rate, f"it is {loss:.3g} after {steps:,.0f} steps")
            fits.append(Fit(int(steps), loss, loss < threshold or not threshold))
        return fits

    def expected_epochs(self, done: int, loss: float) -> int | None:
        """Extend the loss's recent power law to the threshold, for the estimate of time left."""
        if done >= 2 * self._recent[0]:
            self._earlier, self._recent = self._recent, (done, loss)
        (then, loss_then), threshold = self._earlier, self._training.loss_threshold
        if not 0 < threshold <= loss < loss_then:
            return None
        doublings = math.log2(done / then) * math.log(loss / threshold) / math.log(loss_then / loss)
        return math.ceil(done * 2 ** min(doublings, 40))

    def _step(self, weight: float, is_first: bool, ends_epoch: bool, draw: Draw) -> None:
        loss = self._block.differentiate(draw)
        self._total.add_(loss, alpha=weight)
        if is_first:
            self._first_loss.copy_(loss)
        if ends_epoch:
            torch.where(self._stopped > 0, self._loss, self._total, out=self._loss)
            self._stopped.copy_(self._loss < self._training.loss_threshold)
            self._total.zero_()
        self._block.update(self._rate, self._stopped)
        self._steps.add_(1 - self._stopped)
