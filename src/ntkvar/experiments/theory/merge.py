"""Writing a merged sweep's table or figure again, from its CSV files."""

from ntkvar.experiments.theory.scaling import scaling_figure
from ntkvar.experiments.theory.settings import KernelChange, VarianceScaling
from ntkvar.experiments.theory.sweeps import KERNEL_CHANGE, TRAINED_GAP, sweep_figure
from ntkvar.pipeline.merge.experiment import Merged


def merge_curves(merged: Merged) -> None:
    """Write the table, or draw the figure."""
    if merged.model.row_names():
        merged.write_table()
    elif merged.kept_whole:
        return
    elif isinstance(merged.model, VarianceScaling):
        merged.save(scaling_figure(merged.values(), merged.values("_slopes")))
    else:
        quantity = KERNEL_CHANGE if isinstance(merged.model, KernelChange) else TRAINED_GAP
        merged.save(sweep_figure(merged.values(), quantity))
