"""What a change of settings does to one table."""

import csv
import io
import json
from importlib.metadata import version

import pytest

pytestmark = pytest.mark.workflow


def lines_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8"))))


def test_the_cells_of_a_skipped_set_are_not_run(reference):
    compared = [c for c in lines_of(reference.outputs / "comparison.csv") if c["table"] == "table6"]
    verdicts = {cell["column"]: cell["verdict"] for cell in compared if cell["row"] == "sgd"}
    assert verdicts.pop("emnist") == verdicts.pop("kmnist") == "not run"
    assert verdicts.keys() == {"accuracy", "fashion_mnist"}
    assert set(verdicts.values()) <= {"within", "outside"}
    for suffix in ("md", "tex"):
        assert (reference.outputs / f"table6.{suffix}").read_text("utf-8").count("not run") == 4


def test_the_provenance_has_the_resolved_config_and_what_the_jobs_used(reference):
    provenance = json.loads((reference.outputs / "provenance.json").read_bytes())
    regimes = provenance["config"]["experiments"]["table6"]["regimes"]
    assert list(regimes) == ["sgd"], "the regimes that the overlay dropped are gone"
    assert regimes["sgd"]["model"].items() >= {"architecture": "mlp", "width": 16}.items()
    files = reference.config["datasets"]["mnist"]["official"]["splits"]["train"]["files"]
    checksums = provenance["data"]["mnist-train"]["checksums"]
    assert checksums == {name: f"md5:{md5}" for name, md5 in files.items()}
    assert [used["torch"] for used in provenance["versions"]] == [version("torch")]
    assert [device["float32"] for device in provenance["devices"]] == ["ieee"]


def test_a_larger_ensemble_trains_only_its_new_members(finished, reference):
    # The first job now holds the four old members and a new one.
    finished.configure_table(members=3, members_per_job=5)
    assert finished.build("table6").trained == [("sgd", 2), ("sgd-c", 2)]
    assert finished.written("table6.csv") != reference.written("table6.csv")


def test_another_seed_gives_other_numbers(finished, reference):
    assert len(finished.build("table6", seed=1).trained) == 4
    ours, theirs = finished.written("table6*"), reference.written("table6*")
    for name in ("table6.csv", "table6_detection.pdf", "table6_detection.png"):
        assert ours[name] != theirs[name]


def test_a_comment_in_the_training_code_trains_nothing_and_a_change_trains_again(finished, tree):
    finished.tree = tree
    source = tree / "src/ntkvar/training/members.py"
    source.write_text(source.read_text("utf-8") + "# A remark.\n", "utf-8")
    assert finished.plan("table6").rules == {"write_report", "publish_outputs"}
    source.write_text(source.read_text("utf-8") + "torch.manual_seed(0)\n", "utf-8")
    assert len(finished.run("table6", "--until", "train_members").trained) == 4
