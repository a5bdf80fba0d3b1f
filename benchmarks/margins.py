"""How far each experiment's learning rate lies below the limit of stability, over many seeds.

Momentum descent on a quadratic diverges once `rate · curvature > 2 (1 + momentum)`. The curvature
is that of the squared error at initialisation, so the limit is exact for a linearised model, and a
guide for a network. It varies most between narrow networks, so a curve is tried at its narrowest.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ntkvar.adapters.factory import model_factory
from ntkvar.data.prepare import prepare
from ntkvar.data.task import make_task
from ntkvar.experiments.ensembles.settings import MemberSpec
from ntkvar.experiments.theory.settings import KernelChange, TrainedGap
from ntkvar.pipeline.load import load_config
from ntkvar.runtime.config import Config
from ntkvar.training.members import DEFAULT_STEP, MemberTrainer


def trained_units(config: Config) -> Iterator[tuple[str, Any]]:
    """Yield a name and a unit for each curve's narrowest width, and each regime under `mse`."""
    for name, experiment in config.experiments.items():
        if isinstance(experiment, KernelChange | TrainedGap):
            for key, panel, curve in experiment.curves():
                yield f"{name} {key} L={curve.depth}", panel.cell(curve, curve.widths[0])
        elif not experiment.on_request:
            for unit in experiment.units().values():
                stepped = isinstance(unit, MemberSpec) and unit.training.learning_rate
                if not stepped or unit.training.loss != "mse":
                    continue
                if (unit.variant, unit.repeat, unit.index) == ("plain", 0, 0):
                    yield f"{name} {unit.row}", unit


def shares_of_limit(config: Config, unit: Any, seeds: int) -> np.ndarray:
    """Return the unit's rate over the limit, with other data and another network for each seed."""
    data, training = unit.data.model_copy(update={"ood": [], "eval_size": 1}), unit.training
    folders = {"data_dir": config.run.data_dir, "cache_dir": config.cache}
    datasets = {
        (name, split): prepare(
            name, split, config.datasets[name], embedded=config.embedded, **folders
        )
        for name, split in data.datasets()
    }
    batch_size = training.batch_size if "sgd" in getattr(unit, "regime", "gd") else None
    with_default_rate = training.model_copy(update={"learning_rate": None, "step_factor": 1.0})
    curvatures = []
    for seed in range(seeds):
        task = make_task(data, datasets, seed)
        outputs = task.count_outputs(training.loss)
        make_model = model_factory(unit.model, task.x_train.shape[1:], outputs)
        trainer = MemberTrainer(make_model, task.x_train, task.y_train, seed=seed)
        curvatures.append(DEFAULT_STEP / trainer.step_size(with_default_rate, batch_size))
    rate = training.learning_rate * training.step_factor
    return rate * np.array(curvatures) / (2 * (1 + training.momentum))


def main() -> None:
    """Print the median and the largest share of the limit. Above 1, training diverges."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.margins", description=__doc__)
    parser.add_argument("experiments", nargs="*", help="by default all")
    parser.add_argument("--scale", default="demo")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--data-dir", type=Path)
    arguments = parser.parse_args()
    config = load_config({"scale": arguments.scale, "data_dir": arguments.data_dir})
    for name, unit in trained_units(config):
        if not arguments.experiments or name.split()[0] in arguments.experiments:
            shares = shares_of_limit(config, unit, arguments.seeds)
            print(f"{name:32} median {np.median(shares):.2f}  most {shares.max():.2f}", flush=True)


if __name__ == "__main__":
    main()
