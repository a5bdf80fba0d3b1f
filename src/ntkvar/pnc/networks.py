"""PNC on finite networks: the kernel at `θ_b`, sampled initial functions, and the trained pair."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ntkvar.adapters.calling import chunk_points, count_outputs, predict
from ntkvar.adapters.conversion import as_inputs
from ntkvar.adapters.draws import copy_of, draw_model, freeze_statistics
from ntkvar.adapters.factory import ModelFactory
from ntkvar.config.training import DEFAULT_MEMORY_MB, Training
from ntkvar.errors import InputError
from ntkvar.kernels.empirical import kernel_matrix
from ntkvar.pnc.intervals import Sample
from ntkvar.training.functions import Member, Term
from ntkvar.training.members import MemberTrainer
from ntkvar.training.networks import train_networks

# With momentum near 1, descent is stable at twice the step that it is without.
_STEP_FACTOR = 2.0
# Critically damped for this many time constants, the slowest direction keeps 0.05% of its error.
_TIME_CONSTANTS = 10.0


class Trained(NamedTuple):
    """A network trained from `θ_b`."""

    member: Member
    converged: bool

    def __call__(self, x: np.ndarray) -> np.ndarray:
        inputs = as_inputs(x, self.member.terms[-1].model)
        return self.member.predict(inputs).double().cpu().numpy()[:, 0]


class Pair(NamedTuple):
    """`ĥ`, trained on the targets less `offset`, and `φ'`, trained on `ŝ`."""

    base: Trained
    auxiliary: Trained
    offset: float


class TrainedPairs(NamedTuple):
    """The trained form of `h*` on several training sets."""

    pairs: list[Pair]

    @property
    def converged(self) -> bool:
        """Whether every network had the steps that its ridge calls for."""
        return all(pair.base.converged for pair in self.pairs)

    def corrections(self, x: np.ndarray) -> np.ndarray:
        """Return `h*(x) − ŝ(x) = ĥ(x) − φ'(x)` as `(queries, sets)`."""
        return np.column_stack([p.offset + p.base(x) - p.auxiliary(x) for p in self.pairs])


class Networks:
    """One draw `θ_b` of a model with one output, and further draws for `ŝ`."""

    def __init__(self, make_model: ModelFactory, x: np.ndarray, seed: int) -> None:
        self._make_model, self._seed = make_model, seed
        start = MemberTrainer(make_model, x, np.zeros(len(x)), seed=seed).initial(0)
        if (outputs := count_outputs(start.model, start.x)) != 1:
            raise InputError(f"PNC needs a model with one output, and this one has {outputs}.")
        self._x = as_inputs(x, start.model)
        self._chunk = chunk_points(start.model, start.x, DEFAULT_MEMORY_MB)
        # In float32 the kernel's rounding error would exceed a small ridge.
        self._precise = copy_of(start.model).double()

    def kernel(self, x1: np.ndarray, x2: np.ndarray | None = None) -> np.ndarray:
        """Return the empirical NTK at `θ_b`."""
        return kernel_matrix(self._precise, x1, x2).cpu().numpy()

    def initial_functions(self, x: np.ndarray, count: int) -> np.ndarray:
        """Return the outputs of `count` further draws, `(count, len(x))`: the same at each call."""
        inputs = as_inputs(x, self._precise).to(self._x)
        values = [predict(self._draw(index), inputs, self._chunk) for index in range(count)]
        return np.array([value.double().cpu().numpy()[:, 0] for value in values])

    def train(self, x: np.ndarray, y: np.ndarray, ridge: float, max_steps: int) -> Trained:
        """Minimise `mean (f − y)² + ridge · ‖θ − θ_b‖²` from `θ_b`."""
        return self.train_each(x, [y], ridge, max_steps)[0]

    def train_each(
        self, x: np.ndarray, targets: Sequence[np.ndarray], ridge: float, max_steps: int
    ) -> list[Trained]:
        """Do as `train` does for each of `targets`, several at once where that is quicker.

        The ridge bounds the curvature from below, which gives the momentum and the number of
        steps. Neither depends on `y`, so both networks of a pair are trained alike.
        """
        trainer = MemberTrainer(self._make_model, x, np.zeros(len(x)), seed=self._seed)
        rate = _STEP_FACTOR * trainer.step_size(Training(ridge=ridge), None)
        needed = _TIME_CONSTANTS / math.sqrt(2 * ridge * rate)
        steps = min(math.ceil(needed), max_steps)
        training = Training(
            ridge=ridge,
            learning_rate=rate,
            momentum=max(0, 1 - _TIME_CONSTANTS / steps) ** 2,
            stop_loss=0,
            max_steps=steps,
        )
        objective, start = trainer.objective("gd", 0, training), trainer.initial(0).model
        columns = (torch.tensor(y[:, None]).to(objective.targets) for y in targets)
        starts = [(start, replace(objective, targets=column)) for column in columns]
        return [
            Trained(Member([Term(model)], fit, self._chunk), needed <= max_steps)
            for model, fit in train_networks(starts, rate, DEFAULT_MEMORY_MB)
        ]

    def train_pairs(
        self,
        x: np.ndarray,
        samples: Sequence[Sample],
        prior: np.ndarray,
        ridge: float,
        max_steps: int,
    ) -> TrainedPairs:
        """Train every set of `samples`, and for each sample `φ'` on its rows of `prior = ŝ(X)`."""
        pairs = []
        for sample in samples:
            rows = np.repeat(np.arange(len(x)), sample.counts)
            targets = [prior[rows], *(sample.targets[rows] - sample.means).T]
            auxiliary, *bases = self.train_each(x[rows], targets, ridge, max_steps)
            pairs += [Pair(b, auxiliary, m) for b, m in zip(bases, sample.means, strict=True)]
        return TrainedPairs(pairs)

    def _draw(self, index: int) -> nn.Module:
        model = draw_model(self._make_model, self._seed, "mean", index).to(self._x.device)
        return freeze_statistics(model, self._x)
