"""Configs that earlier releases wrote still load."""

import json
from pathlib import Path

from ntkvar.pipeline.load import load_config


def test_a_config_with_every_key_that_it_wrote():
    file = Path(__file__).parents[1] / "report/released/outputs/provenance.json"
    config = json.loads(file.read_bytes())["config"]
    assert load_config(config).experiments.keys() >= config["experiments"].keys()
