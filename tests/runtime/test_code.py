"""Which edits count as a change to the code of a stored unit."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from ntkvar.errors import InputError
from ntkvar.experiments.registry import KINDS
from ntkvar.layout import PACKAGE, WORKFLOW
from ntkvar.runtime import code
from ntkvar.runtime.code import imported_files, model_code

UNITS = {
    "member": "ntkvar.experiments.ensembles.compute:train_members",
    "decomposition": "ntkvar.experiments.theory.compute:measure_decomposition",
    "kernel change": "ntkvar.experiments.theory.compute:measure_kernel_change",
    "pnc": "ntkvar.experiments.pnc.compute:measure_part",
}
HASHES = f"""
import json
from ntkvar.runtime.code import function_code, model_code
units = {{name: function_code(function) for name, function in {UNITS}.items()}}
print(json.dumps(units | {{name: model_code(name) for name in ("mlp", "wrn")}}))
"""
HARMLESS = [
    ("training/fit.py", "The loss diverges at", "The loss blows up at"),
    ("training/members.py", "The kernel is zero: the", "There is no kernel, as the"),
    ("training/members.py", "import math", "import math  # a remark"),
    ("training/members.py", "Train member `index`.", "Train one."),
    ("training/checkpoints.py", "Resuming from the checkpoint", "Going on"),
    ("errors.py", "Jitter or rounding", "Rounding"),
    ("experiments/ensembles/compute.py", 'Progress("members"', 'Progress("networks"'),
    ("experiments/ensembles/settings.py", "show_variance: bool = True", "show_variance: bool = 0"),
    (
        "config/architectures.py",
        "ARCHITECTURES = {",
        'ARCHITECTURES = {"new": Architecture("a:b", {}),',
    ),
    ("models/parameterised.py", "\ndef mlp(", "\ndef another():\n    return 1\ndef mlp("),
    ("evaluation/metrics.py", "ECE_BINS = 15", "ECE_BINS = 10"),
]


def hashes(folder, edits):
    shutil.copytree(PACKAGE, folder / "ntkvar", ignore=shutil.ignore_patterns("__pycache__"))
    for file, old, new in edits:
        text = (folder / "ntkvar" / file).read_text("utf-8")
        assert old in text, (file, old)
        (folder / "ntkvar" / file).write_text(text.replace(old, new), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return json.loads(subprocess.check_output([sys.executable, "-c", HASHES], env=environment))


@pytest.fixture(scope="module")
def unedited(tmp_path_factory):
    return hashes(tmp_path_factory.mktemp("unedited"), [])


def test_messages_remarks_metrics_and_a_new_architecture_change_no_unit(unedited, tmp_path):
    assert hashes(tmp_path, HARMLESS) == unedited


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        (
            ("training/members.py", "DEFAULT_STEP = ", "DEFAULT_STEP = 2 * "),
            {"member", "kernel change", "pnc"},
        ),
        (("experiments/pnc/formulas.py", '"initial functions"', '"first functions"'), {"pnc"}),
        (("models/wide_resnet.py", "    return ", "    return 1 or "), {"wrn"}),
    ],
    ids=["a constant", "a stream's name", "an architecture"],
)
def test_a_change_to_a_number_reaches_just_the_units_that_use_it(unedited, tmp_path, edit, changed):
    assert {k for k, v in hashes(tmp_path, [edit]).items() if v != unedited[k]} == changed


def test_every_function_that_training_runs_is_in_its_hash(tmp_path, monkeypatch):
    from tests.experiments.test_members import train

    ran, reached = set(), []

    def note(frame, event, argument):
        name = frame.f_code.co_qualname.partition(".")[0]
        if event == "call" and not name.startswith("<"):
            ran.add((frame.f_globals.get("__name__", ""), name))

    sys.setprofile(note)
    try:
        train(tmp_path, variants=["a", "i"], regimes=["lin", "sgd"])
    finally:
        sys.setprofile(None)
    monkeypatch.setattr(code, "fingerprint", lambda digests: reached.extend(digests))
    code.function_code.__wrapped__(UNITS["member"], "ntkvar.models.parameterised:cnn")
    library = (
        "ntkvar.training.",
        "ntkvar.kernels.",
        "ntkvar.models.",
        "ntkvar.adapters.",
        "ntkvar.matmul",
    )
    statements = {
        (module, name): statement
        for module, name in ran
        if module.startswith(library) and not module.endswith(".architectures")
        for statement in code._statements(module)
        if name in statement.names
    }
    assert len(statements) > 50
    assert [key for key, statement in statements.items() if statement.digest not in reached] == []


def test_computing_and_reporting_depend_on_none_of_each_others_code():
    def packages(*sources):
        return {file.relative_to(PACKAGE).parts[0] for file in imported_files(*sources)}

    computing = packages(WORKFLOW / "scripts/compute.py", *UNITS.values())
    assert {"kernels", "training", "models"} <= computing
    assert "report" not in computing
    assert not {"kernels", "training"} & packages(KINDS["ensembles"].report)


def test_the_plan_and_every_report_import_neither_torch_nor_jax():
    modules = {kind.report.partition(":")[0] for kind in KINDS.values()}
    modules |= {"ntkvar.pipeline.plan", "ntkvar.pipeline.provenance", "ntkvar.report.page"}
    check = f"import sys, {', '.join(modules)}; assert not {{'torch', 'jax'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


ZOO = {
    "zoo/__init__.py": "",
    "zoo/net.py": "import torch\nfrom . import blocks\ndef make():\n from zoo_helpers import x\n",
    "zoo/blocks.py": "PROMPT = 'A photo of a dog.'\nif not PROMPT: raise ValueError('No prompt')\n",
    "zoo/unused.py": "",
    "zoo_helpers.py": "x = 3\n",
}


@pytest.fixture
def zoo(tmp_path, monkeypatch):
    (tmp_path / "zoo").mkdir()
    for name, text in ZOO.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("zoo/__init__.py", "", "x = 1", True),
        ("zoo/blocks.py", "dog", "cat", True),
        ("zoo_helpers.py", "3", "4", True),
        ("zoo/blocks.py", "No prompt", "Give a prompt", False),
        ("zoo/unused.py", "", "x = 1", False),
    ],
)
def test_a_users_model_depends_on_what_it_imports(zoo, file, old, new, counts):
    before = model_code("zoo.net:make")
    (zoo / file).write_text(ZOO[file].replace(old, new))
    assert (model_code("zoo.net:make") != before) == counts


def test_a_module_is_followed_into_a_folder_that_the_model_puts_on_the_path(zoo):
    (zoo / "lib").mkdir()
    (zoo / "pathed.py").write_text(
        f"import sys\nsys.path.append({str(zoo / 'lib')!r})\nimport hidden"
    )
    found = set()
    for text in ("x = 1", "x = 2"):
        (zoo / "lib/hidden.py").write_text(text)
        found.add(model_code("pathed:make"))
    assert len(found) == 2


def test_an_installed_package_counts_and_a_slip_in_a_users_file_is_named(zoo):
    assert model_code("torchvision.models:resnet18") != model_code("absent:make")
    (zoo / "zoo/blocks.py").write_text("def (")
    with pytest.raises(InputError, match=r"blocks\.py, line 1"):
        model_code("zoo.net:make")
