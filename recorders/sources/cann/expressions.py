"""The expressions of an operator map. They look like Python, but are walked here node by node and never run.

An expression can compute with a case's arguments and describe calls. It cannot reach any other object.
"""

import ast
import functools
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

from goldenstore.model.arguments import Constant
from goldenstore.model.dtypes import ITEM_SIZES
from goldenstore.plugins import did_you_mean
from goldenstore.recorders.sources.cann.description import Call, TensorSpec

FUNCTIONS = (
    "axes", "coordinates", "distinct", "dtype", "flag", "grad", "indices", "len", "max", "min", "number", "numbers",
    "pads", "range", "reduction", "reshaped", "skip", "slices", "spread", "using", "variable",
)  # fmt: skip
"""What an expression may call besides operators. `mapping.Functions` has a method for each."""

_MODULES = {
    "torch": "torch",
    "torch_npu": "torch_npu",
    "F": "torch.nn.functional",
    "aten": "torch.ops.aten",
    "Tensor": "torch.Tensor",
}
_TENSOR_FACTS = ("shape", "ndim", "size", "dtype", "format")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.USub: operator.neg, ast.Not: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.In: lambda item, items: item in items, ast.NotIn: lambda item, items: item not in items,
}  # fmt: skip

Compiled = Callable[[Mapping[str, Any], Any], Any]
"""Gives an expression's value from the arguments by name and an object that has the `FUNCTIONS`."""


def check_expression(text: str, parameters: Collection[str]) -> None:
    """Raises `SyntaxError` or `ValueError` if the text is not an expression over these parameters."""
    compiled(text, tuple(parameters))


@functools.cache
def compiled(text: str, parameters: tuple[str, ...]) -> Compiled:
    return _compile(ast.parse(text, mode="eval").body, parameters)


def _compile(node: ast.expr | None, parameters: tuple[str, ...]) -> Compiled:
    def parts(*nodes: ast.expr | None) -> list[Compiled]:
        return [_compile(part, parameters) for part in nodes]

    def applying(function: Callable[..., Any], *nodes: ast.expr | None) -> Compiled:
        operands = parts(*nodes)
        return lambda names, functions: function(*(operand(names, functions) for operand in operands))

    match node:
        case None:
            return lambda names, functions: None
        case ast.Constant(value=int() | float() | str() | None as value):
            return lambda names, functions: value
        case ast.Name(id=name):
            if name not in parameters:
                raise ValueError(f"'{name}' is not one of the parameters{did_you_mean(name, parameters)}")
            return lambda names, functions: names[name]
        case ast.Attribute(value=ast.Name(id="torch"), attr=name) if name in ITEM_SIZES:
            return lambda names, functions: Constant("dtype", name)
        case ast.Attribute(value=tensor, attr=fact) if fact in _TENSOR_FACTS:
            return applying(functools.partial(_fact, fact), tensor)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return applying(lambda *values: list(values), *items)
        case ast.Subscript(value=items, slice=index):
            return applying(operator.getitem, items, index)
        case ast.Slice(lower=lower, upper=upper, step=step):
            return applying(slice, lower, upper, step)
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return applying(_OPERATORS[type(sign)], operand)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            return applying(_OPERATORS[type(sign)], left, right)
        case ast.Compare(left=left, ops=[sign], comparators=[right]) if type(sign) in _OPERATORS:
            return applying(_OPERATORS[type(sign)], left, right)
        case ast.BoolOp(op=word, values=values):
            return functools.partial(_first_deciding, isinstance(word, ast.Or), parts(*values))
        case ast.IfExp(test=test, body=body, orelse=other):
            condition, yes, no = parts(test, body, other)
            return lambda names, functions: (yes if condition(names, functions) else no)(names, functions)
        case ast.Call(func=function, args=args, keywords=keywords) if all(keyword.arg for keyword in keywords):
            named = {str(keyword.arg): _compile(keyword.value, parameters) for keyword in keywords}
            return functools.partial(_call, callee_named(ast.unparse(function)), parts(*args), named)
    raise ValueError(f"an operator map cannot hold '{ast.unparse(node)}'")


def callee_named(written: str) -> str:
    """The full name of the operator, or the name of the function, that an expression calls."""
    module, dot, rest = written.partition(".")
    if written in FUNCTIONS:
        return written
    if dot and module in _MODULES and all(part.isidentifier() for part in rest.split(".")):
        return f"{_MODULES[module]}.{rest}"
    raise ValueError(f"'{written}' is neither an operator nor a function of the map{did_you_mean(written, FUNCTIONS)}")


def _call(
    callee: str, args: list[Compiled], keywords: dict[str, Compiled], names: Mapping[str, Any], functions: Any
) -> Any:
    values = tuple(argument(names, functions) for argument in args)
    named = {key: argument(names, functions) for key, argument in keywords.items()}
    return Call(callee, values, named) if "." in callee else getattr(functions, callee)(*values, **named)


def _first_deciding(is_or: bool, operands: list[Compiled], names: Mapping[str, Any], functions: Any) -> Any:
    for operand in operands:
        value = operand(names, functions)
        if bool(value) == is_or:
            break
    return value


def _fact(fact: str, tensor: Any) -> Any:
    if not isinstance(tensor, TensorSpec):
        raise TypeError(f"only a tensor has a {fact}, and the case gives {type(tensor).__name__}")
    if fact == "dtype":
        return Constant("dtype", tensor.dtype)
    return list(tensor.shape) if fact == "shape" else getattr(tensor, fact)
