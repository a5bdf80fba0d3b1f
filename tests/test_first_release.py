"""The imports, config keys, targets and rules that release 0.1 documented."""

import json
import pkgutil
import re
from pathlib import Path

import pytest

from ntkvar.config.load import load_config
from tests.workflow.project import Project

IMPORTS = """
    Ensemble PNCRegressor decompose_variance empirical_ntk config.training.Training
    config.kinds.KINDS errors.NtkvarError errors.InputError errors.DataError errors.TooLargeError
    errors.NumericalError models.parameterised.mlp models.parameterised.cnn
    models.wide_resnet.wide_resnet models.alexnet.alexnet variance.one_hidden_layer.sampled_moments
    pnc.variance.dense pnc.recovery.recover_smoother pnc.uncertainty.split_uncertainty
    peer.environment.environment_python
"""
RULES = """
    all setup comparison table3 table4 table5 table6 table7 table8 figure4 figure5 figure6 figure7
    pnc neural_tangents prepare_data train_members tabulate_ensembles compute_pnc report_pnc
    measure_decomposition measure_kernel_change measure_trained_gap measure_single_point
    measure_limits check_against_peer install_neural_tangents report_table3 report_figure4
    report_figure5 report_figure6 report_figure7 write_appendix typeset_appendix
"""


def test_its_imports():
    assert all(pkgutil.resolve_name(f"ntkvar.{name}") for name in IMPORTS.split())


def test_a_config_with_every_key_that_it_wrote():
    file = Path(__file__).parent / "report/released/outputs/provenance.json"
    config = json.loads(file.read_bytes())["config"]
    assert load_config(config).experiments.keys() >= config["experiments"].keys()


@pytest.mark.workflow
def test_its_targets_and_rules(tmp_path):
    listed = Project(tmp_path, {"scale": "test"}).run("--list-rules").text
    assert set(RULES.split()) <= set(re.findall(r"^\w+", listed, re.MULTILINE))
