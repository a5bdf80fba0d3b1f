"""Until the step names its `cost`."""

from ntkvar.runtime.cost import uncounted

member_demand = uncounted
