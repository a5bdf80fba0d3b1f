"""Which edits count as a change to the code of a stored unit."""

import ast
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from ntkvar.experiments.registry import KINDS
from ntkvar.layout import PACKAGE
from ntkvar.runtime import code

STEPS = {step.rule: step for kind in KINDS.values() for step in kind.steps}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    copy = tmp_path_factory.mktemp("code") / "ntkvar"
    return shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))


@pytest.mark.parametrize(
    ("file", "added", "changed"),
    [
        ("training/members.py", "# A remark.", set()),
        ("training/members.py", '"""A docstring."""', set()),
        ("errors.py", "X = 1", set()),
        ("plot/style.py", "X = 1", set()),
        ("report/tables.py", "X = 1", set()),
        ("experiments/ensembles/settings.py", "X = 1", set()),
        ("evaluation/metrics.py", "X = 1", {"measure_candidate", "measure_finalist"}),
        ("experiments/ensembles/compute.py", "X = 1", {"train_members"}),
        ("experiments/pnc/formulas.py", "X = 1", {"compute_pnc"}),
        ("training/members.py", "X = 1", set(STEPS)),
        ("models/wide_resnet.py", "X = 1", set(STEPS)),
        ("seeds.py", "X = 'a name'", set(STEPS)),
    ],
)
def test_an_edit_reaches_the_steps_that_it_could_change(package, monkeypatch, file, added, changed):
    monkeypatch.setattr(code, "PACKAGE", package)
    before, source = {rule: code.step_hash(s) for rule, s in STEPS.items()}, package / file
    source.write_text(f"{source.read_text('utf-8')}{added}\n", "utf-8")
    assert {rule for rule, s in STEPS.items() if code.step_hash(s) != before[rule]} == changed


def test_every_module_that_training_runs_is_hashed_or_only_carries_numbers(tmp_path):
    from tests.experiments.ensembles.test_compute import train

    ran = set()
    sys.setprofile(lambda frame, event, argument: ran.add(frame.f_globals.get("__name__")))
    try:
        train(tmp_path, variants=["a", "i"], regimes=["lin", "sgd"])
    finally:
        sys.setprofile(None)
    # The data enter a unit's key by value.
    carriers = ("config", "data", "experiments.ensembles", "results", "runtime")
    carriers += ("storage", "progress", "notes", "errors")
    known = (*code.NUMERICAL, *(f"ntkvar.{name}" for name in carriers))
    ours = {name for name in ran if str(name).startswith("ntkvar.")}
    assert len(ours) > 20
    assert [name for name in ours if not name.startswith(known)] == []


@pytest.mark.parametrize("rule", STEPS)
def test_a_step_lists_the_modules_of_experiments_that_it_imports(rule):
    """Settings enter a unit's key by value, and saving weights changes no number."""
    step = STEPS[rule]
    hashed = {step.function.partition(":")[0], *step.modules}
    imported = set()
    for module in hashed:
        for node in ast.walk(ast.parse(Path(find_spec(module).origin).read_bytes())):
            if isinstance(node, ast.ImportFrom):
                is_package = find_spec(node.module).submodule_search_locations
                imported |= {
                    f"{node.module}.{a.name}" if is_package else node.module for a in node.names
                }
    numerical = {name for name in imported if name.startswith("ntkvar.experiments.")}
    exempt = (".settings", ".weights")
    assert {name for name in numerical - hashed if not name.endswith(exempt)} == set()


def test_the_plan_and_every_report_import_neither_torch_nor_jax():
    modules = {kind.report.partition(":")[0] for kind in KINDS.values()}
    modules |= {"ntkvar.pipeline.reports", "ntkvar.pipeline.resources", "ntkvar.plot"}
    check = f"import sys, {', '.join(modules)}; assert not {{'torch', 'jax'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
