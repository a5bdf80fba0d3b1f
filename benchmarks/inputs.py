"""All that the sides of a case need, as plain arrays in a file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.cases import Problem
from benchmarks.problems import SEED, factory_of
from benchmarks.worker import Inputs
from ntkvar.adapters.draws import draw_model
from ntkvar.data.pixels import to_float
from ntkvar.data.stand_ins import stand_in
from ntkvar.seeds import named_rng
from ntkvar.training.targets import as_targets


def inputs_of(problem: Problem, with_weights: bool = False) -> Inputs:
    """Return a problem's arrays. Weights are for the peers that cannot draw torch's."""
    x, labels = _sample(problem, "train", problem.points)
    x_test = _sample(problem, "test", problem.test_points)[0]
    if problem.standardise:
        x, x_test = ((images - x.mean()) / x.std() for images in (x, x_test))
    y = as_targets(labels, len(x), problem.outputs, problem.training)[0].float().numpy()
    inputs = {
        "x": x,
        "y": y,
        "x_test": x_test,
        "model": np.array(problem.model.model_dump_json()),
        "training": np.array(problem.training.model_dump_json()),
    }
    for name in ("outputs", "regime", "variants", "members"):
        inputs[name] = np.array(getattr(problem, name))
    for names in (("member", 0), ("member", 1), ("shared",)) if with_weights else ():
        model = draw_model(factory_of(inputs), SEED, *names)
        for index, parameter in enumerate(model.parameters()):
            inputs[f"{''.join(map(str, names))}.{index}"] = parameter.numpy(force=True)
    return inputs


@contextmanager
def stored(inputs: Inputs) -> Iterator[Path]:
    """Yield a file with `inputs`, in a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "inputs.npz"), **inputs)
        yield path


def _sample(problem: Problem, split: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw images, going round the set again with a shift where it is too small."""
    data = stand_in(problem.images, split)
    assert data.targets is not None
    rows = np.flatnonzero(data.targets < max(2, problem.outputs))
    rows = named_rng(SEED, "benchmark", split).permutation(rows)
    rounds = range(-(-count // len(rows)))
    images = [np.roll(data.inputs[rows], divmod(turn, 3), axis=(2, 3)) for turn in rounds]
    return to_float(np.concatenate(images)[:count]), np.resize(data.targets[rows], count)
