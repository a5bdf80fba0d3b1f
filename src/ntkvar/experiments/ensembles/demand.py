"""The most that one member asks of a machine."""

import math
from collections.abc import Mapping

from ntkvar.config.data import DatasetSource
from ntkvar.experiments.ensembles.member import MemberSpec
from ntkvar.runtime.cost import SECONDS_PER_STEP, Demand
from ntkvar.runtime.operations import MOST_LANCZOS_PRODUCTS, Operations, Sizes


def member_demand(member: MemberSpec, sources: Mapping[str, DatasetSource]) -> Demand:
    """Return its demand at the cap on steps. An exact solve holds two kernels beside the work."""
    sizes, training = Sizes.rough(member.data, sources), member.training
    per_epoch = math.ceil(sizes.points / training.batch_size) if "sgd" in member.regime else 1
    epochs = math.ceil(training.step_limit(per_epoch) / per_epoch)
    if member.regime == "lin" and (training.converged or training.is_polynomial):
        epochs = MOST_LANCZOS_PRODUCTS
    counts = Operations.rough(member.model, sizes)
    return Demand(
        counts.member(member.variant, member.regime, training, epochs, sizes),
        epochs * per_epoch * SECONDS_PER_STEP,
        sizes.data_bytes,
        budgets=4 if member.variant == "i" or training.converged else 2,
    )
