"""The cost of a job that trains members."""

from collections import Counter
from collections.abc import Sequence

from ntkvar.config.training import Regime, Training, Variant
from ntkvar.experiments.ensembles.member import MemberSpec
from ntkvar.runtime.cost import Conditions, Cost, total
from ntkvar.runtime.operations import FLOAT, FlopCounter

# The untrained networks that a member evaluates beside the trained one.
FIXED_NETWORKS = {"plain": 0, "c": 1, "a": 2, "i": 3, "d": 2}
# The variants that start from one network, and so share its kernel.
SHARED_START = {"a", "i"}
# The indices whose linearised members are fitted, and then held, together.
LINEARISED_BLOCK = 5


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
