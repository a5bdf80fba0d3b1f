"""Each output keeps the provenance of the run that made it."""

import json

import pytest

from ntkvar.results.provenance import Provenance
from tests.workflow.conftest import TABLE

pytestmark = pytest.mark.workflow


def test_two_seeds_in_one_folder_are_told_apart(finished):
    data = {"train": "mnist", "ood": ["fashion_mnist"]}
    mine = TABLE | {"model": {"architecture": "mlp"}, "data": data}
    finished.configure(experiments={"mine": mine}, seed=1)
    finished.build("mine")
    first, second = (Provenance.load(finished.outputs, n).of("sgd") for n in ("table6", "mine"))
    assert (first.seed, second.seed) == (0, 1)
    assert second.command.startswith("snakemake --cores all mine --config scale=cpu seed=1 ")
    assert "CPU" in second.device
    assert second.data.keys() == {"mnist-train", "mnist-test", "fashion_mnist-test"}
    outputs = json.loads((finished.outputs / "provenance.json").read_bytes())["outputs"]
    assert {name: run["seed"] for name, (run,) in outputs.items()} == {"table6": 0, "mine": 1}
