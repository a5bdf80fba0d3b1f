"""Until the steps name their `cost`."""

from ntkvar.runtime.cost import uncounted

decomposition_demand = kernel_change_demand = trained_gap_demand = uncounted
