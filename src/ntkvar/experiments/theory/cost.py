"""The cost of the jobs of Figures 4 to 7, Table 3 and users' decompositions."""

from collections.abc import Sequence

from ntkvar.config.training import Training
from ntkvar.experiments.theory.settings import Cell, Plane
from ntkvar.runtime.cost import Conditions, Cost, total
from ntkvar.runtime.operations import FLOAT, FlopCounter, arithmetic
from ntkvar.runtime.sizes import LAYERS, Sizes

# For each draw, the float64 products of a test-by-training matrix with a training kernel, and the
# most copies of the whole kernel that are alive at once.
PRODUCTS_PER_DRAW, KERNEL_COPIES = 7, 14
# Float64 arrays at the peak with a number for each draw and test output.
SHARE_COPIES = 30
# Of building a network's kernel and solving with it, beside the arithmetic.
SECONDS_PER_KERNEL = 0.01


def decompositions_cost(cells: Sequence[Cell], conditions: Conditions) -> Cost:
    """Return the cost of cells that only draw kernels."""
    return total(_decomposition(_counter(cell, conditions), cell.size) for cell in cells)


def kernel_changes_cost(cells: Sequence[Cell], conditions: Conditions) -> Cost:
    """Return the cost of cells that train networks, and compare their kernels before and after."""
    return total(kernel_change_cost(_counter(c, conditions), c.size, c.training) for c in cells)


def trained_gaps_cost(cells: Sequence[Cell], conditions: Conditions) -> Cost:
    """Return the cost of cells that train networks one by one, each beside its linearisation."""
    cost = Cost()
    for cell in cells:
        counter = _counter(cell, conditions)
        member = counter.draw() + counter.fit(["plain"], cell.training)
        member += counter.train(1, "plain", cell.training, counter.sizes.points)
        member += counter.passes(counter.sizes.queries, 4)
        cost += cell.size * member.holding(4 * counter.weight_bytes)
        cost += _decomposition(counter, cell.kernels)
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


def _counter(cell: Cell, conditions: Conditions) -> FlopCounter:
    return FlopCounter(conditions.catalogue.sizes(cell.model, cell.data), conditions)


def _decomposition(counter: FlopCounter, draws: int) -> Cost:
    sizes = counter.sizes
    everything, test_rows = sizes.points + sizes.queries, sizes.queries * sizes.outputs
    entries = everything * sizes.outputs * sizes.targets
    kernel = counter.kernel(everything, sizes.points if sizes.queries > sizes.points else None)
    # Kernels that do not all fit the working memory are computed a second time.
    kept = FLOAT * draws * entries
    times, kept = (1, kept) if kept <= counter.budget else (2, 0)
    products = sizes.targets**2 * (sizes.targets / 3 + 2 * PRODUCTS_PER_DRAW * test_rows)
    algebra = arithmetic(products, KERNEL_COPIES * entries, float64=True)
    one = times * (counter.draw() + kernel + Cost(overhead=SECONDS_PER_KERNEL))
    one += counter.passes(everything) + algebra
    held = 2 * FLOAT * (KERNEL_COPIES * entries + SHARE_COPIES * draws * test_rows)
    return counter.setup() + draws * one.holding(kept + held + 3 * counter.weight_bytes)
