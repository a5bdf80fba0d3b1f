"""Asking neural-tangents, by exchanging plain arrays with a process in its environment."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ntkvar.config.training import ModelSettings
from ntkvar.layout import NEURAL_TANGENTS_PINS
from ntkvar.runtime.environment import environment_python, run_or_explain
from ntkvar.storage import StrPath, save_arrays

ADAPTER = Path(__file__).with_name("adapter.py")
_NETWORK_KEYS = {"architecture", "depth", "width", "bias_std", "activation", "sharpness"}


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
