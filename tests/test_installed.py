"""The built wheel, in a new environment and an empty folder."""

import os
import re
import subprocess

import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from ntkvar.config.base import merge
from ntkvar.evaluation.points import SCORES
from ntkvar.layout import WORKFLOW
from ntkvar.results.frames import read_tidy
from tests.workflow.project import install_wheel

pytestmark = pytest.mark.workflow

# On the tutorial's 180 test images and 896 outliers, a guess has an AUROC of 0.5 ± 0.024.
BEYOND_CHANCE = 0.7


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a command with the new environment first on the path."""
    programs = install_wheel(tmp_path_factory.mktemp("installed"))
    environment = os.environ | {"PATH": f"{programs}:{os.defpath}", "PYTHONPATH": ""}

    def run(command, folder):
        result = subprocess.run(
            ["bash", "-ec", command], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr[-4000:]
        return result.stdout

    return run


@pytest.fixture
def tutorial(tmp_path):
    """Saves the tutorial's files, and returns its blocks of commands."""
    page, commands = (WORKFLOW / "docs/tutorial.md").read_text("utf-8"), []
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "sh":
            commands.append(code)
        else:
            (tmp_path / code.splitlines()[0].removeprefix("# ")).write_text(code)
    return commands


def test_the_tutorial_detects_outliers(shell, tutorial, tmp_path):
    for commands in tutorial:
        if "pretrained" not in commands:
            shell(commands, tmp_path)
    folder = tmp_path / "paper_outputs/demo"
    table = read_tidy(folder / "outliers.csv").pivot(index="row", columns="column", values="mean")
    assert list(table.index) == ["sgd", "sgd-a", "sgd-c"]
    assert (table["accuracy"] > 90).all()
    assert (table["unknown"] > BEYOND_CHANCE).all()
    points = pd.read_csv(folder / "sources_points.csv")
    of_the_plain_ensemble = roc_auc_score(points["set"] == "unknown", points["plain"])
    assert of_the_plain_ensemble == pytest.approx(table.loc["sgd", "unknown"], abs=1e-4)
    assert points["kernel"].mean() > 0.8 * points["d"].mean()
    assert "by more than noise" in (folder / "appendix.html").read_text("utf-8")
    own = pd.read_csv(tmp_path / "own_loop.csv").set_index(["score", "metric"])
    assert own.loc[("mutual_information", "auroc"), "value"] > BEYOND_CHANCE


def test_the_tutorials_pretrained_model_on_a_few_stand_ins(shell, tutorial, tmp_path):
    config = yaml.safe_load((tmp_path / "pretrained.yaml").read_text())
    small = {"data": {"size": 10, "eval_size": 10}, "training": {"epochs": 1}, "variants": ["c"]}
    small = {"scale": "test", "experiments": {"pretrained": small | {"members": 2}}}
    (tmp_path / "pretrained.yaml").write_text(yaml.safe_dump(merge(config, small)))
    (commands,) = (commands for commands in tutorial if "pretrained" in commands)
    shell(commands.replace("paper_outputs/cpu", "paper_outputs/test"), tmp_path)
    summary = read_tidy(tmp_path / "paper_outputs/test/pretrained_summary.csv")
    assert {f"auroc/{score}" for score in SCORES} <= set(summary.dropna(subset="mean")["column"])
