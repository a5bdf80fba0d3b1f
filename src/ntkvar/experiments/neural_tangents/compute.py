"""Our kernels and predictions beside those of neural-tangents, and `V^a` at infinite width.

That library runs in an environment of its own, with which plain arrays are exchanged.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from ntkvar.adapters.factory import model_factory
from ntkvar.config.training import ModelSettings, Training
from ntkvar.data.task import Task
from ntkvar.experiments.neural_tangents.settings import ComparedNetwork
from ntkvar.experiments.theory.settings import Setup
from ntkvar.kernels.empirical import empirical_ntk
from ntkvar.layout import NEURAL_TANGENTS_PINS
from ntkvar.results.store import Measurement
from ntkvar.runtime.environment import environment_python, run_or_explain
from ntkvar.runtime.work import Work
from ntkvar.storage import StrPath, save_arrays
from ntkvar.training.members import MemberTrainer
from ntkvar.training.targets import as_targets

ADAPTER = Path(__file__).with_name("adapter.py")
_NETWORK_KEYS = {"architecture", "depth", "width", "bias_std", "activation", "sharpness"}

Case = tuple[ModelSettings, np.ndarray, np.ndarray]
"""A model, its inputs, and `(n, outputs)` targets for the first `n` of them."""


@dataclass(frozen=True)
class Question:
    """One request to the function of that name in `adapter.py`."""

    name: Literal["infinite", "finite"]
    model: ModelSettings
    """An `mlp` or a `cnn`, with `relu` or `softplus`."""
    outputs: int
    arrays: dict[str, np.ndarray]


def interpreter(cache: StrPath | None) -> Path:
    """Return the Python of the environment of neural-tangents."""
    return environment_python(NEURAL_TANGENTS_PINS, cache)


def ask(python: StrPath, questions: Sequence[Question]) -> list[dict[str, np.ndarray]]:
    """Return the float64 answers. Ask everything at once: jax takes seconds to start."""
    requests = []
    arrays: dict[str, np.ndarray] = {}
    for index, question in enumerate(questions):
        network = {**question.model.model_dump(include=_NETWORK_KEYS), "outputs": question.outputs}
        requests.append(
            {"question": question.name, "network": network, "arrays": [*question.arrays]}
        )
        arrays |= {f"{index}.{k}": array.astype(np.float64) for k, array in question.arrays.items()}

    answers: list[dict[str, np.ndarray]] = [{} for _ in questions]
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "requests.npz"), Path(folder, "answers.npz")
        save_arrays(asked, arrays, {"requests": requests})
        run_or_explain(
            [python, "-I", ADAPTER, asked, answered],
            f"neural-tangents failed. If {Path(python).parents[1]} is damaged, delete it.",
        )
        with np.load(answered) as stored:
            for key in stored.files:
                position, name = key.split(".")
                answers[int(position)][name] = stored[key]
    return answers


def check(work: Work) -> dict[str, Measurement]:
    """Return the differences of each of a job's networks."""
    return work.together(measure_differences, interpreter(work.cache))


def measure_differences(
    pairs: list[tuple[ComparedNetwork, Task]], seed: int, python: StrPath
) -> Iterator[Measurement]:
    """Yield each network's `differences`, as arrays of one number."""
    cases = {}
    for at, (network, task) in enumerate(pairs):
        y = as_targets(task.y_train, len(task.x_train), task.count_outputs(), Training())[0]
        cases[str(at)] = network.model, np.concatenate([task.x_train, task.x_test]), y.numpy()
    for found in differences(python, cases, seed).values():
        yield Measurement({quantity: np.array(value) for quantity, value in found.items()})


def differences(
    python: StrPath, cases: Mapping[str, Case], seed: int
) -> dict[str, dict[str, float]]:
    """Return for each case the largest differences in float64, relative to the largest entries."""
    ours, questions = zip(*(_prepare(*case, seed) for case in cases.values()), strict=True)
    return {
        name: {
            key: float(np.abs(own[key] - theirs[key]).max() / np.abs(theirs[key]).max())
            for key in own
        }
        for name, own, theirs in zip(cases, ours, ask(python, questions), strict=True)
    }


def _prepare(
    settings: ModelSettings, x: np.ndarray, y: np.ndarray, seed: int
) -> tuple[dict[str, np.ndarray], Question]:
    n, outputs = y.shape
    make_model = model_factory(settings, x.shape[1:], outputs)
    trainer = MemberTrainer(lambda: make_model().double(), x[:n], y, seed=seed)
    member = trainer.train("plain", "lin", 0, Training(converged=True, standardise_targets=False))
    model = trainer.initial(0).model
    ours = {
        "kernel": empirical_ntk(model, x).numpy(),
        "prediction": member.predict(torch.from_numpy(x[n:]).double()).numpy(),
    }
    weights = {f"parameter{i}": p.detach().numpy() for i, p in enumerate(model.parameters())}
    return ours, Question("finite", settings, outputs, {"x": x, "y": y, **weights})


def limits(work: Work) -> dict[str, Measurement]:
    """Return the limit of each of a job's curves."""
    return work.together(measure_limits, interpreter(work.cache))


def measure_limits(
    pairs: list[tuple[Setup, Task]], seed: int, python: StrPath
) -> Iterator[Measurement]:
    """Yield `a` at each test point, summed over outputs."""
    questions = [
        Question("infinite", setup.model, 1, {"x": np.concatenate([task.x_train, task.x_test])})
        for setup, task in pairs
    ]
    for (setup, task), kernels in zip(pairs, ask(python, questions), strict=True):
        n, outputs = len(task.x_train), task.count_outputs()
        ntk, ridge = kernels["ntk"], setup.training.ridge * n * outputs
        # Least squares, since a repeated training point makes the kernel singular.
        weights = np.linalg.lstsq(ntk[:n, :n] + ridge * np.eye(n), ntk[:n, n:])[0].T
        left_over = np.hstack([-weights, np.eye(len(weights))])
        variance = ((left_over @ kernels["nngp"]) * left_over).sum(axis=1)
        yield Measurement({"a": outputs * variance})
