"""Imports single modules of a kernel library without the rest of it, and without a card.

A library's `__init__.py` files import hundreds of kernels, compiled extensions and whole frameworks. Here a package
runs only the statement of its `__init__.py` that gives a name, and only once that name is asked for.
"""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_CARDS = ("cuda", "npu")


class _OnTheHost(ast.NodeTransformer):
    """Lets host code that insists on a card take CPU tensors."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        asks_for_a_card = node.attr in ("is_cuda", "is_npu") and isinstance(node.ctx, ast.Load)
        return ast.copy_location(ast.Constant(True), node) if asks_for_a_card else self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        if node.arg == "device" and isinstance(node.value, ast.Constant) and node.value.value in _CARDS:
            node.value.value = "cpu"
        return self.generic_visit(node)


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        tree = _OnTheHost().visit(ast.parse(Path(self.path).read_bytes()))
        code: CodeType = compile(tree, self.path, "exec", dont_inherit=True)
        return code


class _LazyPackage(ModuleType):
    """A package that looks each name up in the statements of its `__init__.py`."""

    statements: dict[str, ast.ImportFrom | ast.expr]
    starred: list[str]

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module `ops.sum` must not hide the function `sum` that the package takes from it.
        if not (isinstance(value, ModuleType) and name in self.__dict__.get("statements", ())):
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        self.__dict__[name] = value = self._look_up(name)
        return value

    def __getitem__(self, name: str) -> Any:
        """Serves as the namespace in which the right side of an assignment is evaluated."""
        return getattr(self, name)

    def _look_up(self, name: str) -> Any:
        statement = self.statements.get(name)
        if isinstance(statement, ast.expr):
            return eval(ast.unparse(statement), {}, self)  # type: ignore[arg-type]
        if statement:
            original = next(alias.name for alias in statement.names if (alias.asname or alias.name) == name)
            source = _source_of(statement, self.__name__)
            if source == self.__name__:
                return importlib.import_module(f"{source}.{original}")
            return getattr(__import__(source, fromlist=[original]), original)
        if importlib.util.find_spec(f"{self.__name__}.{name}"):
            return importlib.import_module(f"{self.__name__}.{name}")
        for source in self.starred:
            if hasattr(module := importlib.import_module(source), name):
                return getattr(module, name)
        raise AttributeError(f"{self.__name__} has no '{name}'")


def _source_of(statement: ast.ImportFrom, package: str) -> str:
    return importlib.util.resolve_name("." * statement.level + (statement.module or ""), package)


class _LazyLoader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _LazyPackage(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        statements: dict[str, ast.ImportFrom | ast.expr] = {}
        starred = []
        for statement in ast.parse(Path(self.path).read_bytes()).body:
            match statement:
                case ast.ImportFrom(names=[ast.alias(name="*")]):
                    starred.append(_source_of(statement, module.__name__))
                case ast.ImportFrom(names=aliases):
                    statements.update((alias.asname or alias.name, statement) for alias in aliases)
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    statements[name] = value
        module.__dict__.update(statements=statements, starred=starred)


class _Finder:
    def __init__(self, package: Path, runs_whole: Callable[[str], bool]) -> None:
        self._package, self._runs_whole = package, runs_whole

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] != self._package.name:
            return None
        spec = PathFinder.find_spec(name, path or [str(self._package.parent)])
        if spec and spec.origin:
            is_lazy = spec.submodule_search_locations is not None and not self._runs_whole(name)
            spec.loader = (_LazyLoader if is_lazy else _Loader)(name, spec.origin)
        return spec


def import_from(package: Path, runs_whole: Callable[[str], bool] = lambda name: False) -> None:
    """Makes the package in this folder importable, ahead of any installed copy.

    `runs_whole` says of a subpackage's name whether its `__init__.py` does work of its own, and so must run as it is.
    """
    sys.meta_path.insert(0, _Finder(package, runs_whole))
