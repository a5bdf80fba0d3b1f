"""Following docs/extending.md, in a copy of the checkout."""

import re

import pytest

from ntkvar.results.frames import read_csv
from tests.workflow.project import CHECKOUT, Project

pytestmark = pytest.mark.workflow

BLOCK = re.compile(r"^```\w+\n# (\S+?)(?:, in (\w+))?\n(.*?)^```", re.DOTALL | re.MULTILINE)


def test_a_model_a_data_set_a_table_a_metric_and_a_kind(tree):
    for file, table, code in BLOCK.findall((CHECKOUT / "docs/extending.md").read_text("utf-8")):
        path = tree / file
        path.parent.mkdir(exist_ok=True)
        text = path.read_text("utf-8") if path.exists() else ""
        at = re.search(rf"^{table}\b.* = {{\n", text, re.MULTILINE).end() if table else len(text)
        path.write_text(text[:at] + code.replace("<md5>", "a" * 32) + text[at:], "utf-8")
    project = Project(tree, {"scale": "test", "skip": ["shapes"]}, tree)
    assert len(project.run("tanh", "eigenvalues").trained) == 4

    assert "error_rate" in set(read_csv(project.outputs / "tanh_scores.csv")["metric"])
    eigenvalues = read_csv(project.outputs / "eigenvalues.csv")
    assert eigenvalues["width"].tolist() == ["8", "16"]
    assert (eigenvalues["largest"].astype(float) > 0).all()
    assert len(list(project.store.glob("*/*.result.npz"))) == 4 + 2
