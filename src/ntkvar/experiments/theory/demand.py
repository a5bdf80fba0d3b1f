"""The operations of a cell, and the most that it asks of a machine."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ntkvar.config.architectures import ARCHITECTURES
from ntkvar.config.data import DatasetSource
from ntkvar.runtime.cost import SECONDS_PER_STEP, Demand
from ntkvar.runtime.operations import Operations, Sizes

if TYPE_CHECKING:
    from ntkvar.experiments.theory.settings import Cell

# Drawing a kernel's networks and solving with it take about as long as this many steps.
_STEPS_A_KERNEL = 50
_COPIES_OF_WEIGHTS = 6


def cell_operations(
    counts: Operations, sizes: Sizes, kernels: int, networks: int, steps: int
) -> float:
    """Return those of `kernels` for a decomposition, and of `networks` that take `steps` each."""
    network = steps * sizes.points * counts.gradient + 2 * counts.kernel(sizes.points)
    return kernels * counts.kernel(sizes.points + sizes.queries) + networks * network


def decomposition_demand(cell: "Cell", sources: Mapping[str, DatasetSource]) -> Demand:
    """Return the demand of a cell that only draws kernels."""
    return _demand(cell, sources, kernels=cell.size, networks=0)


def kernel_change_demand(cell: "Cell", sources: Mapping[str, DatasetSource]) -> Demand:
    """Return the demand of a cell that only trains networks."""
    return _demand(cell, sources, kernels=0, networks=cell.size)


def trained_gap_demand(cell: "Cell", sources: Mapping[str, DatasetSource]) -> Demand:
    """Return the demand of a cell that does both."""
    return _demand(cell, sources, kernels=cell.kernels, networks=cell.size)


def _demand(
    cell: "Cell", sources: Mapping[str, DatasetSource], kernels: int, networks: int
) -> Demand:
    sizes, model, steps = Sizes.rough(cell.data, sources), cell.model, cell.training.step_limit(1)
    entry = ARCHITECTURES.get(model.architecture)
    weights = entry.hidden_weights(model.width, model.depth) if entry else 0
    return Demand(
        # A kernel that exceeds the working memory is computed twice.
        cell_operations(Operations.rough(model, sizes), sizes, 2 * kernels, networks, steps),
        (kernels * _STEPS_A_KERNEL + networks * steps) * SECONDS_PER_STEP,
        sizes.data_bytes + _COPIES_OF_WEIGHTS * 4 * weights,
        budgets=4,
    )
