"""The hash of the code that a stored number depends on."""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ntkvar.layout import PACKAGE
from ntkvar.runtime.contract import Step
from ntkvar.storage import digest_files, fingerprint

NUMERICAL = (
    "ntkvar.config.architectures",
    "ntkvar.config.training",
    "ntkvar.seeds",
    "ntkvar.devices",
    "ntkvar.matmul",
    "ntkvar.models",
    "ntkvar.adapters",
    "ntkvar.kernels",
    "ntkvar.training",
    "ntkvar.variance",
    "ntkvar.pnc",
    "ntkvar.runtime.device",
)
"""The packages and modules in which any change to the code computes every unit again."""


def step_hash(step: Step | None) -> str:
    """Hash the numerical packages, and the modules and files that `step` adds to them."""
    if step is None:
        return code_hash(*NUMERICAL)
    own = step.function.partition(":")[0]
    return fingerprint(code_hash(*NUMERICAL, own, *step.modules), source_hash(step.files))


def code_hash(*modules: str) -> str:
    """Hash some of the library's packages and modules, named as for `import`."""
    places = (PACKAGE.parent.joinpath(*module.split(".")) for module in modules)
    return source_hash(
        file
        for place in places
        for file in (sorted(place.rglob("[!.]*.py")) or [place.with_suffix(".py")])
    )


def source_hash(files: Iterable[Path]) -> str:
    """Hash Python files by their syntax trees without docstrings, and others by their bytes."""
    return fingerprint(
        [_tree_hash(f.read_bytes()) if f.suffix == ".py" else digest_files([f]) for f in files]
    )


@cache
def _tree_hash(source: bytes) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [line for line in node.body if not _is_docstring(line)]
    return fingerprint(ast.unparse(tree))


def _is_docstring(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
