"""The cost of each built-in step's jobs, from the counts of `runtime.operations`."""

import math
from collections import Counter
from collections.abc import Sequence

from ntkvar.config.regressor import REPLICAS
from ntkvar.config.training import Regime, Training, Variant
from ntkvar.experiments.calibration.settings import Candidate
from ntkvar.experiments.ensembles.settings import MemberSpec
from ntkvar.experiments.neural_tangents.settings import ComparedNetwork
from ntkvar.experiments.pnc import settings as pnc
from ntkvar.experiments.theory.settings import JACKKNIFE_GROUPS, Cell, Plane, Setup
from ntkvar.runtime.cost import MEGABYTE, NOMINAL_CPU_RATE, Conditions, Cost, total
from ntkvar.runtime.operations import FLOAT, FlopCounter, arithmetic
from ntkvar.runtime.sizes import LAYERS, Sizes

# The untrained networks that a member evaluates beside the trained one.
FIXED_NETWORKS = {"plain": 0, "c": 1, "a": 2, "i": 3, "d": 2}
# The variants that start from one network, and so share its kernel.
SHARED_START = {"a", "i"}
# The indices whose linearised members are fitted, and then held, together.
LINEARISED_BLOCK = 5

# For each draw, the float64 products of a test-by-training matrix with a training kernel, and the
# most copies of the whole kernel that are alive at once.
PRODUCTS_PER_DRAW, KERNEL_COPIES = 7, 14
# Float64 arrays at the peak with a number for each draw and test output.
SHARE_COPIES = 30
# Beside the arithmetic: of building a network's kernel, and of solving with it.
SECONDS_PER_KERNEL, SECONDS_PER_SPLIT = 0.01, 0.001

# A second process, in which jax compiles each network.
JAX = Cost(overhead=5, host_memory=1000 * MEGABYTE)
# Points of the quadrature that gives a layer's kernel from the one below.
QUADRATURE_POINTS = 25**2

# The steps of a network are about this over the square root of its ridge.
STEPS_AT_UNIT_RIDGE = 20
# Beside the arithmetic: of one fit of the kernel form, and of preparing to train a network.
SECONDS_PER_FIT, SECONDS_PER_NETWORK = 0.005, 0.03
# One layer of ReLUs on a few points stays in the cache, and is stepped in place.
RELU_TRANSFERS = 4
SHAPE_PROBLEMS, DIABETES_ROWS = 13, 442


def members_cost(members: Sequence[MemberSpec], conditions: Conditions) -> Cost:
    """Return the cost of training the members and of running them on every set."""
    groups: dict[str, list[MemberSpec]] = {}
    for member in members:
        key = member.model_dump_json(include={"regime", "repeat", "model", "data", "training"})
        groups.setdefault(key, []).append(member)
    cost = Cost()
    for group in groups.values():
        first = group[0]
        sizes = conditions.catalogue.sizes(first.model, first.data, first.training.loss)
        wanted = [(member.variant, member.index) for member in group]
        cost += ensemble_cost(FlopCounter(sizes, conditions), wanted, first.regime, first.training)
    return cost


def ensemble_cost(
    counter: FlopCounter, members: Sequence[tuple[Variant, int]], regime: Regime, training: Training
) -> Cost:
    """Return the cost of members, each a variant and an index, that share all their settings."""
    sizes, variants = counter.sizes, Counter(variant for variant, _ in members)
    batch = min(training.batch_size, sizes.points) if "sgd" in regime else sizes.points
    cost = counter.step_size(training, batch) + (1 + len(members)) * counter.draw()
    if variants["i"]:
        # The initial function of `i` is itself a fit, with the kernel of the member's index.
        fit = training if training.fit_initial == "stopped" else Training(converged=True)
        initial = counter.fit(["plain"], fit)
        if "lin" in regime and counter.stores_kernel and variants.keys() - SHARED_START:
            initial += -1 * counter.kernel(sizes.points)  # another variant has paid for it
        cost += variants["i"] * initial
    if "lin" in regime:
        by_start: dict[int | None, list[Variant]] = {}
        for variant, index in members:
            by_start.setdefault(None if variant in SHARED_START else index, []).append(variant)
        cost += total(counter.train_linearised(same, training, batch) for same in by_start.values())
        cost += len(members) * (counter.passes(sizes.points) + counter.passes(sizes.queries, 3))
        if None in by_start and variants.keys() != {"a"}:
            # The shared kernel stays while a member's own is in use.
            cost = cost.holding(counter.kept_bytes(training, batch))
    else:
        for variant, count in variants.items():
            cost += counter.train(count, variant, training, batch, FIXED_NETWORKS[variant])
            networks = count * (1 + FIXED_NETWORKS[variant])
            cost += networks * counter.passes(sizes.queries, 1, training.precision)
    # A block's members are held until they are stored: their starts, and what they became.
    per_index = len(members) / len({index for _, index in members})
    held = min(len(members), LINEARISED_BLOCK * per_index) if regime == "lin" else 1
    data = FLOAT * sizes.inputs * sizes.points
    return counter.setup() + cost.holding(data + (1 + 3 * held) * counter.weight_bytes)


def decompositions_cost(cells: Sequence[Cell], conditions: Conditions) -> Cost:
    """Return the cost of cells that only draw kernels."""
    return total(_decomposition(_cell_counter(cell, conditions), cell.size) for cell in cells)


def jackknives_cost(cells: Sequence[Cell], conditions: Conditions) -> Cost:
    """Return the cost of cells that draw kernels, and solve again without each group of them."""
    return total(
        _decomposition(_cell_counter(c, conditions), c.size, 1 + min(c.size, JACKKNIFE_GROUPS))
        for c in cells
    )


def kernel_changes_cost(cells: Sequence[Cell], conditions: Conditions) -> Cost:
    """Return the cost of cells that train networks, and compare their kernels before and after."""
    return total(
        kernel_change_cost(_cell_counter(c, conditions), c.size, c.training) for c in cells
    )


def trained_gaps_cost(cells: Sequence[Cell], conditions: Conditions) -> Cost:
    """Return the cost of cells that train networks one by one, each beside its linearisation."""
    cost = Cost()
    for cell in cells:
        counter = _cell_counter(cell, conditions)
        member = counter.draw() + counter.fit(["plain"], cell.training)
        member += counter.train(1, "plain", cell.training, counter.sizes.points)
        member += counter.passes(counter.sizes.queries, 4)
        cost += cell.size * member.holding(4 * counter.weight_bytes)
        cost += _decomposition(counter, cell.kernels, splits=1)
    return cost


def single_points_cost(planes: Sequence[Plane], conditions: Conditions) -> Cost:
    """Return the cost of the maps of two variants' members on each plane."""
    cost = Cost()
    for plane in planes:
        sizes = Sizes(tuple(LAYERS["mlp"](plane.width, 2, [2], 1)), 2, 1, plane.resolution**2)
        counter = FlopCounter(sizes, conditions)
        member = counter.fit(["c"], Training(converged=True)) + counter.passes(sizes.queries, 4)
        cost += 2 * plane.size * (member + Cost(overhead=SECONDS_PER_KERNEL))
    return cost


def kernel_change_cost(
    counter: FlopCounter, networks: int, training: Training, comparisons: int = 1
) -> Cost:
    """Return the cost of training networks, and of comparing each one's kernel with its first."""
    points = counter.sizes.points
    kernel = counter.kernel(points) + Cost(overhead=SECONDS_PER_KERNEL)
    cost = counter.train(networks, "plain", training, points) + 2 * networks * counter.draw()
    cost += 2 * networks * comparisons * kernel.holding(FLOAT * counter.sizes.targets**2)
    return counter.setup() + cost.holding(4 * counter.weight_bytes)


def _cell_counter(cell: Cell, conditions: Conditions) -> FlopCounter:
    return FlopCounter(conditions.catalogue.sizes(cell.model, cell.data), conditions)


def _decomposition(counter: FlopCounter, draws: int, splits: int = 0) -> Cost:
    """With `splits`, the kernels are all held, and the variance is split that many times."""
    sizes = counter.sizes
    everything, test_rows = sizes.points + sizes.queries, sizes.queries * sizes.outputs
    entries = everything * sizes.outputs * sizes.targets
    kernel = counter.kernel(everything, sizes.points if sizes.queries > sizes.points else None)
    # Kernels that do not all fit the working memory are computed a second time.
    kept = FLOAT * draws * entries
    times, kept = (1, kept) if splits or kept <= counter.budget else (2, 0)
    products = sizes.targets**2 * (sizes.targets / 3 + 2 * PRODUCTS_PER_DRAW * test_rows)
    algebra = arithmetic(products, KERNEL_COPIES * entries, float64=True)
    one = times * (counter.draw() + kernel + Cost(overhead=SECONDS_PER_KERNEL))
    one += counter.passes(everything) + max(splits, 1) * (
        algebra + Cost(overhead=SECONDS_PER_SPLIT)
    )
    held = 2 * FLOAT * (KERNEL_COPIES * entries + SHARE_COPIES * draws * test_rows)
    return counter.setup() + draws * one.holding(kept + held + 3 * counter.weight_bytes)


def candidates_cost(candidates: Sequence[Candidate], conditions: Conditions) -> Cost:
    """Return the cost of reaching the lowest stopping loss, which passes the others on the way."""
    cost = Cost()
    for candidate in candidates:
        probe, stops = candidate.probe, candidate.stop_losses
        training = probe.training.model_copy(update={"stop_loss": min(stops)})
        size = max(probe.members)
        if candidate.part == "table3":
            for depth, width in probe.shapes:
                model = candidate.model.model_copy(update={"depth": depth, "width": width})
                counter = FlopCounter(conditions.catalogue.sizes(model, probe.data), conditions)
                networks = kernel_change_cost(counter, size, training, comparisons=len(stops))
                cost += networks.holding(3 * size * counter.weight_bytes)
            continue
        counter = FlopCounter(conditions.catalogue.sizes(candidate.model, probe.data), conditions)
        variants: list[Variant] = ["plain", "c", "a"]
        variants += ["i"] if candidate.part == "table4" else []
        members = [(variant, index) for variant in variants for index in range(size)]
        cost += ensemble_cost(counter, members, "lin", training)
        # Each further stopping loss gives a member of its own, which is run on every set.
        further = counter.passes(counter.sizes.points + counter.sizes.queries, 3)
        cost += (len(stops) - 1) * len(members) * further
    return cost


def checks_cost(networks: Sequence[ComparedNetwork], conditions: Conditions) -> Cost:
    """Return the cost of both libraries' float64 kernels; jax may hold a whole Jacobian."""
    cost = Cost()
    for network in networks:
        counter = FlopCounter(conditions.catalogue.sizes(network.model, network.data), conditions)
        points = counter.sizes.points + counter.sizes.queries
        jacobian = 2 * points * counter.sizes.outputs * counter.weight_bytes
        cost += JAX + counter.setup() + 4 * counter.kernel(points).holding(jacobian)
    return cost


def limits_cost(setups: Sequence[Setup], conditions: Conditions) -> Cost:
    """Return the cost of infinite-width kernels: an entry for each pair, layer and position."""
    return total(_limit(conditions.catalogue.sizes(s.model, s.data)) for s in setups)


def _limit(sizes: Sizes) -> Cost:
    pairs = (sizes.points + sizes.queries) ** 2
    entries = [pairs * layer.positions for layer in sizes.layers[:-1]]
    quadrature = arithmetic(0, QUADRATURE_POINTS * sum(entries), float64=True)
    return JAX + quadrature.holding(8 * FLOAT * max(entries)) + Cost(is_unknown=sizes.is_guessed)


def parts_cost(parts: Sequence[pnc.Part], conditions: Conditions) -> Cost:
    """Return the cost of some parts of the PNC study."""
    return total(_pnc_part(part, conditions) for part in parts)


def _pnc_part(part: pnc.Part, conditions: Conditions) -> Cost:
    match part:
        case pnc.Predictors():
            counter = _mlp_counter(part.dimension, part.points, part.width, conditions)
            pair = _pnc_networks(counter, 2, part.ridge, part.max_steps)
            return part.training_sets * part.networks * pair
        case pnc.Draws():
            counter = _mlp_counter(part.dimension, part.points, part.width, conditions)
            network = _pnc_networks(counter, 1, part.ridge, part.max_steps)
            function = counter.draw() + counter.passes(part.points + part.queries)
            run = (len(part.mean_networks) + 2) * network + max(part.mean_networks) * function
            return part.runs * run
        case pnc.Growth():
            return total(map(_kernel_fits, part.points))
        case pnc.Routes() | pnc.Recovery():
            return _kernel_fits(part.points + part.queries, 2)
        case pnc.GridCell():
            options, runs = part.intervals, len(range(*part.runs))
            if options.form == "kernel":
                return runs * _kernel_fits(part.points, 2)
            width = options.width_per_point * part.points
            counter = _mlp_counter(part.dimension, part.points, width, conditions)
            # For two ridges: a pair for each method's fit, for each refit but the wild ones, and
            # for each further draw of the kernel.
            networks = 2 * (7 + 5 * options.refits + 2 * REPLICAS)
            return (
                runs * networks * _pnc_networks(counter, 1, options.tiny_ridge, options.max_steps)
            )
        case pnc.Shapes():
            fits = SHAPE_PROBLEMS * part.runs * len(pnc.SHAPE_INTERVALS)
            return _kernel_fits(part.points, fits)
        case pnc.Diabetes():
            return _kernel_fits(DIABETES_ROWS, part.folds)


def _kernel_fits(points: int, count: int = 1) -> Cost:
    """Each is an infinite-width kernel, its eigendecomposition and a few solves, on the host."""
    fit = arithmetic(12 * points**3, 100 * points**2, float64=True)
    seconds = SECONDS_PER_FIT + fit.seconds(NOMINAL_CPU_RATE)
    return count * Cost(fit.operations, overhead=seconds, host_memory=12 * 2 * FLOAT * points**2)


def _mlp_counter(dimension: int, points: int, width: int, conditions: Conditions) -> FlopCounter:
    layers = tuple(LAYERS["mlp"](width, 2, [dimension], 1))
    return FlopCounter(Sizes(layers, dimension, points, queries=0), conditions, RELU_TRANSFERS)


def _pnc_networks(counter: FlopCounter, count: int, ridge: float, max_steps: int) -> Cost:
    """Networks on the same inputs, which are trained together."""
    steps = min(max_steps, math.ceil(STEPS_AT_UNIT_RIDGE / math.sqrt(ridge)))
    training, points = Training(epochs=steps), counter.sizes.points
    start = counter.step_size(training, points) + Cost(overhead=SECONDS_PER_NETWORK)
    return start + counter.train(count, "plain", training, points)
