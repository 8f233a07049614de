"""What can be told from a test file's text before it runs: its framework, its style, and its ignored comparisons."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

_OTHER_FRAMEWORKS = {
    "jax": "JAX",
    "mindspore": "MindSpore",
    "mindtorch": "MindSpore",
    "paddle": "PaddlePaddle",
    "tensorflow": "TensorFlow",
}
# These return their verdict, where `assert_close` and its like raise it.
_COMPARISONS = frozenset({"allclose", "isclose", "equal", "array_equal", "array_equiv"})
_REDUCTIONS = frozenset({"all", "any", "item", "bool", "cpu"})

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Discarded(NamedTuple):
    """A statement that makes a comparison and throws its result away, so that it can never fail the test."""

    lines: range
    function: str


def other_framework(tree: ast.Module) -> str | None:
    """The framework that the file tests, if it is not torch. Such a file may still use torch for its expectations."""
    packages = _imported_packages(tree)
    uses_npu = any(isinstance(node, ast.Attribute) and node.attr == "npu" for node in ast.walk(tree))
    if "torch_npu" in packages or ("torch" in packages and uses_npu):
        return None
    return next((title for package, title in _OTHER_FRAMEWORKS.items() if package in packages), None)


def needs_pytest(tree: ast.Module) -> bool:
    """Whether the file is anything but a set of `TestCase` classes that unittest can run alone."""
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    return (
        "pytest" in _imported_packages(tree)
        or any(isinstance(node, _Function) and node.name.startswith("test") for node in tree.body)
        or any(node.name.startswith("Test") and not node.bases for node in classes)
        or not any("TestCase" in ast.unparse(base) for node in classes for base in node.bases)
    )


def discarded_comparisons(tree: ast.Module) -> list[Discarded]:
    """The statements whose comparison nothing looks at, made directly or through one of the file's own functions."""
    functions = [node for node in ast.walk(tree) if isinstance(node, _Function)]
    names = set(_COMPARISONS)
    for function in functions:
        returned = [node.value for node in ast.walk(function) if isinstance(node, ast.Return)]
        raises = any(isinstance(node, ast.Assert | ast.Raise) for node in ast.walk(function))
        if raises:
            names.discard(function.name)
        elif any(_is_comparison(value, names) for value in returned):
            names.add(function.name)
    return [
        Discarded(range(statement.lineno, (statement.end_lineno or statement.lineno) + 1), function.name)
        for function in functions
        for statement, value in _ignored_values(function)
        if _is_comparison(value, names)
    ]


def _ignored_values(function: ast.AST) -> Iterator[tuple[ast.stmt, ast.expr]]:
    """Each expression in a function whose value cannot decide anything, with its statement."""
    read = {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    for node in ast.walk(function):
        match node:
            case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=values)):
                yield from ((node, value) for value in values)
            case ast.Expr(value=value):
                yield node, value
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call() as value) if name not in read:
                yield node, value
            case ast.Assert(test=ast.Tuple(elts=[value, *_])):  # A tuple is always true.
                yield node, value


def _is_comparison(node: ast.expr | None, names: set[str]) -> bool:
    match node:
        case ast.Compare(ops=[ast.Eq()]):
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in names:
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[inner]) if name in _REDUCTIONS:
            return _is_comparison(inner, names)
        case ast.Call(func=ast.Attribute(attr=name, value=inner)) if name in _REDUCTIONS:
            return _is_comparison(inner, names)
    return False


def _imported_packages(tree: ast.Module) -> set[str]:
    modules = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and not node.level]
    return {module.partition(".")[0] for module in modules}
