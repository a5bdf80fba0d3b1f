"""The cost of a job that trains members."""

from collections import Counter
from collections.abc import Sequence

from ntkvar.config.training import Regime, Training, Variant
from ntkvar.experiments.ensembles.member import MemberSpec
from ntkvar.runtime.cost import Conditions, Cost, total
from ntkvar.runtime.operations import FLOAT, FlopCounter
from ntkvar.runtime.sizes import Sizes

# The untrained networks that a member evaluates beside the trained one.
FIXED_NETWORKS = {"plain": 0, "c": 1, "a": 2, "i": 3, "d": 2}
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
        sizes = Sizes.of(first.model, first.data, conditions.datasets, first.training.loss)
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
        # The initial function of `i` is itself a fit, with the member's own kernel.
        fit = training if training.fit_initial == "stopped" else Training(converged=True)
        own_kernel = counter.fit(["plain"], fit)
        is_formed = "lin" in regime and counter.stores_kernel and variants.keys() - {"a", "i"}
        cost += variants["i"] * (own_kernel + -bool(is_formed) * counter.kernel(sizes.points))
    if "lin" in regime:
        cost += _linearised(counter, members, training, batch)
    else:
        for variant, count in variants.items():
            cost += counter.train(count, variant, training, batch, FIXED_NETWORKS[variant])
            networks = count * (1 + FIXED_NETWORKS[variant])
            cost += networks * counter.passes(sizes.queries, 1, training.precision)
    # A block's members are held until they are stored: their starts, and what they became.
    held = min(len(members), LINEARISED_BLOCK * len(variants)) if regime == "lin" else 1
    data = FLOAT * sizes.inputs * sizes.points
    return counter.setup() + cost.holding(data + (1 + 3 * held) * counter.weight_bytes)


def _linearised(
    counter: FlopCounter, members: Sequence[tuple[Variant, int]], training: Training, batch: int
) -> Cost:
    """`a` and `i` share one kernel, and the other members of an index share theirs."""
    by_start: dict[int | None, list[Variant]] = {}
    for variant, index in members:
        by_start.setdefault(None if variant in ("a", "i") else index, []).append(variant)
    fits = total(counter.train_linearised(same, training, batch) for same in by_start.values())
    sizes = counter.sizes
    runs = len(members) * (counter.passes(sizes.points) + counter.passes(sizes.queries, 3))
    # The shared kernel stays while a member's own is in use.
    has_both = None in by_start and (len(by_start) > 1 or "i" in by_start[None])
    return fits.holding(has_both * counter.kept_bytes) + runs
