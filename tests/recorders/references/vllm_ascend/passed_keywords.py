"""Reads, from a package's source, every keyword that a call may pass through `**`.

The answer errs on the side of too many: it joins all the branches, and all the functions that share a name. What it
cannot follow raises `Hidden`.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

Keyword = tuple[str, ast.expr]
_READS = ("get", "pop", "items", "keys", "values")


class Hidden(Exception):
    """The source does not show which keywords are passed."""


class Package:
    """The functions and calls of a package's modules, by their last names."""

    def __init__(self, modules: Iterable[ast.Module]) -> None:
        self._parents: dict[ast.AST, ast.AST] = {}
        self._functions: dict[str, list[ast.FunctionDef]] = defaultdict(list)
        self._calls: dict[str, list[ast.Call]] = defaultdict(list)
        for node in (node for module in modules for node in ast.walk(module)):
            self._parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            if isinstance(node, ast.FunctionDef):
                self._functions[node.name].append(node)
            elif isinstance(node, ast.Call) and not ast.unparse(node.func).startswith(("torch.", "torch_npu.")):
                self._calls[_last_name(node.func)].append(node)

    def keywords(self, call: ast.Call, followed: frozenset[ast.AST] = frozenset()) -> list[Keyword]:
        """Each keyword that the call may pass, once for each value that it may be given."""
        return [
            found
            for word in call.keywords
            for found in ([(word.arg, word.value)] if word.arg else self._items(word.value, followed))
        ]

    def _items(self, node: ast.expr | None, followed: frozenset[ast.AST]) -> Iterator[Keyword]:
        """The items that a dictionary may have. `followed` holds the expressions that led here, to end any cycle."""
        if node in followed:
            return
        followed |= {node}
        match node:
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    yield from self._items(value, followed) if key is None else [(_text(key), value)]
            case ast.IfExp(_, first, second):
                yield from (*self._items(first, followed), *self._items(second, followed))
            case ast.Call(ast.Name("dict"), []):
                yield from self.keywords(node, followed)
            case ast.Call(function) if _last_name(function) in self._functions:
                for definition in self._functions[_last_name(function)]:
                    for statement in ast.walk(definition):
                        if isinstance(statement, ast.Return):
                            yield from self._items(statement.value, followed)
            case ast.Name():
                yield from self._variable(node, followed)
            case _:
                raise Hidden

    def _variable(self, name: ast.Name, followed: frozenset[ast.AST]) -> Iterator[Keyword]:
        function: ast.AST | None = name
        while not isinstance(function, ast.FunctionDef):
            if (function := self._parents.get(function)) is None:
                raise Hidden
        uses = [node for node in ast.walk(function) if isinstance(node, ast.Name) and node.id == name.id]
        named = {one.arg for one in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)}
        if function.args.kwarg and function.args.kwarg.arg == name.id and self._calls[function.name]:
            passed = (word for call in self._calls[function.name] for word in self.keywords(call, followed))
            yield from (word for word in passed if word[0] not in named)
        elif name.id in named or not any(isinstance(use.ctx, ast.Store) for use in uses):
            raise Hidden
        for use in uses:
            yield from self._added_by(use, followed)

    def _added_by(self, use: ast.Name, followed: frozenset[ast.AST]) -> Iterator[Keyword]:
        """The items that one mention of a variable adds to it. Code that is handed the dictionary could add any."""
        parent = self._parents[use]
        match parent, self._parents[parent]:
            case (ast.Assign([target], value) | ast.AnnAssign(target, _, value), _) if target is use:
                yield from self._items(value, followed)
            case ast.Subscript(_, key, ast.Store()), ast.Assign(_, value):
                yield _text(key), value
            case ast.Attribute(_, "update"), ast.Call(_, arguments) as call:
                for argument in arguments:
                    yield from self._items(argument, followed)
                yield from self.keywords(call, followed)
            case ast.Attribute(_, method), _ if method in _READS:
                pass
            case ast.Call(ast.Attribute(_, "update")) | ast.keyword(None) | ast.Subscript(
                _, _, ast.Load()
            ) | ast.Return(), _:
                pass
            case _:
                raise Hidden


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _text(key: ast.expr) -> str:
    if not (isinstance(key, ast.Constant) and isinstance(key.value, str)):
        raise Hidden
    return key.value
