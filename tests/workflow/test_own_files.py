import numpy as np
import pytest
from PIL import Image

from tests.workflow.project import Project


@pytest.mark.workflow
def test_names_that_look_like_wildcards_are_read_and_a_change_to_them_is_noticed(tmp_path):
    paths = [tmp_path / "set" / name for name in ("<5 kg>/a.png", "{b}/{3F-0}.png", "c/d.png")]
    for path in paths:
        path.parent.mkdir(parents=True)
        Image.new("L", (4, 4), 9).save(path)
    mine = {
        "datasets": {"mine": {"test": "set"}},
        "experiments": {"table6": {"data": {"ood": ["mine"]}}},
    }
    project = Project(tmp_path, {"scale": "test", **mine})

    def planned():
        return [j for j in project.plan("table6").jobs if j.wildcards.get("dataset") == "mine"]

    target = f"results/test/data/mine-test.{planned()[0].wildcards['key']}.npz"
    project.run(target)
    assert np.load(tmp_path / target)["inputs"].shape == (3, 1, 4, 4)
    assert not planned()
    Image.new("L", (4, 4), 200).save(paths[1])
    assert planned()
