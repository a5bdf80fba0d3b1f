"""Split the predictive variance of deep ensembles by its source."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ntkvar import plot as plot
    from ntkvar.evaluation.ensemble import evaluate_ensemble
    from ntkvar.evaluation.predictions import evaluate_predictions
    from ntkvar.experiments.ensembles.weights import load_ensemble
    from ntkvar.kernels.empirical import empirical_ntk
    from ntkvar.pnc.regressor import PNCRegressor
    from ntkvar.training.ensemble import Ensemble
    from ntkvar.training.member_module import make_member
    from ntkvar.variance.decomposition import decompose_variance

__all__ = [
    "Ensemble",
    "PNCRegressor",
    "decompose_variance",
    "empirical_ntk",
    "evaluate_ensemble",
    "evaluate_predictions",
    "load_ensemble",
    "make_member",
]

_HOMES = {
    "Ensemble": "ntkvar.training.ensemble",
    "PNCRegressor": "ntkvar.pnc.regressor",
    "decompose_variance": "ntkvar.variance.decomposition",
    "empirical_ntk": "ntkvar.kernels.empirical",
    "evaluate_ensemble": "ntkvar.evaluation.ensemble",
    "evaluate_predictions": "ntkvar.evaluation.predictions",
    "load_ensemble": "ntkvar.experiments.ensembles.weights",
    "make_member": "ntkvar.training.member_module",
}


def __getattr__(name: str) -> Any:
    # Imported on first use: torch takes seconds to load, and most jobs never need it.
    if name == "plot":
        return import_module("ntkvar.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'ntkvar' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
