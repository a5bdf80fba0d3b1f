"""The cases: the work, its peers, and the ratio to reach. Needs no torch."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from ntkvar.config.training import ModelSettings, Regime, Training, Variant
from ntkvar.experiments.ensembles.settings import EnsembleTable
from ntkvar.pipeline.load import load_config

OURS = "ntkvar"


@dataclass(frozen=True)
class Problem:
    """A model on embedded images, and how its members are trained."""

    model: ModelSettings
    outputs: int
    images: str
    points: int
    test_points: int = 100
    regime: Regime = "gd"
    training: Training = field(default_factory=Training)
    variants: tuple[Variant, ...] = ("plain",)
    members: int = 1
    standardise: bool = False

    @property
    def steps_per_epoch(self) -> int:
        """Batches in an epoch."""
        return math.ceil(self.points / self.training.batch_size) if self.regime == "sgd" else 1


@dataclass(frozen=True)
class Case:
    """Our work and its peers', each as `module:function`."""

    work: str
    problem: Problem
    ours: str
    peers: dict[str, str]
    """With none, the rate of our arithmetic is set against that of the best matrix product."""
    aims: dict[str, float]
    """The ratio to reach on a `cpu`, and on a GPU at each precision. It runs where it has one."""
    tolerance: float = 5e-3
    """The most that two results may differ in float32, relative to their norm."""
    rounds: int = 1
    """Timed runs of each side on a CPU, after its warm-up. 0 times the first run."""
    checked_with: dict[str, Any] = field(default_factory=dict)
    """What differs in the warm-up run, whose results are the ones compared."""
    more_epochs: dict[str, dict[str, int]] = field(default_factory=dict)
    """By device and side, the epochs that a second run adds. Only the added time then counts."""
    exact: str | None = None
    """A float64 solution, which our result is checked against in place of the peers'."""
    limits: str = ""
    """The time and memory that our side should stay within."""

    def precisions(self, device: str) -> dict[str, float]:
        """Return the aim of each precision that our side runs in; NaN where there is none."""
        if device == "cpu":
            return {"float32": self.aims.get("cpu", math.nan)}
        return {key: aim for key, aim in self.aims.items() if key != "cpu"} or {"float32": math.nan}

    def has_aim(self, device: str) -> bool:
        """Whether the case is one of the device's own."""
        return not any(map(math.isnan, self.precisions(device).values()))


_PAPER = load_config({"scale": "paper"}).paper


def _row(table: str, key: str, outputs: int, epochs: int = 1, **changes: Any) -> Problem:
    """Return the problem of a table's rows, as the scale `paper` has it."""
    experiment = _PAPER[table]
    assert isinstance(experiment, EnsembleTable)
    group = experiment.regimes[key]
    training = group.training.model_copy(update={"epochs": epochs})
    problem = Problem(group.model, outputs, group.data.train, group.data.size, training=training)
    regime = key.partition("/")[0]
    return replace(problem, regime=regime, standardise=group.data.standardise, **changes)


MLP = ModelSettings(architecture="mlp", width=1024, depth=3)
_CNN = ModelSettings(architecture="cnn", width=64, depth=3)
_KERNEL, _MEMBERS = "benchmarks.ours:kernel", "benchmarks.ours:members"
_NEURAL_TANGENTS = {"neural-tangents": "benchmarks.jax_peers:kernel"}
_LOOP = {"torch.optim": "benchmarks.torch_peers:optim_loop"}
_LOOP_AND_VMAP = _LOOP | {"vmap": "benchmarks.torch_peers:vmapped"}


def _step(work: str, problem: Problem, epochs: int) -> Case:
    more = {"cuda": dict.fromkeys([OURS, *_LOOP], epochs), "cpu": dict.fromkeys([OURS, *_LOOP], 1)}
    aims = {"tf32": 1.1, "bfloat16": 2}
    return Case(work, problem, "benchmarks.ours:steps", _LOOP, aims, more_epochs=more)


def _shares(work: str, problem: Problem, aim: float) -> Case:
    peers = {"each member alone": "benchmarks.shares:members_alone"}
    case = Case(work, problem, "benchmarks.shares:design", peers, {"cpu": aim}, rounds=0)
    # Either solver gives the difference of two members to about 0.4%, which a variance doubles.
    return replace(case, tolerance=1e-2, limits="180 s and 2,048 MB with --threads 2")


_ORDINARY_MLP = ModelSettings(architecture="benchmarks.shares:mlp")
LIN_DESIGN = Problem(_ORDINARY_MLP, 10, "mnist", 5000, 1000, "lin", members=4)
ADAM_DESIGN = replace(
    LIN_DESIGN, regime="sgd", training=Training(loss="cross_entropy", optimizer="adam", epochs=5)
)

CASES = {
    "gd_mlp": Case(
        "Table 6's `gd`, 20 members: a step",
        _row("table6", "gd", 10, epochs=4, members=20),
        _MEMBERS,
        _LOOP_AND_VMAP,
        {"cpu": 1.2, "tf32": 10},
        more_epochs={
            "cpu": {OURS: 8, "torch.optim": 8, "vmap": 8},
            "cuda": {OURS: 1000, "torch.optim": 40, "vmap": 300},
        },
    ),
    "sgd_mlp": Case(
        "Table 6's `sgd`, 20 members: a step",
        _row("table6", "sgd", 10, members=20),
        _MEMBERS,
        _LOOP_AND_VMAP,
        {"cpu": 1.2, "tf32": 10},
        rounds=2,
        more_epochs={
            "cpu": {OURS: 3, "torch.optim": 3, "vmap": 3},
            "cuda": {OURS: 250, "torch.optim": 4, "vmap": 30},
        },
    ),
    "gd_small": Case(
        "16 MLPs, `h = 512`, `L = 2`, 100 points: 300 steps; on a GPU, a step",
        Problem(
            ModelSettings(architecture="mlp", width=512, depth=2),
            1,
            "mnist",
            points=100,
            training=Training(learning_rate=0.05, epochs=300),
            members=16,
        ),
        _MEMBERS,
        _LOOP_AND_VMAP,
        {"cpu": 5, "tf32": 10},
        rounds=2,
        checked_with={"epochs": 20},
        more_epochs={"cuda": {OURS: 8000, "torch.optim": 50, "vmap": 500}},
    ),
    "step_cnn": _step("Table 4's CNN, 1,000 points: a step", _row("table4", "gd", 10, 10), 120),
    "step_wrn": _step("WRN-28-10: a step", _row("table7", "sgd/ce", 100, points=8 * 128), 12),
    "step_alexnet": _step("AlexNet: a step", _row("table8", "sgd", 10, points=8 * 512), 30),
    "product_mlp": Case(
        "a product with Table 5's kernel; on a GPU, 20",
        _row("table5", "lin", 10),
        "benchmarks.ours:kernel_product",
        {},
        {"cpu": 0.7, "float32": 0.5},
        rounds=3,
    ),
    "kernel_cnn": Case(
        "Table 4's kernel, 10,000 rows",
        _row("table4", "lin", 10),
        "benchmarks.ours:training_kernel",
        {},
        {"float32": 0.5},
    ),
    # All 10,000 rows take a core ten minutes.
    "kernel_cnn_part": Case(
        "1,600 rows of it",
        _row("table4", "lin", 10, points=160),
        "benchmarks.ours:training_kernel",
        {},
        {"cpu": 0.7},
    ),
    "ntk_mlp": Case(
        "NTK of an MLP 784-1024-1024-10, 500 points",
        Problem(MLP, 10, "mnist", 500),
        _KERNEL,
        _NEURAL_TANGENTS,
        {"cpu": 2},
        tolerance=1e-4,
        rounds=3,
    ),
    "ntk_trace": Case(
        "its trace over the outputs",
        Problem(MLP, 10, "mnist", 500),
        "benchmarks.ours:traced_kernel",
        {"neural-tangents": "benchmarks.jax_peers:traced_kernel"},
        {"cpu": 3},
        tolerance=1e-4,
        rounds=5,
    ),
    "ntk_cnn": Case(
        "NTK of a CNN, `h = 64`, `L = 3`, one output, 100 points",
        Problem(_CNN, 1, "cifar10", 100),
        _KERNEL,
        _NEURAL_TANGENTS,
        {"cpu": 5},
        tolerance=1e-4,
        rounds=5,
    ),
    "ntk_cnn10": Case(
        "the same with ten outputs",
        Problem(_CNN, 10, "cifar10", 100),
        _KERNEL,
        _NEURAL_TANGENTS | {"torch.func": "benchmarks.torch_peers:jacobian_contraction"},
        {"cpu": 3},
        tolerance=1e-4,
    ),
    "sgd_wrn": Case(
        "WRN-16-2 with augmentation, 8 steps",
        Problem(
            ModelSettings(architecture="wrn", width=2, depth=16),
            100,
            "cifar100",
            points=256,
            regime="sgd",
            training=Training(
                loss="cross_entropy",
                learning_rate=0.03,
                nesterov=True,
                weight_decay=5e-4,
                batch_size=128,
                augment=True,
                epochs=4,
            ),
        ),
        _MEMBERS,
        {"DataLoader": "benchmarks.torch_peers:loader_loop"},
        {"cpu": 1},
        checked_with={"augment": False, "epochs": 2},
    ),
    "lin_ensemble": Case(
        "Table 6's `lin` rows: 2 members, 35,000 steps, 2,000 test points",
        _row(
            "table6", "lin", 10, 35_000, test_points=2000, variants=("plain", "c", "a"), members=2
        ),
        _MEMBERS,
        {"neural-tangents": "benchmarks.jax_peers:linearised_members"},
        {"cpu": 20},
        rounds=0,
        exact="benchmarks.exact:linearised_members",
    ),
    "shares_lin": _shares("shares of an MLP 784-256-10 on 5,000 images, `lin`", LIN_DESIGN, 3),
    "shares_adam": _shares("the same after 5 epochs of Adam", ADAM_DESIGN, 1),
}
