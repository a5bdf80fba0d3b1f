"""Every variant in every regime, from one formula.

    member_j(x) = g_j(x) + [f(x, θ_t) − f(x, θ_start)]

The variant chooses `g_j` and `θ_start`. The regime chooses whether the bracket is the network's
or its linearisation's, and whether it is trained in full or mini-batches.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ntkvar.adapters.calling import chunk_points, plain_autograd
from ntkvar.adapters.check import check_model, check_training
from ntkvar.adapters.conversion import NEEDS_FIXED_INPUTS, read_examples
from ntkvar.adapters.draws import draw_model, freeze_statistics, share_frozen
from ntkvar.adapters.factory import ModelFactory, require_random_factory
from ntkvar.adapters.inputs import Inputs
from ntkvar.config.training import (
    CURVATURE_POINTS,
    DEFAULT_MEMORY_MB,
    Precision,
    Regime,
    Training,
    Variant,
)
from ntkvar.errors import InputError, NumericalError
from ntkvar.kernels.jacobian import require_linearisation
from ntkvar.kernels.products import Linearisation
from ntkvar.seeds import derive_seed
from ntkvar.training.batches import Batches, Rows
from ntkvar.training.calibration import as_logits, fit_temperature
from ntkvar.training.functions import (
    SHARED,
    Fit,
    Member,
    Stream,
    Term,
    evaluate,
    predict_together,
    recipe,
)
from ntkvar.training.lanczos import Descent, top_eigenvalue
from ntkvar.training.linearised import fit_by_steps, fit_without_steps
from ntkvar.training.networks import block_size, train_block
from ntkvar.training.objective import Objective
from ntkvar.training.optimisers import ADAM_RATE
from ntkvar.training.output_range import require_reachable
from ntkvar.training.probe import Probe
from ntkvar.training.stepping import Checkpoint
from ntkvar.training.targets import Targets, class_probabilities, default_stop_loss, is_underfit

# As a share of 1 / curvature. Descent is stable up to at least 4/3; the margin is for draws with
# a larger kernel than θ_c's, and for networks that sharpen as they train.
DEFAULT_STEP = 0.5
# Indices whose linearised members are fitted together. Their networks are all held meanwhile.
LINEARISED_BLOCK = 5
# The most training points on which a trained member is assessed.
ASSESSED_POINTS = 4096


class MemberRequest(NamedTuple):
    """One member to train."""

    variant: Variant
    member: int
    training: Training
    cell: tuple[int, int] | None = None
    """In a crossed design of variant `d`, the indices of its initial function and of its batch
    order. `member` then indexes only `θ_start`."""

    @property
    def slot(self) -> int:
        """The index that decides its stack, and its place in that."""
        return self.cell[0] if self.cell else self.member

    @property
    def starts_shared(self) -> bool:
        """Whether it starts from `θ_c`."""
        return recipe(self.variant, self.member).start == SHARED


@dataclass(frozen=True)
class _Plan:
    """A member before training: `θ_start`, and the terms that stay fixed."""

    start: nn.Module
    fixed: list[Term]
    initial_fit: Fit | None
    """How fitting `g_j` ended, for variant `i`."""
    objective: Objective


class MemberTrainer:
    """Trains members on one training set. A member depends only on the seed and its index.

    It keeps `θ_c` and the latest `θ_j` with their kernels, so train in order of index.
    """

    @plain_autograd()
    def __init__(
        self,
        make_model: ModelFactory,
        x: Any,
        y: Any,
        *,
        seed: int = 0,
        device: torch.device | None = None,
        memory_mb: float = DEFAULT_MEMORY_MB,
        joint_fits: bool = False,
    ) -> None:
        """With `joint_fits`, `lin` is faster, but a member's rounding depends on its block."""
        self._make_model, self._seed, self._joint_fits = make_model, seed, joint_fits
        self._device, self._memory_mb = device, memory_mb
        shared = draw_model(make_model, seed, *SHARED).to(device)
        require_random_factory(make_model)
        self.x: Any  # a tensor for an array, and a Bundle for a dict or tuple
        self.x, held, self.redraw = read_examples(x, shared, seed, with_targets=y is None)
        self.y = held if y is None else y
        check_model(freeze_statistics(shared, self.x), self.x)
        self.shared = Linearisation(shared, self.x, memory_mb)
        self._chunk = chunk_points(shared, self.x, memory_mb)
        self._latest: dict[Stream, Linearisation] = {}
        self._top_eigenvalues: dict[int, float] = {}
        self._targets: dict[Hashable, Targets] = {}
        self._checked: set[Training] = set()

    def targets(self, training: Training) -> Targets:
        """Return the targets as the loss of `training` sees them."""
        key = training.loss, training.target_scale, training.standardise_targets
        if key not in self._targets:
            self._targets[key] = Targets.of(self.y, len(self.x), self.shared.n_outputs, training)
        return self._targets[key]

    def initial(self, index: int) -> Linearisation:
        """Return the network at `θ_j`, which must not be changed, with its kernel."""
        return self._linearised(recipe("plain", index).start)

    def train(
        self,
        variant: Variant,
        regime: Regime,
        index: int,
        training: Training,
        checkpoint: Checkpoint | None = None,
    ) -> Member:
        """Train member `index`."""
        return next(self.train_many([(variant, index)], regime, training, checkpoint))[1]

    def train_many(
        self,
        wanted: Sequence[tuple[Variant, int]],
        regime: Regime,
        training: Training,
        checkpoint: Checkpoint | None = None,
    ) -> Iterator[tuple[tuple[Variant, int], Member]]:
        """Yield each `(variant, index)` with its member, in the order in which they finish.

        A `checkpoint` serves every block, so one that stores anything is for a single block.
        """
        requests = [MemberRequest(variant, index, training) for variant, index in wanted]
        for block in self.blocks(requests, regime):
            for one, member in self.train_block(block, regime, checkpoint).items():
                yield (one.variant, one.member), member

    def blocks(self, wanted: Sequence[MemberRequest], regime: Regime) -> list[list[MemberRequest]]:
        """Return the members in the groups that are trained together. No bit depends on these."""
        trainings = dict.fromkeys(one.training for one in wanted)
        sizes = {training: self._stack_size(regime, training) for training in trainings}

        def block_of(one: MemberRequest) -> Hashable:
            if self._needs_no_steps(regime, one.training):
                return one.member // LINEARISED_BLOCK
            line = one.cell and (one.member, one.cell[1])
            return one.variant, one.slot // sizes[one.training], one.training, line

        blocks: dict[Hashable, list[MemberRequest]] = {}
        for one in sorted(dict.fromkeys(wanted), key=lambda one: one.member):
            blocks.setdefault(block_of(one), []).append(one)
        return list(blocks.values())

    @plain_autograd()
    def train_block(
        self, block: list[MemberRequest], regime: Regime, checkpoint: Checkpoint | None = None
    ) -> dict[MemberRequest, Member]:
        """Train one of the groups that `blocks` returns."""
        training = block[0].training
        if training.converged and regime != "lin":
            raise InputError(f"converged is for the regime lin, not {regime}.")
        if training.converged and self.redraw:
            raise InputError(NEEDS_FIXED_INPUTS)
        if "lin" in regime:
            require_linearisation(self.shared.model, self.x)
        elif training not in self._checked:
            check_training(self.shared.model, self.x)
            require_reachable(self.shared.model, self.x, self.targets(training), training)
            self._checked.add(training)
        if self._needs_no_steps(regime, training):
            return self._without_steps(block)
        plans = {one: self._plan(one, regime) for one in block}
        first = plans[block[0]]
        rate = self.step_size(training, first.objective.batches.batch_size)
        if "lin" in regime:
            direction, fit = fit_by_steps(self._start(block[0]), first.objective, rate, checkpoint)
            return {block[0]: self._member(first, Term(first.start, direction), fit)}
        # A stack always has its full size, and a member its own place. Copies fill the gaps.
        size = self._stack_size(regime, training)
        places = {one.slot % size: plan for one, plan in plans.items()}
        starts = [(p.start, p.objective) for p in (places.get(at, first) for at in range(size))]
        trained = train_block(starts, rate, self._memory_mb, checkpoint)
        return {
            one: self._member(plan, Term(model), fit)
            for one, plan in plans.items()
            for model, fit in [trained[one.slot % size]]
        }

    def assess(self, trained: dict[MemberRequest, Member]) -> dict[MemberRequest, Member]:
        """Return a trained block with `underfit` and `temperature` in its members' fits.

        Both come from one pass over a random sample of the training points.
        """
        generator = torch.Generator().manual_seed(derive_seed(self._seed, "assessment"))
        rows = torch.randperm(len(self.x), generator=generator)[:ASSESSED_POINTS]
        unscaled = [replace(member, target_scaling=None) for member in trained.values()]
        predictions = predict_together(unscaled, self.x[rows.to(self.x.device)]).cpu().double()
        assessed = {}
        for (one, member), outputs in zip(trained.items(), predictions, strict=True):
            targets, fit = self.targets(one.training), member.fit
            values, are_labels = targets.values[rows], targets.classes is not None
            if is_underfit(outputs, values, are_labels, one.training):
                fit = replace(fit, converged=False, underfit=True)
            if are_labels and one.training.loss == "mse":
                wanted = class_probabilities(values, one.training)
                fit = replace(fit, temperature=fit_temperature(as_logits(outputs)[None], wanted))
            assessed[one] = replace(member, fit=fit)
        return assessed

    def objective(
        self,
        regime: Regime,
        index: int,
        training: Training,
        fixed: Sequence[Term] = (),
        cell: tuple[int, int] | None = None,
    ) -> Objective:
        """Return the loss of member `index`, on top of the `fixed` terms."""
        targets = self.targets(training)
        if training.stop_loss is None:
            stop_loss = default_stop_loss(targets.values, targets.classes is not None, training)
            training = training.model_copy(update={"stop_loss": stop_loss})
        batch_size = training.batch_size if "sgd" in regime else None
        batch_seed = derive_seed(self._seed, "batches", index, *(cell or ()))
        batches = Batches(self.x, batch_size, training.augment, batch_seed, self.redraw)
        if self.redraw:  # The shortcuts for fixed inputs are ruled out, as under `augment`.
            training = training.model_copy(update={"augment": True})
        # A kernel's right-hand side keeps the full precision, as the kernel does.
        precision = "float32" if "lin" in regime else training.precision
        offset = self._offset(list(fixed), training.augment, precision)
        return Objective(
            batches, targets.values.to(self.shared.like), offset, training, self._chunk
        )

    def step_size(self, training: Training, batch_size: int | None) -> float:
        """Return the size of the steps, the same for all members."""
        if training.learning_rate or training.optimizer != "sgd":
            return (training.learning_rate or ADAM_RATE) * training.step_factor
        points = min(CURVATURE_POINTS, batch_size or CURVATURE_POINTS)
        if points not in self._top_eigenvalues:
            sample = self.x[:: math.ceil(len(self.x) / points)]
            self._top_eigenvalues[points] = self._top_eigenvalue(sample) / len(sample)
        # The loss's second derivative in one output; for cross entropy, its bound.
        second_derivative = 2 / self.shared.n_outputs if training.loss == "mse" else 0.5
        curvature = second_derivative * self._top_eigenvalues[points]
        curvature += 2 * training.ridge + training.weight_decay
        if curvature <= 0:
            raise NumericalError("The kernel is zero: the outputs do not depend on the parameters.")
        return DEFAULT_STEP / curvature * training.step_factor

    @cached_property
    def _probe(self) -> Probe:
        return Probe.like(self.x)

    def _draw(self, stream: Stream) -> nn.Module:
        model = draw_model(self._make_model, self._seed, *stream).to(self._device)
        return share_frozen(freeze_statistics(model, self.x), self.shared.model)

    def _linearised(self, stream: Stream) -> Linearisation:
        if stream == SHARED:
            return self.shared
        if stream not in self._latest:
            self._latest.clear()
            self._latest[stream] = Linearisation(self._draw(stream), self.x, self._memory_mb)
        return self._latest[stream]

    def _top_eigenvalue(self, sample: Inputs) -> float:
        kernel = Linearisation(self.shared.model, sample, self._memory_mb)
        generator = torch.Generator().manual_seed(derive_seed(self._seed, "curvature"))
        start = torch.randn(kernel.size, generator=generator, dtype=torch.float64)
        rounding = torch.finfo(kernel.like.dtype).eps
        return top_eigenvalue(kernel.product_by_passes, start.to(sample.device), rounding)

    def _start(self, one: MemberRequest) -> Linearisation:
        return self._linearised(recipe(one.variant, one.member).start)

    def _needs_no_steps(self, regime: Regime, training: Training) -> bool:
        is_solvable = training.converged or training.is_polynomial
        return regime == "lin" and is_solvable and not self.redraw

    def _stack_size(self, regime: Regime, training: Training) -> int:
        if "lin" in regime:
            return 1
        return block_size((self.shared.model, self.objective(regime, 0, training)), self._memory_mb)

    def _plan(self, one: MemberRequest, regime: Regime) -> _Plan:
        fixed: list[Term] = []
        draws = recipe(one.variant, one.member)
        if one.cell:
            draws = draws._replace(initial=recipe("d", one.cell[0]).initial)
        initial_fit, start = None, self._start(one).model
        if draws.fitted:
            ((fixed, initial_fit),) = self._fitted_initial_functions([one])
        elif draws.initial == recipe("plain", one.member).start:
            fixed = [Term(self.initial(one.member).model)]
        elif draws.initial:
            fixed = [Term(self._draw(draws.initial))]
        if "lin" not in regime:
            fixed = [] if draws.cancels else [*fixed, Term(start, sign=-1)]
        return _Plan(
            start,
            fixed,
            initial_fit,
            self.objective(regime, one.member, one.training, fixed, one.cell),
        )

    def _fitted_initial_functions(self, same: list[MemberRequest]) -> list[tuple[list[Term], Fit]]:
        """Return `g_j` of variant `i`: `θ_j`'s linearisation, fitted to its own first outputs."""
        own = self.initial(same[0].member)
        outputs = evaluate([Term(own.model)], self.x, self._chunk).flatten()
        descents = [
            self._descent(outputs, self.objective("lin", one.member, one.training).training)
            if one.training.fit_initial == "stopped"
            else self._descent(outputs, Training(converged=True))
            for one in same
        ]
        return [([Term(own.model, moved)], fit) for moved, fit in fit_without_steps(own, descents)]

    def _without_steps(self, block: list[MemberRequest]) -> dict[MemberRequest, Member]:
        """Fit what needs each `θ_j`'s kernel while it is held, and then what needs `θ_c`'s."""
        members: dict[MemberRequest, Member] = {}
        waiting: dict[MemberRequest, _Plan] = {}

        def fit(start: Linearisation, plans: dict[MemberRequest, _Plan]) -> None:
            objectives = (plan.objective for plan in plans.values())
            descents = [
                self._descent((o.targets - o.whole_offset()).flatten(), o.training)
                for o in objectives
            ]
            fitted = fit_without_steps(start, descents, self._joint_fits)
            for one, (moved, end) in zip(plans, fitted, strict=True):
                members[one] = self._member(plans[one], Term(start.model, moved), end)

        for index in dict.fromkeys(one.member for one in block):
            mine = [one for one in block if one.member == index]
            plans = {one: self._plan(one, "lin") for one in mine if one.variant != "i"}
            if fitted := [one for one in mine if one.variant == "i"]:
                functions = self._fitted_initial_functions(fitted)
                for one, (fixed, end) in zip(fitted, functions, strict=True):
                    objective = self.objective("lin", index, one.training, fixed)
                    plans[one] = _Plan(self.shared.model, fixed, end, objective)
            fit(self.initial(index), {one: p for one, p in plans.items() if not one.starts_shared})
            waiting |= {one: plan for one, plan in plans.items() if one.starts_shared}
        fit(self.shared, waiting)
        return {one: members[one] for one in block}

    def _descent(self, residual: Tensor, training: Training) -> Descent:
        rate = 0.0 if training.converged else self.step_size(training, None)
        return Descent(residual, training, rate)

    def _member(self, plan: _Plan, trained: Term, fit: Fit) -> Member:
        if initial := plan.initial_fit:
            fit = replace(
                fit,
                converged=fit.converged and initial.converged,
                jitter=max(fit.jitter, initial.jitter),
                doubtful=fit.doubtful or initial.doubtful,
            )
        terms, training = [*plan.fixed, trained], plan.objective.training
        scaling = self.targets(training).scaling
        return Member(terms, fit, self._chunk, training.precision, scaling, self._probe)

    def _offset(
        self, fixed: list[Term], augment: bool, precision: Precision
    ) -> Callable[[Inputs, Rows], Tensor]:
        if not fixed:
            zero = self.shared.like.new_zeros(())
            return lambda x, rows: zero
        if augment:
            return lambda x, rows: evaluate(fixed, x, self._chunk, precision)
        on_training_set = evaluate(fixed, self.x, self._chunk, precision)
        return lambda x, rows: on_training_set[rows]
