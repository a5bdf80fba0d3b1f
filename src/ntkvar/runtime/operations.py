"""Operation counts of the routes that training and kernels take, without importing torch.

Each choice of a route here follows the one in `training` or `kernels`, and the tests compare the
counts with those of the real code.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from ntkvar.config.training import CURVATURE_POINTS, Precision, Training, Variant
from ntkvar.runtime.cost import MEGABYTE, Conditions, Cost, total
from ntkvar.runtime.sizes import Layer, Sizes

FLOAT = 4
# Moving one float32 number to or from memory takes as long as this many operations. That is about
# the ratio of a device's peak rate to its bandwidth, for a CPU core and for a GPU alike.
TRANSFER = 40
# The transfers that one activation takes in a pass, nonlinearity included, and a weight in a step.
ACTIVATION_TRANSFERS, WEIGHT_TRANSFERS = 15, 10
# Products on an H200, against float32. On a CPU, no gain is assumed.
GPU_SPEED_UP = {"float32": 1, "tf32": 8, "bfloat16": 15}
# Seconds for one layer's pass, from Python or replayed in a CUDA graph, and for a random weight.
CALL_SECONDS, GRAPH_SECONDS, DRAW_SECONDS = 5e-5, 1e-5, 1e-8
# Products with the kernel of a sample that the default step size takes.
STEP_SIZE_PRODUCTS = 17

# As in `training.stack`, `training.span`, `adapters.calling` and `kernels.products`.
STACK_SIZES = {"cpu": {5: 2e6}, "cuda": {20: 5e7, 10: 5e8, 5: 5e9}}
MAX_POINTS_PER_INPUT = 1.5
MAX_CHUNK_POINTS, WORKING_COPIES = 2048, 4
TYPICAL_PRODUCTS, READING_COST = 150, 7


def arithmetic(operations: float, transfers: float = 0, *, float64: bool = False) -> Cost:
    """Return the cost of some products and some memory traffic."""
    return Cost(operations, (1 + float64) * (operations + TRANSFER * transfers))


def lanczos_products(steps: int) -> int:
    """Return the products that stand in for so many steps.

    Fits took 26 for 500 steps, about 35 for 1,700, and 116 for 90,000.
    """
    return min(steps + 1, math.ceil(6 * steps**0.25))


class FlopCounter:
    """Counts the work of one network on one data set."""

    def __init__(
        self, sizes: Sizes, conditions: Conditions, transfers: int = ACTIVATION_TRANSFERS
    ) -> None:
        self.sizes, self._on_gpu, self._transfers = sizes, conditions.on_gpu, transfers
        self.budget, layers = conditions.memory_mb * MEGABYTE, sizes.layers
        self.weight_bytes = FLOAT * sum(layer.weights for layer in layers)
        self._activations = sum(layer.positions * layer.units for layer in layers)
        self._is_dense = all(layer.positions == 1 for layer in layers)
        self._matrix_bytes = FLOAT * sizes.targets**2
        self._feature_bytes = FLOAT * sizes.points * sum(map(self._features, layers))

    def setup(self) -> Cost:
        """Reading the data. The host holds them, and two copies while it scales them."""
        sizes = self.sizes
        data = FLOAT * sizes.inputs * (sizes.points + sizes.queries)
        return Cost(host_memory=3 * (data + self.weight_bytes), is_unknown=sizes.is_guessed)

    def draw(self) -> Cost:
        """Drawing one network."""
        seconds = DRAW_SECONDS * self.weight_bytes / FLOAT + CALL_SECONDS * len(self.sizes.layers)
        return Cost(overhead=seconds, memory=self.weight_bytes)

    def passes(self, points: int, count: float = 1, precision: Precision = "float32") -> Cost:
        """`count` passes through the network. A gradient takes three, as does a tangent."""
        layers = self.sizes.layers
        first = 2 * layers[0].positions * layers[0].weights
        forward = 2 * sum(layer.positions * layer.weights for layer in layers)
        # Of each three, one skips the first layer: the inputs have no gradient and no tangent.
        operations = points * (count * forward - count // 3 * first)
        speed_up = GPU_SPEED_UP[precision] if self._on_gpu else 1
        transfers = points * count * self._activations * self._transfers
        # A derivative keeps every layer's values, and a forward pass only a few at a time.
        kept = WORKING_COPIES * self._activations
        passing = WORKING_COPIES * max(layer.positions * layer.units for layer in layers)
        chunk = min(points, MAX_CHUNK_POINTS, self.budget / (FLOAT * kept))
        return Cost(
            operations,
            operations / speed_up + TRANSFER * transfers,
            overhead=count * len(layers) * (GRAPH_SECONDS if self._on_gpu else CALL_SECONDS),
            memory=FLOAT * chunk * (kept if count >= 3 else passing),
        )

    def kernel(self, points: int, columns: int | None = None) -> Cost:
        """The kernel between two sets of points, or the symmetric one of one set."""
        layers, outputs = self.sizes.layers, self.sizes.outputs
        seen = points + (columns or 0)
        pairs = points * columns if columns else points**2 / 2
        # The activations, and a backward pass for each output that stops short of the inputs.
        skipped = 2 * seen * layers[0].positions * layers[0].weights
        backward = self.passes(seen) + arithmetic(-skipped)
        cost = self.passes(seen) + outputs * backward
        for layer in layers:
            if self._prefers_gram(layer):
                products = 2 * (layer.fan_in + outputs**2 * layer.units)
                cost += pairs * layer.positions**2 * arithmetic(products, outputs**2)
            else:
                gradients = arithmetic(2 * layer.positions * layer.weights, layer.weights)
                cost += seen * outputs * gradients
                cost += arithmetic(2 * pairs * outputs**2 * layer.weights)
        features = min(self._feature_bytes * points / self.sizes.points, self.budget)
        return cost.holding(features + FLOAT * points * (columns or points) * outputs**2)

    def steps(self, variant: Variant, training: Training, batch: int) -> tuple[int, Cost]:
        """Return a member's steps, and a cost of nothing that records what was assumed of them."""
        limit = training.step_limit(math.ceil(self.sizes.points / batch))
        if training.epochs or training.stop_loss == 0:
            return limit, Cost()
        steps = min(limit, self.sizes.steps_to_stop(variant, training) or limit)
        return steps, Cost(steps=frozenset([steps]), is_bound=steps == limit)

    def train(
        self, members: int, variant: Variant, training: Training, batch: int, fixed: int = 0
    ) -> Cost:
        """Training networks by steps. Each has `fixed` untrained networks added to it."""
        points, first = self.sizes.points, self.sizes.layers[0]
        step = self.passes(batch, 3 + fixed * training.augment, training.precision)
        weights = self.weight_bytes / FLOAT
        if self._is_dense and training.stays_in_span and self._span_pays(first):
            # The first layer's two products with the inputs become one with their Gram matrix.
            saved = 2 * batch * first.units * (2 * first.fan_in - points)
            speed_up = GPU_SPEED_UP[training.precision] if self._on_gpu else 1
            step += Cost(-saved, -saved / speed_up)
            weights += first.units * (points - first.fan_in)
        step += arithmetic(0, WEIGHT_TRANSFERS * weights)
        # A block always has its full size, and its members share the calls.
        size = self._block_size(training, batch)
        block = replace(size * step, overhead=step.overhead, memory=size * step.memory)
        descent = self._descent(block, variant, training, batch).holding(size * 4 * FLOAT * weights)
        return math.ceil(members / size) * descent + members * fixed * self.passes(points)

    def train_linearised(self, variants: Sequence[Variant], training: Training, batch: int) -> Cost:
        """Training linearised members that start from one network, and so share its kernel."""
        sizes = self.sizes
        if self._needs_no_steps(training, batch):
            return self.fit(variants, training)
        if self._steps_in_kernel(training):
            entries = batch * sizes.outputs * sizes.targets
            step = arithmetic(2 * entries, entries) + Cost(overhead=self.passes(batch, 3).overhead)
            start = self.kernel(sizes.points)
        else:
            step, start = self.passes(batch, 6, training.precision), Cost()
            step += arithmetic(0, WEIGHT_TRANSFERS * self.weight_bytes / FLOAT)
        return start + total(self._descent(step, variant, training, batch) for variant in variants)

    def fit(self, variants: Sequence[Variant], training: Training) -> Cost:
        """Full-batch fits with one kernel, by Lanczos iterations or by an exact solve."""
        points, targets = self.sizes.points, self.sizes.targets
        to_weights = len(variants) * self.passes(points, 3)
        if training.converged:
            # The solution is also tried on the network, and checked by its correction.
            factor = arithmetic(targets**3 / 3, float64=True).holding(5 * self._matrix_bytes)
            return self.kernel(points) + factor + 3 * to_weights
        plans = [self.steps(variant, training, points) for variant in variants]
        counts = [lanczos_products(steps) for steps, _ in plans]
        if self.stores_kernel:
            # Fits that run side by side read the kernel once.
            products = arithmetic(2 * sum(counts) * targets**2, max(counts) * targets**2)
            cost = self.kernel(points) + products
        elif self._has_dense_features:
            layers, outputs = self.sizes.layers, self.sizes.outputs
            product = arithmetic(2 * self._dense_product, 2 * self._feature_bytes / FLOAT)
            product += arithmetic(4 * targets * sum(layer.units for layer in layers))
            cost = self.passes(points, 1 + outputs) + sum(counts) * product
            transposed_inputs = FLOAT * points * sum(layer.fan_in for layer in layers)
            cost = cost.holding(self._feature_bytes + transposed_inputs)
        else:
            cost = sum(counts) * self.passes(points, 6)
        # Each new vector is orthogonalised twice against a float64 basis that grows by doubling.
        bases = total(arithmetic(0, 2 * count**2 * targets, float64=True) for count in counts)
        cost += bases + to_weights + total(assumed for _, assumed in plans)
        return cost.holding(3 * 2 * FLOAT * max(counts) * targets)

    def step_size(self, training: Training, batch: int) -> Cost:
        """Choosing the default step size, which all members share."""
        if training.learning_rate or training.optimizer != "sgd" or training.converged:
            return Cost()
        return STEP_SIZE_PRODUCTS * self.passes(min(batch, CURVATURE_POINTS), 6)

    @property
    def stores_kernel(self) -> bool:
        """Whether a fit forms the kernel, and does not apply it through its factors."""
        if self._matrix_bytes > self.budget:
            return False
        if not self._is_dense:
            return self._feature_bytes <= 4 * self.budget
        entry = sum(layer.units for layer in self.sizes.layers) / 2
        stored = self.sizes.targets**2 * (entry + TYPICAL_PRODUCTS * READING_COST)
        return stored < TYPICAL_PRODUCTS * self._dense_product

    def kept_bytes(self, training: Training, batch: int) -> float:
        """Return what a linearised network keeps after `train_linearised`."""
        if training.converged:
            return 3 * self._matrix_bytes  # with its float64 factor
        if not self._needs_no_steps(training, batch):
            return self._matrix_bytes * self._steps_in_kernel(training)
        if self.stores_kernel:
            return self._matrix_bytes
        return self._feature_bytes if self._has_dense_features else 0

    @property
    def _has_dense_features(self) -> bool:
        return self._is_dense and self._feature_bytes <= self.budget

    @property
    def _dense_product(self) -> float:
        """The multiplications of a product through each layer's inputs or their Gram matrix."""
        points = self.sizes.points
        return sum(points * min(points, 2 * each.fan_in) * each.units for each in self.sizes.layers)

    def _needs_no_steps(self, training: Training, batch: int) -> bool:
        return batch == self.sizes.points and (training.converged or training.is_polynomial)

    def _steps_in_kernel(self, training: Training) -> bool:
        return training.stays_in_span and self._matrix_bytes <= self.budget

    def _descent(self, step: Cost, variant: Variant, training: Training, batch: int) -> Cost:
        steps, assumed = self.steps(variant, training, batch)
        return assumed + steps * step

    def _prefers_gram(self, layer: Layer) -> bool:
        squared = self.sizes.outputs**2
        as_gram = layer.positions**2 * (layer.fan_in + squared * layer.units)
        return layer.positions == 1 or as_gram < squared * layer.weights

    def _features(self, layer: Layer) -> int:
        """Return the numbers that the kernel needs of one point in this layer."""
        if self._prefers_gram(layer):
            return layer.positions * (layer.fan_in + self.sizes.outputs * layer.units)
        return self.sizes.outputs * layer.weights

    def _span_pays(self, first: Layer) -> bool:
        points = self.sizes.points
        return points <= MAX_POINTS_PER_INPUT * first.fan_in and FLOAT * points**2 <= self.budget

    def _block_size(self, training: Training, batch: int) -> int:
        is_plain_sgd = training.optimizer == "sgd" and not (training.nesterov or training.augment)
        if not (self._is_dense and is_plain_sgd):
            return 1
        weights, activations = self.weight_bytes / FLOAT, batch * self._activations
        work = batch * weights + 64 * activations
        room = self.budget / (WORKING_COPIES * FLOAT * (weights + activations))
        sizes = STACK_SIZES["cuda" if self._on_gpu else "cpu"].items()
        return next((size for size, most in sizes if work <= most and size <= room), 1)
