"""Two runs of everything at the scale `test`, and what a change to the first would redo."""

import html
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from platformdirs import user_cache_path

from ntkvar.cli.main import main
from ntkvar.pipeline.load import load_config
from ntkvar.report.pdf import missing_tex
from ntkvar.results.frames import read_csv
from tests.workflow.project import CHECKOUT, Project, copy_tree, install_wheel

pytestmark = pytest.mark.workflow

NUMERICAL = re.compile(r"train_|measure_|compute_|check_")


def regrouped():
    """Return settings that give each experiment two jobs, or one if it has several."""
    changes = {}
    for name, block in load_config({"scale": "test"}).experiments.items():
        for key in (key for key in type(block).model_fields if key.endswith("_per_job")):
            sizes = [len(job) for job in block.batches()]
            changes[name] = {key: sum(sizes) if len(sizes) > 1 else sizes[0] // 2 + 1}
    return changes


@pytest.fixture(scope="module")
def runs(tmp_path_factory, offline_datasets):
    """One run inside a copy of the checkout, and one of the wheel with other scheduling."""
    root = tmp_path_factory.mktemp("whole")
    # Only the environment of neural-tangents is shared with the user's cache; it takes a minute.
    environments = user_cache_path("ntkvar") / "environments"
    environments.mkdir(parents=True, exist_ok=True)
    (root / "cache").mkdir()
    (root / "cache/environments").symlink_to(environments)
    config = {"scale": "test", "cache_dir": str(root / "cache"), "datasets": offline_datasets}
    tree = copy_tree(root / "copie de l’été")
    one = Project(tree, config, tree, {"PYTHONHASHSEED": "1"})
    other = Project(root / "other", config | {"experiments": regrouped()})
    other.ntkvar = install_wheel(root / "installed") / "ntkvar"
    other.variables = {"PYTHONHASHSEED": "2", "TZ": "Asia/Tokyo"}
    with ThreadPoolExecutor() as pool:
        started = pool.submit(one.run, cores=1), pool.submit(other.run, cores=2)
        first, second = (run.result() for run in started)
    assert len(first.jobs) != len(second.jobs)
    return one, other


@pytest.fixture
def whole(runs):
    return runs[0]


def test_both_runs_wrote_the_same_bytes(runs):
    ours, theirs = (project.written() for project in runs)
    expected = {"comparison.csv", "claims.csv", "appendix.html", "appendix.tex"}
    expected |= set() if missing_tex() else {"appendix.pdf"}
    expected |= {f"table{n}.{suffix}" for n in range(3, 9) for suffix in ("csv", "md", "tex")}
    expected |= {f"figure{n}.{suffix}" for n in range(4, 8) for suffix in ("csv", "pdf", "png")}
    assert ours.keys() == theirs.keys() >= expected
    assert [name for name in ours if ours[name] != theirs[name]] == []


def test_the_wheel_writes_the_whole_appendix_and_nothing_else(runs):
    folder, config = runs[1].outputs, load_config({"scale": "test"})
    expected = {file for name in config.appendix for file in config.experiments[name].outputs(name)}
    expected |= {f"{name}.provenance.json" for name in config.appendix}
    expected |= {"comparison.csv", "claims.csv", "appendix.html", "appendix.tex", "provenance.json"}
    expected |= {"comparison.pdf", "comparison.png"}
    expected |= set() if missing_tex() else {"appendix.pdf"}
    assert {path.name for path in folder.iterdir()} == expected
    assert len(read_csv(folder / "comparison.csv")) == 211


def test_ntkvar_diff_says_so(runs, capsys):
    command = ["diff", "--exact", *(str(project.outputs) for project in runs)]
    count = len(runs[0].written())
    assert main(command) == 0
    assert capsys.readouterr().out.startswith(f"{count} of {count} files")


def test_no_number_is_nan(whole):
    for name, content in whole.written("*.csv").items():
        assert not re.search(rb"(?im)(^|,)-?(nan|inf)(,|$)", content), name


def test_no_output_holds_a_local_path(runs):
    for project in runs:
        folders = (project.folder.parent, CHECKOUT, sys.prefix)
        for path in project.outputs.iterdir():
            assert not [f for f in folders if os.fsencode(f) in path.read_bytes()], path.name


def test_a_second_run_does_nothing(whole):
    stamps = {path: path.stat().st_mtime_ns for path in whole.outputs.iterdir()}
    assert "Nothing to be done" in whole.run().text
    assert stamps == {path: path.stat().st_mtime_ns for path in whole.outputs.iterdir()}


def test_settings_that_no_result_depends_on_redo_nothing(whole):
    assert not whole.plan("--config", "checkpoint_minutes=1", "cache_dir=elsewhere").jobs


@pytest.fixture(scope="module")
def every_job(runs):
    return runs[0].plan("--forceall").jobs


def test_setup_has_all_that_needs_a_network(whole, every_job):
    needed = [job for job in every_job if job.rule.startswith(("prepare_", "install_"))]
    assert sorted(whole.plan("setup", "--forceall").jobs, key=str) == sorted(needed, key=str)


def test_another_seed_redoes_all_that_is_numerical(whole, every_job):
    every = {job.rule for job in every_job if NUMERICAL.match(job.rule)}
    assert whole.plan("--config", "seed=1").rules >= every


def test_one_experiments_setting_redoes_only_that_experiment(whole):
    change = "experiments={table5: {training: {momentum: 0.8}}}"
    jobs = whole.plan("--config", change).jobs
    redone = {(job.rule, job.wildcards.get("experiment")) for job in jobs}
    assert redone == {
        ("train_members", "table5"),
        ("write_report", "table5"),
        ("publish_outputs", None),
    }


@contextmanager
def edited(project, pattern):
    """Change the library's files that match, and put them back afterwards."""
    files = (project.tree / "src/ntkvar").glob(pattern)
    originals = {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}
    assert originals
    try:
        for file, (content, _) in originals.items():
            file.write_bytes(content + b"CHANGED = True\n")
        yield
    finally:
        for file, (content, stamp) in originals.items():
            file.write_bytes(content)
            os.utime(file, ns=(stamp, stamp))


def test_a_change_to_the_plots_and_metrics_trains_nothing(whole):
    with edited(whole, "report/*.py"), edited(whole, "plot/*.py"), edited(whole, "evaluation/*.py"):
        jobs = whole.plan().jobs
    assert {job.rule for job in jobs} == {"write_report", "publish_outputs"}
    assert len(jobs) == len(load_config({"scale": "test"}).appendix) + 1


def test_a_change_to_numerical_code_redoes_all_but_the_data(whole, every_job):
    with edited(whole, "training/members.py"):
        rules = whole.plan().rules
    assert rules == {job.rule for job in every_job} - {"prepare_data", "install_neural_tangents"}


def shown_in(page, name):
    """Return one of the JSON values that Snakemake's report is drawn from."""
    start = re.search(rf'<script id="{name}">\s*var {name} = ', page).end()
    return json.JSONDecoder().raw_decode(page, start)[0]


def test_the_report_has_every_output_with_a_caption_in_a_category(whole):
    whole.run("--report", "report.html")
    page = (whole.folder / "report.html").read_text("utf-8")
    captions = {entry["name"]: entry["caption"] for entry in shown_in(page, "results").values()}
    assert captions.keys() >= {name for name in whole.written() if not name.endswith(".json")}
    assert all(captions.values())
    assert "trained on a subset of MNIST" in captions["table6.md"]
    experiments = set(load_config({"scale": "test"}).appendix)
    assert shown_in(page, "categories").keys() == experiments | {"comparison"}


def test_the_rule_graph_in_the_docs_is_current(whole):
    graph = whole.run("--rulegraph").text
    labels = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
    edges = {(labels[a], labels[b]) for a, b in re.findall(r"(\d+) -> (\d+)", graph)}
    picture = html.unescape((CHECKOUT / "docs/rules.svg").read_text("utf-8"))
    drawn = dict(re.findall(r"<title>(\d+)</title>.*?>(\w+)</text>", picture, re.DOTALL))
    assert edges == {(drawn[a], drawn[b]) for a, b in re.findall(r"<title>(\d+)->(\d+)", picture)}
