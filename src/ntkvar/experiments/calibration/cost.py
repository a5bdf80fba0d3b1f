"""The cost of the calibration's jobs."""

from collections.abc import Sequence

from ntkvar.config.training import Variant
from ntkvar.experiments.calibration.settings import Candidate
from ntkvar.experiments.ensembles.cost import ensemble_cost
from ntkvar.experiments.theory.cost import kernel_change_cost
from ntkvar.runtime.cost import Conditions, Cost
from ntkvar.runtime.operations import FlopCounter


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
