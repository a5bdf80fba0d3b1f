"""The cost of training and evaluating members, block by block."""

import math
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from ntkvar.config.training import LARGEST_BLOCK, ModelSettings, Regime, Training, Variant
from ntkvar.data.task import Task
from ntkvar.progress import logger
from ntkvar.runtime.cost import Cost, in_turn
from ntkvar.runtime.timing.counting import count_operations, sizes_of
from ntkvar.runtime.timing.meter import Meter, Readings
from ntkvar.runtime.timing.steps import Epochs, Forecast, trainer_of
from ntkvar.training.checkpoints import Checkpoint
from ntkvar.training.functions import Member, predict_together
from ntkvar.training.graphs import ORDINARY_STEPS
from ntkvar.training.members import MemberRequest, MemberTrainer
from ntkvar.training.span import span_pays

# A job holds a kernel and its working memory, each within `memory_mb`. An exact solve adds, for
# each entry of the kernel, a second kernel's float32, a float64 copy and the float64 factor.
BUDGETS_HELD = 2
SOLVE_BYTES = 4 + 8 + 8
# The square of the points, which will dominate a kernel's time, shows only with enough of them.
KERNEL_PATIENCE = 2.5
# An epoch of this many batches shows the cost of a longer one's steps.
BATCHES_TIMED = 8

Together = list[tuple[Variant, int]]
"""Members by variant and index, which one job trains with one trainer."""


def timing_only(training: Training, epochs: int) -> Training:
    """Return settings for `epochs` of the same work, in steps too small to diverge."""
    rate = training.learning_rate and training.learning_rate / 100
    steps = {"epochs": epochs, "learning_rate": rate, "step_factor": 1.0, "warmup_steps": 0}
    # A stopped fit of variant i would take these epochs too, and no stopwatch could end it.
    return training.model_copy(update=steps | {"fit_initial": "converged"})


class Price(NamedTuple):
    """What one row's members cost. A block takes as long to train however few of them it holds."""

    block: Cost
    places: int
    member: Cost

    def of(self, indices: Collection[int]) -> Cost:
        """Return the cost of these members of one ensemble."""
        blocks = len({index // self.places for index in indices})
        return in_turn([self.block.times(blocks), self.member.times(len(indices))])


class _TimedEnoughError(Exception):
    """Ends a training that has shown its pace."""


class _Stopwatch(Checkpoint):
    """Stores nothing, and notes the epochs and the time at each look at the loss."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._looks: list[tuple[int, float]] = []

    def restore(self, state: list[Tensor]) -> int:
        self._looks = [(0, self._meter.now())]
        return 0

    def save_if_due(self, state: list[Tensor], epochs: int) -> None:
        self._looks.append((epochs, self._meter.now()))
        # The pace shows only once an epoch's last step has been captured as a graph.
        if self._meter.on_gpu and self._looks[0][0] <= ORDINARY_STEPS:
            del self._looks[0]
        if self._looks[-1][1] - self._looks[0][1] >= self._meter.seconds_a_count:
            raise _TimedEnoughError

    def epoch_seconds(self) -> float:
        (first, then), (last, now) = self._looks[0], self._looks[-1]
        return (now - then) / (last - first)


@dataclass(frozen=True)
class Trial:
    """Trains a model on the first points of a task."""

    meter: Meter
    model: ModelSettings
    task: Task
    training: Training

    def costs(
        self, regime: Regime, jobs: Mapping[Variant, Together], forecast: Forecast
    ) -> tuple[Cost, dict[Variant, Price]]:
        """Return the cost of a trainer, and the price of each variant.

        `jobs` holds, for each variant, the members of a job that trains it.
        """
        task, training, points = self.task, self.training, len(self.task.x_train)
        batch = min(points, training.batch_size) if "sgd" in regime else points
        lengths = dict.fromkeys(jobs, Epochs(0))
        if regime != "lin" or not (training.converged or training.is_polynomial):
            lengths = forecast.epochs(self.model, training, jobs, batch)
        longest = max(length.number for length in lengths.values())
        exact = training.converged or ("i" in jobs and training.fit_initial == "converged")
        has_kernel = "i" in jobs or "lin" in regime
        memory_mb = self.meter.compute.memory_mb
        # There, as with a kernel, a step costs more for each point the more points there are.
        in_span = self.model.architecture == "mlp" and span_pays(
            points, task.x_train[0].size, task.x_train.itemsize, training, memory_mb
        )
        whole = has_kernel or in_span
        # Without kernels, variants differ by a forward pass at most from the one in the middle.
        alike = [variant for variant in jobs if "lin" not in regime and variant != "i"]
        timed_as = {v: alike[len(alike) // 2] if v in alike else v for v in jobs}
        timed = {variant: jobs[variant] for variant in timed_as.values()}
        sizes = self.meter.sizes(points if whole else min(points, BATCHES_TIMED * batch))
        ladder = self.meter.climb(
            lambda size: self.probe(size, regime, timed, longest),
            sizes[-1:] if self.meter.on_gpu and not has_kernel else sizes,
            KERNEL_PATIENCE if "lin" in regime else 1,
        )
        # Past one batch, a network's epoch only repeats the same step in the same memory.
        size = points if whole else max(batch, ladder.top)
        entries = (points * task.count_outputs(training.loss)) ** 2
        room = BUDGETS_HELD * memory_mb * 2**20 + exact * SOLVE_BYTES * entries
        memory = min(
            ladder.at("memory", size, 1 + has_kernel), ladder.at("memory", ladder.top) + room
        )
        real = sizes_of(task)
        operations = count_operations(self.model, task, training.loss)
        places = int(ladder.at("places", ladder.top))

        def price(variant: Variant) -> Price:
            like, (epochs, bound, stretch, steps) = timed_as[variant], lengths[variant]
            degree = 2 if in_span or "lin" in regime else 1
            epoch = ladder.at(f"{like} epoch", size, degree) * points / size
            epoch *= operations.step(variant, training) / operations.step(like, training)
            if training.converged or variant == "i":
                degree = 2 + exact
            seconds = ladder.at(f"{like} start", size, degree) + epochs * epoch
            # The fixed terms also pass over the training points that the start was not timed on.
            passed = real.queries + (0 if training.augment else points - size)
            predict = ladder.at(f"{like} predict", ladder.top) * passed / ladder.top
            predict *= operations.prediction(variant) / operations.prediction(like)
            per_epoch = math.ceil(points / batch)
            pace = f"{epochs * per_epoch:,} steps of {1000 * epoch / per_epoch:.3g} ms, "
            logger.info(
                "    %s: %s%.3g s a member", variant, pace * (epochs > 0), seconds + predict
            )
            return Price(
                Cost(places * seconds, memory, bound, max(stretch, size / ladder.top), steps=steps),
                places,
                Cost(
                    predict, operations=operations.member(variant, regime, training, epochs, real)
                ),
            )

        trainer = Cost(ladder.at("trainer", size), operations=operations.trainer(training, batch))
        return trainer, {variant: price(variant) for variant in jobs}

    def probe(
        self, size: int, regime: Regime, jobs: Mapping[Variant, Together], epochs: int
    ) -> Readings:
        """Time each variant's first block on `size` points. Readings are for one of its places."""
        readings: Readings = {}
        for wanted in dict.fromkeys(map(tuple, jobs.values())):
            start = self.meter.now()
            trainer = trainer_of(self.model, self.task, self.training, size, self.meter)
            if not self.training.converged:  # its members share a step size that is not given
                trainer.step_size(
                    self.training, self.training.batch_size if "sgd" in regime else None
                )
            readings["trainer"] = self.meter.now() - start
            many = [MemberRequest("plain", index, self.training) for index in range(LARGEST_BLOCK)]
            readings["places"] = places = len(trainer.blocks(many, regime)[0]) if epochs else 1
            left = {variant for variant, own in jobs.items() if tuple(own) == wanted}
            for group in trainer.blocks(
                [MemberRequest(*one, self.training) for one in wanted], regime
            ):
                last = math.inf if epochs else group[0].member + self.meter.fits_timed
                block = [(one.variant, one.member) for one in group if one.member < last]
                if found := left & {variant for variant, _ in block}:
                    left -= found
                    for phase, seconds in self._phases(trainer, block, regime, epochs).items():
                        among = places if epochs and phase != "predict" else len(block)
                        readings |= {f"{variant} {phase}": seconds / among for variant in found}
            del trainer
        return readings

    def _phases(
        self, trainer: MemberTrainer, block: Together, regime: Regime, epochs: int
    ) -> Readings:
        """Time each phase of a block that takes `epochs`, or with 0 no steps."""
        meter, epoch = self.meter, 0.0

        def train(training: Training, watch: _Stopwatch | None = None) -> list[Member]:
            return [m for _, m in trainer.train_many(block, regime, training, watch)]

        start = meter.now()
        members = train(timing_only(self.training, 1) if epochs else self.training)
        whole = meter.now() - start
        # The first pass, like the first epoch, also loads and chooses the device's routines.
        predict = meter.seconds(lambda: predict_together(members, trainer.x))
        if meter.on_gpu:
            predict = meter.seconds(lambda: predict_together(members, trainer.x))
        members.clear()
        if epochs:
            watch = _Stopwatch(meter)
            with suppress(_TimedEnoughError):
                train(timing_only(self.training, sys.maxsize), watch)
            epoch = watch.epoch_seconds()
        return {"start": max(0, whole - epoch), "epoch": epoch, "predict": predict}
