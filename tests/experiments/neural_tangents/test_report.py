"""The verdict on our differences from neural-tangents, without its environment."""

import pytest

from ntkvar.errors import NumericalError
from ntkvar.experiments.neural_tangents.report import write_check
from ntkvar.pipeline.load import load_config
from ntkvar.results.frames import read_csv
from ntkvar.results.store import Measurement

CHECK = load_config({}).experiments["neural_tangents"]


def test_rounding_agrees(tmp_path):
    write_check(tmp_path / "check", CHECK, {"MLP": {"kernel": 1e-12}}, [])
    assert read_csv(tmp_path / "check.csv")["verdict"].tolist() == ["agrees"]


def test_its_csv_names_a_stand_in(tmp_path):
    results = [Measurement({}, stand_in=True)]
    write_check(tmp_path / "check", CHECK, {"MLP": {"kernel": 0.0}}, results)
    assert (tmp_path / "check.csv").read_text().endswith(",agrees,stand-in\n")


@pytest.mark.parametrize("difference", [2e-6, float("nan")])
def test_one_disagreement_fails_the_run_and_writes_nothing(tmp_path, difference):
    differences = {"MLP": {"kernel": 0.0}, "CNN": {"kernel": 0.0, "prediction": difference}}
    with pytest.raises(NumericalError, match="CNN's prediction by"):
        write_check(tmp_path / "check", CHECK, differences, [])
    assert not list(tmp_path.iterdir())
