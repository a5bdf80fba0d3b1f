"""The cost of the jobs that ask neural-tangents."""

from collections.abc import Sequence

from ntkvar.experiments.neural_tangents.settings import ComparedNetwork
from ntkvar.experiments.theory.settings import Setup
from ntkvar.runtime.cost import MEGABYTE, Conditions, Cost, total
from ntkvar.runtime.operations import FLOAT, FlopCounter, arithmetic
from ntkvar.runtime.sizes import Sizes

# A second process, in which jax compiles each network.
JAX = Cost(overhead=5, host_memory=1000 * MEGABYTE)
# Points of the quadrature that gives a layer's kernel from the one below.
QUADRATURE_POINTS = 25**2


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
