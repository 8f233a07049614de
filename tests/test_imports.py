"""The benchmarks build on the tests' helpers, so no test may depend on a benchmark."""

import ast

from tests.support import ROOT


def imported_packages(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def test_no_test_imports_a_benchmark():
    files = ROOT.glob("tests/**/*.py")
    assert [file for file in files if "benchmarks" in imported_packages(file.read_bytes())] == []
