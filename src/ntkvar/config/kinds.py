"""The settings behind each value of an experiment's `kind`."""

from ntkvar.config.calibration import Calibration
from ntkvar.config.ensembles import EnsembleTable
from ntkvar.config.experiment import Experiment
from ntkvar.config.pnc import PncStudy
from ntkvar.config.shortcuts import Shortcuts
from ntkvar.config.theory import (
    Decomposition,
    KernelChange,
    PeerCheck,
    SinglePoint,
    TrainedGap,
    VarianceScaling,
)

DEFAULT_KIND = "ensembles"

KINDS: dict[str, type[Experiment]] = {
    "ensembles": EnsembleTable,
    "pnc": PncStudy,
    "decomposition": Decomposition,
    "variance_scaling": VarianceScaling,
    "kernel_change": KernelChange,
    "trained_gap": TrainedGap,
    "single_point": SinglePoint,
    "peer_check": PeerCheck,
    "calibration": Calibration,
    "shortcuts": Shortcuts,
}
