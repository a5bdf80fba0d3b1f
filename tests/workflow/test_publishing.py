"""The output folder loses no good result, and its page always matches its tables."""

import errno
import json
from pathlib import Path
from unittest import mock

import pytest

from ntkvar import load_ensemble
from ntkvar.errors import NtkvarError
from ntkvar.pipeline.page import write_page
from ntkvar.report.pdf import TypesetError, missing_tex
from ntkvar.results.frames import read_tidy
from ntkvar.results.provenance import Provenance
from tests.workflow.conftest import TABLE

pytestmark = pytest.mark.workflow


def rows_of(project):
    table = read_tidy(project.outputs / "table6.csv")
    return {row: cells["mean"].dropna().tolist() for row, cells in table.groupby("row")}


def test_a_run_of_one_row_keeps_the_others_and_rewrites_the_page(finished, reference):
    finished.build("table6", rows="sgd-c", seed=1)
    assert rows_of(finished)["sgd"] == rows_of(reference)["sgd"]
    assert rows_of(finished)["sgd-c"] != rows_of(reference)["sgd-c"]
    provenance = Provenance.load(finished.outputs, "table6")
    assert [provenance.of(row).seed for row in ("sgd", "sgd-c")] == [0, 1]
    for row in ("sgd", "sgd-c"):
        table, results = finished.outputs / "table6", finished.store.parent
        assert len(load_ensemble(table, row, results_dir=results).members) == 2

    page = finished.written("appendix.html")
    assert page != reference.written("appendix.html")
    write_page(finished.outputs)
    assert finished.written("appendix.html") == page

    assert finished.build().rules == {"publish_outputs"}
    assert finished.written("*.csv") == reference.written("*.csv")


def test_a_file_that_an_experiment_no_longer_has_goes_and_a_users_stays(untrained):
    block = {"model": {"architecture": "mlp", "width": 16}, "data": {"train": "mnist", "size": 8}}
    untrained.build("mine", experiments={"mine": TABLE | block})
    assert untrained.written("mine_detection.*")
    (untrained.outputs / "mine_notes.md").write_text("Mine.")
    untrained.build("mine", experiments={"mine": block | {"kind": "decomposition", "size": 4}})
    assert not untrained.written("mine_detection.*")
    assert untrained.written("mine_notes.md")


@pytest.mark.parametrize("file", ["table6.md", "table6.provenance.json", "appendix.html"])
def test_a_write_that_fails_changes_no_output(finished, reference, monkeypatch, file):
    def replace(path, target):
        if Path(target).name == file:
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(path, target)

    original = Path.replace
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(NtkvarError, match="No space left on device"):
        finished.build(seed=1)
    assert finished.written() == reference.written()


@pytest.mark.skipif(bool(missing_tex()), reason="needs TeX")
def test_a_failure_of_tex_loses_no_pdf_and_withholds_no_first_table(finished, reference):
    with mock.patch("ntkvar.report.appendix.typeset", side_effect=TypesetError("TeX failed.")):
        with pytest.raises(NtkvarError, match="is unchanged"):
            finished.build(seed=1)
        assert finished.written() == reference.written()
        (finished.outputs / "appendix.pdf").unlink()
        with pytest.raises(NtkvarError, match="TeX failed"):
            finished.build(seed=1)
    assert rows_of(finished) != rows_of(reference)
    assert finished.written("appendix.html") != reference.written("appendix.html")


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
