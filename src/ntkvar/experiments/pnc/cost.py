"""The cost of the PNC study's jobs."""

import math
from collections.abc import Sequence

from ntkvar.config.regressor import REPLICAS
from ntkvar.config.training import Training
from ntkvar.experiments.pnc import settings
from ntkvar.runtime.cost import NOMINAL_CPU_RATE, Conditions, Cost, total
from ntkvar.runtime.operations import FLOAT, FlopCounter, arithmetic
from ntkvar.runtime.sizes import LAYERS, Sizes

# The steps of a network are about this over the square root of its ridge.
STEPS_AT_UNIT_RIDGE = 20
# Beside the arithmetic: of one fit of the kernel form, and of preparing to train a network.
SECONDS_PER_FIT, SECONDS_PER_NETWORK = 0.005, 0.03
# One layer of ReLUs on a few points stays in the cache, and is stepped in place.
RELU_TRANSFERS = 4
SHAPE_PROBLEMS, DIABETES_ROWS = 13, 442


def parts_cost(parts: Sequence[settings.Part], conditions: Conditions) -> Cost:
    """Return the cost of a job's parts."""
    return total(_part(part, conditions) for part in parts)


def _part(part: settings.Part, conditions: Conditions) -> Cost:
    match part:
        case settings.Predictors():
            counter = _counter(part.dimension, part.points, part.width, conditions)
            pair = _networks(counter, 2, part.ridge, part.max_steps)
            return part.training_sets * part.networks * pair
        case settings.Draws():
            counter = _counter(part.dimension, part.points, part.width, conditions)
            network = _networks(counter, 1, part.ridge, part.max_steps)
            function = counter.draw() + counter.passes(part.points + part.queries)
            run = (len(part.mean_networks) + 2) * network + max(part.mean_networks) * function
            return part.runs * run
        case settings.Growth():
            return total(map(_kernel_fits, part.points))
        case settings.Routes() | settings.Recovery():
            return _kernel_fits(part.points + part.queries, 2)
        case settings.GridCell():
            options, runs = part.intervals, len(range(*part.runs))
            if options.form == "kernel":
                return runs * _kernel_fits(part.points, 2)
            width = options.width_per_point * part.points
            counter = _counter(part.dimension, part.points, width, conditions)
            # For two ridges: a pair for each method's fit, for each refit but the wild ones, and
            # for each further draw of the kernel.
            networks = 2 * (7 + 5 * options.refits + 2 * REPLICAS)
            return runs * networks * _networks(counter, 1, options.tiny_ridge, options.max_steps)
        case settings.Shapes():
            fits = SHAPE_PROBLEMS * part.runs * len(settings.SHAPE_INTERVALS)
            return _kernel_fits(part.points, fits)
        case settings.Diabetes():
            return _kernel_fits(DIABETES_ROWS, part.folds)


def _kernel_fits(points: int, count: int = 1) -> Cost:
    """Each is an infinite-width kernel, its eigendecomposition and a few solves, on the host."""
    fit = arithmetic(12 * points**3, 100 * points**2, float64=True)
    seconds = SECONDS_PER_FIT + fit.seconds(NOMINAL_CPU_RATE)
    return count * Cost(fit.operations, overhead=seconds, host_memory=12 * 2 * FLOAT * points**2)


def _counter(dimension: int, points: int, width: int, conditions: Conditions) -> FlopCounter:
    layers = tuple(LAYERS["mlp"](width, 2, [dimension], 1))
    return FlopCounter(Sizes(layers, dimension, points, queries=0), conditions, RELU_TRANSFERS)


def _networks(counter: FlopCounter, count: int, ridge: float, max_steps: int) -> Cost:
    """Networks on the same inputs, which are trained together."""
    steps = min(max_steps, math.ceil(STEPS_AT_UNIT_RIDGE / math.sqrt(ridge)))
    training, points = Training(epochs=steps), counter.sizes.points
    start = counter.step_size(training, points) + Cost(overhead=SECONDS_PER_NETWORK)
    return start + counter.train(count, "plain", training, points)
