"""How long training goes on when it stops at a loss, told from its linearisation."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ntkvar.adapters.factory import model_factory
from ntkvar.config.training import ModelSettings, Training, Variant
from ntkvar.data.task import Task
from ntkvar.errors import NumericalError
from ntkvar.runtime.timing.meter import Meter, Readings
from ntkvar.training.members import MemberTrainer

# In the NTK parameterisation the steps level off with the width. An MLP of 256 units still takes
# half as many again as one of 1,024.
WIDTH_FITTED = {"mlp": 1024, "cnn": 16}
LEAST_POINTS_FITTED = 16
# Steps grow as about this power of the points on CIFAR-10, whose labels have to be memorised.
STEEPEST_GROWTH = 1.5
# The variant whose first residual is as large, for those that cost more to fit.
_FITTED_AS: dict[Variant, Variant] = {"d": "plain", "i": "a"}


class Epochs(NamedTuple):
    """The length of training. The other fields are as in `Cost`."""

    number: int
    bound: bool = False
    stretch: float = 1.0
    steps: frozenset[int] = frozenset()


class _Fitted(NamedTuple):
    steps: dict[Variant, float]
    points: int


@dataclass
class Forecast:
    """The epochs of training on one task. Regimes that differ only in their batches share a fit."""

    meter: Meter
    task: Task
    _fitted: dict[tuple[str, Training, frozenset[Variant]], _Fitted] = field(default_factory=dict)

    def epochs(
        self, model: ModelSettings, training: Training, variants: Iterable[Variant], batch: int
    ) -> dict[Variant, Epochs]:
        """Return the epochs of each variant, with `batch` points in a step."""
        points = len(self.task.x_train)
        per_epoch = math.ceil(points / batch)
        cap = math.ceil(training.step_limit(per_epoch) / per_epoch)
        if training.epochs or training.stop_loss == 0:
            return dict.fromkeys(variants, Epochs(cap))
        found = dict.fromkeys(variants, Epochs(cap, True, steps=frozenset([cap * per_epoch])))
        if not training.is_least_squares:
            return found
        lost = sum(1 - training.warmup_share(step) for step in range(training.warmup_steps))
        with suppress(NumericalError):  # a network may be stable where its linearisation is not
            fitted = self._fit(model, training, frozenset(_FITTED_AS.get(v, v) for v in found))
            for variant in found:
                steps = fitted.steps[_FITTED_AS.get(variant, variant)] / training.step_factor + lost
                if (count := math.ceil(steps / per_epoch)) < cap:
                    taken = frozenset([count * per_epoch])
                    found[variant] = Epochs(count, stretch=points / fitted.points, steps=taken)
        return found

    def _fit(
        self, model: ModelSettings, training: Training, variants: frozenset[Variant]
    ) -> _Fitted:
        width = min(model.width, WIDTH_FITTED.get(model.architecture, math.inf))
        narrow = model.model_copy(update={"width": width})
        true_steps = training.model_copy(
            update={"step_factor": 1.0, "warmup_steps": 0, "batch_size": 1, "precision": "float32"}
        )
        key = narrow.model_dump_json(), true_steps, variants
        if key not in self._fitted:
            self._fitted[key] = self._climb(narrow, true_steps, sorted(variants))
        return self._fitted[key]

    def _climb(self, model: ModelSettings, training: Training, variants: list[Variant]) -> _Fitted:
        def probe(size: int) -> Readings:
            trainer = trainer_of(model, self.task, training, size, self.meter)
            members = trainer.train_many([(variant, 0) for variant in variants], "lin", training)
            return {variant: member.fit.steps or 1 for (variant, _), member in members}

        points = len(self.task.x_train)
        ladder = self.meter.climb(probe, self.meter.sizes(points, LEAST_POINTS_FITTED), 0.5)
        most = ladder.top

        def steps(variant: Variant) -> float:
            last = ladder.rungs[most][variant]
            if most == points:
                return last
            fewer = sorted(ladder.rungs)[-2]
            power = math.log(last / ladder.rungs[fewer][variant], most / fewer)
            return last * (points / most) ** min(max(power, 0), STEEPEST_GROWTH)

        return _Fitted({variant: steps(variant) for variant in variants}, most)


def trainer_of(
    model: ModelSettings, task: Task, training: Training, size: int, meter: Meter
) -> MemberTrainer:
    """Return a job's trainer for the first `size` points of a task."""
    compute = meter.compute
    return MemberTrainer(
        model_factory(model, task.x_train.shape[1:], task.count_outputs(training.loss)),
        task.x_train[:size],
        task.y_train[:size],
        seed=compute.seed,
        device=compute.device,
        memory_mb=compute.memory_mb,
    )
