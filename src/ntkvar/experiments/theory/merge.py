"""Goes once `Sweep.merger` names `report:merge_curves`."""

from ntkvar.experiments.theory.report import merge_curves

__all__ = ["merge_curves"]
