import yaml

from ntkvar.runtime.environment import inline_pins
from tests.workflow.project import CHECKOUT


def test_the_conda_environment_has_the_pins_of_pip(tmp_path):
    environment = yaml.safe_load(inline_pins(CHECKOUT / "envs/main.yaml", tmp_path).read_bytes())
    lines = (CHECKOUT / "envs/main.txt").read_text("utf-8").splitlines()
    assert environment["channels"] == ["conda-forge"]
    assert environment["dependencies"][-1] == {"pip": [line for line in lines if "==" in line]}
