"""Which code a piece of work depends on, found from the source without running it."""

import ast
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from ntkvar.config.architectures import ARCHITECTURES
from ntkvar.errors import InputError
from ntkvar.layout import PACKAGE
from ntkvar.storage import digest_files, fingerprint

# These decide what is computed and what is said of it, but no number.
_BYSTANDERS = (
    *("ntkvar.runtime.", "ntkvar.runtime.contract", "ntkvar.config.architectures"),
    *("ntkvar.errors", "ntkvar.progress"),
)
_INSTALLED = ("site-packages", "dist-packages")
_WHOLE = "*"

Import = tuple[str, str]
"""A module, and a name in it or `_WHOLE`."""


def imported_files(*sources: Path | str) -> list[Path]:
    """Return the library's files behind some scripts or `module:function`, and all they import."""
    found: set[Path] = set()
    pending = [s if isinstance(s, Path) else _library_file(s.partition(":")[0]) for s in sources]
    while pending:
        if (file := pending.pop()) and file not in found:
            found.add(file)
            pending += map(_library_file, _modules_imported(file.read_bytes(), ""))
    return sorted(file for file in found if file.is_relative_to(PACKAGE))


@cache
def function_code(*functions: str) -> str:
    """Hash what the library's `module:function` do: just the definitions that they can reach.

    Comments, docstrings, layout, messages and logging do not count.
    """
    reached: set[tuple[str, int]] = set()
    seen: set[Import] = set()
    pending = [(module, name) for module, _, name in (f.partition(":") for f in functions)]
    while pending:
        if (wanted := pending.pop()) in seen:
            continue
        seen.add(wanted)
        module, name = wanted
        if _library_file(f"{module}.{name}"):
            module, name = f"{module}.{name}", _WHOLE
        for at, statement in enumerate(_statements(module)):
            if name in (_WHOLE, *statement.names) or not statement.names:
                reached.add((module, at))
                pending += [(module, used) for used in statement.uses]
                pending += [i for i in statement.imports if not i[0].startswith(_BYSTANDERS)]
    return fingerprint([_statements(module)[at].digest for module, at in sorted(reached)])


def model_code(architecture: str) -> str:
    """Hash a built-in architecture, or a user's module and all that it imports, wherever it lies.

    An installed package counts as a whole, and what it imports is not followed.
    """
    if entry := ARCHITECTURES.get(architecture):
        return fingerprint(entry.function, entry.arguments, function_code(entry.function))
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    invalidate_caches()
    digests: dict[str, str | None] = {}
    pending = [architecture.partition(":")[0]]
    while pending:
        module = pending.pop()
        top = module.partition(".")[0]
        if module in digests or top in ("", "torch", *sys.stdlib_module_names):
            continue
        digests[module] = None
        if top == PACKAGE.name:
            digests[module] = function_code(f"{module}:{_WHOLE}") if _library_file(module) else None
        elif installed := _installed_code(top):
            digests[top] = installed
        else:
            pending.append(module.rpartition(".")[0])
            if (spec := _find(module)) and spec.origin and spec.has_location:
                digests[module], imported = _own_code(spec, Path(spec.origin))
                pending += imported
    return fingerprint({module: digest for module, digest in digests.items() if digest})


class _Statement:
    """A statement at the top of a module. One that defines no name always counts."""

    def __init__(self, node: ast.stmt) -> None:
        self._node = node
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                self.names = [name]
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                self.names = [name]
            case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]):
                self.names = [alias.asname or alias.name.partition(".")[0]]
            case _:
                self.names = []

    @cached_property
    def _essence(self) -> ast.AST:
        return _Unworded(is_ours=True).visit(ast.Module([self._node], []))

    @cached_property
    def digest(self) -> str:
        return fingerprint(ast.dump(self._essence))

    @cached_property
    def uses(self) -> set[str]:
        return {node.id for node in ast.walk(self._essence) if isinstance(node, ast.Name)}

    @cached_property
    def imports(self) -> list[Import]:
        return list(_imports(self._essence, ""))


class _Unworded(ast.NodeTransformer):
    """Takes out docstrings, log lines, and the words of errors and warnings."""

    def __init__(self, is_ours: bool) -> None:
        self._is_ours, self._in_message = is_ours, False

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        match node.value:
            case ast.Constant():
                return None
            case ast.Call(func=ast.Attribute(value=ast.Name(id="logger" | "progress"))):
                return None if self._is_ours else self._message(node)
            case ast.Call(func=ast.Name(id="print") | ast.Attribute(attr="warn")):
                return self._message(node)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if self._is_ours and getattr(node.func, "id", "") in ("track", "Progress"):
            node.args = [a for a in node.args if not isinstance(a, ast.Constant | ast.JoinedStr)]
        return self.generic_visit(node)

    def _message(self, node: ast.AST) -> ast.AST:
        before, self._in_message = self._in_message, True
        node, self._in_message = self.generic_visit(node), before
        return node

    def _text(self, node: ast.Constant | ast.JoinedStr) -> ast.AST:
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        text = "".join(str(getattr(p, "value", "")) for p in parts if isinstance(p, ast.Constant))
        # In a user's model a sentence may be a prompt. In the library it never feeds a number.
        is_sentence = self._is_ours and " " in text and text.endswith(".")
        is_text = isinstance(node, ast.JoinedStr) or isinstance(node.value, str)
        return ast.Constant("") if is_text and (self._in_message or is_sentence) else node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return self._message(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return self._text(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return self._text(node)


@cache
def _statements(module: str) -> list[_Statement]:
    """Return a library module's statements, with one for each name that it imports."""
    nodes: list[ast.stmt] = []
    for node in ast.parse(file.read_bytes()).body if (file := _library_file(module)) else ():
        if isinstance(node, ast.Import):
            nodes += [ast.Import([alias]) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            nodes += [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
        elif not (_is_for_types(node) or _is_docstring(node)):
            nodes.append(node)
    return list(map(_Statement, nodes))


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_for_types(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"


@cache
def _library_file(module: str) -> Path | None:
    top, *inner = module.split(".")
    # The library's top level only forwards names, and its folders' hold only a docstring.
    file = Path(f"{PACKAGE.joinpath(*inner)}.py")
    return file if top == PACKAGE.name and inner and file.is_file() else None


def _imports(node: ast.AST, package: str) -> Iterator[Import]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, _WHOLE) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        above = package.rsplit(".", node.level - 1)[0] if node.level else None
        module = ".".join(filter(None, (above, node.module)))
        yield from ((module, alias.name) for alias in node.names)
    elif not (isinstance(node, ast.expr) or _is_for_types(node)):
        for inner in ast.iter_child_nodes(node):
            yield from _imports(inner, package)


@cache
def _modules_imported(source: bytes, package: str) -> list[str]:
    imports = _imports(ast.parse(source), package)
    return [name for module, inner in imports for name in (module, f"{module}.{inner}")]


def _find(module: str) -> ModuleSpec | None:
    """Find a module as an import would, without running the packages above it."""
    above, dot, name = module.rpartition(".")
    if not dot:
        with suppress(ValueError):  # a module that was made in memory
            return find_spec(module)
    package = _find(above)
    found = PathFinder.find_spec(name, list((package and package.submodule_search_locations) or ()))
    if found:
        found.name = module
    return found


@cache
def _installed_code(top: str) -> str | None:
    spec = _find(top)
    places = map(Path, spec.submodule_search_locations or [spec.origin or ""]) if spec else ()
    installed = [place for place in places if place.parent.name in _INSTALLED]
    files = (file for p in installed for file in (sorted(p.rglob("*.py")) if p.is_dir() else [p]))
    return digest_files(files) if installed else None


def _own_code(spec: ModuleSpec, file: Path) -> tuple[str, list[str]]:
    """Return the hash of one of a user's modules, and the modules that it imports."""
    if file.suffix != ".py":
        return digest_files([file]), []
    source = file.read_bytes()
    try:
        essence = ast.dump(_Unworded(is_ours=False).visit(ast.parse(source, file)))
    except SyntaxError as error:
        raise InputError(f"Cannot read the model's code: {error}.") from error
    if b"sys.path" in source:  # only running it shows where its imports then come from
        with suppress(Exception):  # the job will report it
            pkgutil.resolve_name(spec.name)
    return fingerprint(essence), _modules_imported(source, spec.parent or "")
