"""The settings behind each value of an experiment's `kind`."""

from pkgutil import resolve_name

from ntkvar.runtime.contract import Experiment

DEFAULT_KIND = "ensembles"

_CLASSES = {
    "ensembles": "ensembles.settings:EnsembleTable",
    "pnc": "pnc.settings:PncStudy",
    "decomposition": "decomposition.settings:Decomposition",
    "variance_scaling": "theory.settings:VarianceScaling",
    "kernel_change": "theory.settings:KernelChange",
    "trained_gap": "theory.settings:TrainedGap",
    "single_point": "theory.settings:SinglePoint",
    "peer_check": "neural_tangents.settings:NeuralTangentsCheck",
    "calibration": "calibration.settings:Calibration",
    "shortcuts": "shortcuts.settings:Shortcuts",
}

KINDS: dict[str, type[Experiment]] = {
    kind: resolve_name(f"ntkvar.experiments.{name}") for kind, name in _CLASSES.items()
}
