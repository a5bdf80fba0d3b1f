import pytest

from ntkvar.errors import InputError
from ntkvar.pipeline.load import load_config


def panel(**changes):
    return {"panels": {"mlp_mnist": changes}}


def curve(**changes):
    return {"depth": 2, "size": 2, "widths": [8, 16]} | changes


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("figure4", panel(curves=[curve(widths=[8, 8])]), "two different widths"),
        ("figure4", panel(curves=[curve(size=1)]), "at least 2"),
        ("figure4", panel(curves=[curve(), curve()]), "depth more than once"),
        ("figure4", panel(curves=[]), "no panel has any curves"),
        ("figure4", panel(model={"architecture": "alexnet"}), "only the architectures"),
        ("figure4", panel(data={"ood": ["kmnist"]}), "do not apply"),
        ("figure4", panel(size=5), "unknown key 'size'"),
        ("figure5", panel(training={"loss": "cross_entropy"}), "needs the loss mse"),
        ("figure5", panel(training={"learning_rate": None}), "needs training.learning_rate"),
        ("figure5", panel(training={"epochs": 5}), "do not apply"),
        ("table3", {"panels": {"deep": {"curves": [curve()]}}}, "no two panels"),
        ("figure7", {"plane": {"target": 0}}, "target of 0"),
        ("neural_tangents", {"cases": {"MLP": {"model": {"activation": "tanh"}}}}, "with relu"),
    ],
)
def test_settings_that_cannot_run_are_named(name, changes, message):
    with pytest.raises(InputError, match=f"experiments.{name}.*{message}"):
        load_config({"scale": "test", "experiments": {name: changes}})


def test_a_cell_is_the_same_whatever_the_title_the_other_widths_or_the_grouping():
    def cells(**changes):
        study = load_config({"scale": "test", "experiments": {"figure4": changes}})
        return study.experiments["figure4"].units()

    few = cells(**panel(curves=[curve()]))
    more = cells(cells_per_job=1, **panel(title="Other", curves=[curve(widths=[32, 16, 8])]))
    assert len(more) == 3
    assert few == {name: more[name] for name in few}
