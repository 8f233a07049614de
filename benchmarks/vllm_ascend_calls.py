"""How many of vllm-ascend's operator calls have a CPU reference that models the mode in which they are made.

    python -m benchmarks.vllm_ascend_calls CHECKOUT [--list]

This reads the checkout's `vllm_ascend` package, and runs none of it. A site's mode is told from its text. What a
reference refuses is read from the reference's own calls of `refuse`, `refuse_unless` and `chosen_dtype`. A site counts
as not modelled if it
- passes anything but a literal None or False to a refused or unknown parameter, even if it may be None at run time;
- passes a literal that is not among a parameter's modelled values, in any branch of a conditional expression;
- may do either through a `**` dictionary, on any path by which that is built;
- has a `**` dictionary that cannot be followed, or passes the operator on without calling it;
- calls a quantised operator in code that is named after a number format which that reference's `Modes:` do not name.
"""

import argparse
import ast
import functools
import inspect
import re
import sys
import textwrap
from collections import Counter
from pathlib import Path

import torch

from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.torch_npu_tests.stand_in.modules import _DTYPE_CODES
from tests.recorders.references.vllm_ascend.passed_keywords import Hidden, Package

OPERATOR = re.compile(
    r"(?:torch_npu(?:\.atb)?|torch\.ops\.(?:npu|atb))\.(?P<npu>_?npu_\w+|scatter_update_?)"
    r"|torch\.ops\._C_ascend\.(?P<own>\w+)"
)
NO_VALUES = re.compile(r"_get_(max_)?workspace|device_print")
"""These calls give a size or print something, so there is no result to check."""
QUANTISED = re.compile(r"quant|grouped_matmul|int4pack")
NARROW_FORMATS = {"mxfp": "MX", "fp8|A5": "float8|MXFP8", "fp4": "float4|MXFP4", "w4a8": "W4A8|int8 by int4"}
"""What code may be named after, and the words for it in a reference's docstring. A5 is the Ascend 950."""
VARIABLE = object()


def sites(node, scope):
    """Each use of an operator: its name, the node, the call if there is one, and the names of the code around it."""
    for child in ast.iter_child_nodes(node):
        is_use = isinstance(child, ast.Attribute) and isinstance(child.ctx, ast.Load)
        if found := is_use and OPERATOR.fullmatch(ast.unparse(child).removesuffix(".default").removesuffix(".out")):
            op = f"torch_npu.{found['npu']}" if found["npu"] else f"torch.ops._C_ascend.{found['own']}"
            yield op, child, node if isinstance(node, ast.Call) and node.func is child else None, scope
        else:
            yield from sites(
                child, f"{scope} {child.name}" if isinstance(child, ast.FunctionDef | ast.ClassDef) else scope
            )


def literals(node):
    """Each value that an argument may have, as far as its text tells."""
    return [*literals(node.body), *literals(node.orelse)] if isinstance(node, ast.IfExp) else [literal(node)]


def literal(node):
    text = ast.unparse(node)
    owner, _, name = text.rpartition(".")
    if owner == "torch_npu" and name in _DTYPE_CODES:
        return _DTYPE_CODES[name]
    if owner == "torch" and isinstance(getattr(torch, name, None), torch.dtype):
        return getattr(torch, name)
    try:
        return ast.literal_eval(node)
    except ValueError:
        return VARIABLE


@functools.cache
def limits(op):
    """The parameters that a reference refuses, and the modelled values of those that it restricts."""
    function = inspect.unwrap(all_references()[op])
    refused, allowed = set(), {}
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if name == "refuse":
            refused |= {word.value.id for word in node.keywords if isinstance(word.value, ast.Name)}
        elif name in ("refuse_unless", "chosen_dtype") and isinstance(node.args[1], ast.Name):
            names = vars(sys.modules[function.__module__])
            if all(one.id in names or one.id == "list" for one in ast.walk(node.args[2]) if isinstance(one, ast.Name)):
                # The expression is from golden's own source.
                allowed.setdefault(node.args[1].id, [None]).extend(eval(ast.unparse(node.args[2]), names))
    return refused, allowed


def unnamed_format(op, scope):
    """A number format that the code around a site is named after, and that the reference's `Modes:` do not name."""
    modes = " ".join(part for part in (all_references()[op].__doc__ or "").split("\n\n") if "Modes:" in part)
    if QUANTISED.search(op) and "mx_quant" not in op:
        for name, wording in NARROW_FORMATS.items():
            if (found := re.search(name, scope)) and not re.search(wording, modes):
                return found[0]
    return None


def lack(op, call, scope, package):
    """Why a site's mode is not modelled, or None if it is."""
    if op not in all_references():
        return "no reference"
    try:
        if call is None or any(isinstance(argument, ast.Starred) for argument in call.args):
            raise Hidden
        parameters = inspect.signature(all_references()[op]).parameters
        passed = [*zip(parameters, call.args, strict=False), *package.keywords(call)]
    except Hidden:
        return "the arguments are hidden"
    refused, allowed = limits(op)
    for name, value in ((name, value) for name, node in passed for value in literals(node)):
        if name not in parameters or (name in refused and value is not None and value is not False):
            return f"passes {name}"
        if name in allowed and value is not VARIABLE and value not in allowed[name]:
            return f"{name}={value}"
    return (name := unnamed_format(op, scope)) and f"in {name} code"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--list", action="store_true", help="name every site that is not modelled")
    arguments = parser.parse_args()
    paths = sorted((arguments.checkout / "vllm_ascend").rglob("*.py"))
    if not paths:
        parser.error(f"{arguments.checkout} is not a checkout of vllm-project/vllm-ascend")
    modules = {path: ast.parse(path.read_bytes()) for path in paths}
    package = Package(modules.values())
    rows = [
        (op, lack(op, call, scope, package), f"{path.relative_to(arguments.checkout)}:{node.lineno}")
        for path, module in modules.items()
        for op, node, call, scope in sites(module, path.stem)
    ]
    for library in ("torch_npu", "torch.ops._C_ascend"):
        every = [row for row in rows if row[0].startswith(library)]
        own = [row for row in every if not NO_VALUES.search(row[0])]
        reasons = Counter(reason for _, reason, _ in own)
        print(f"\n{library}: {len(own)} sites, and {len(every) - len(own)} with no result to check")
        for title, count in (("have a reference", len(own) - reasons["no reference"]), ("are modelled", reasons[None])):
            print(f"  {count} {title} ({count / max(len(own), 1):.1%})")
        for (op, reason), count in Counter((op, reason) for op, reason, _ in own if reason).most_common():
            places = [place for *row, place in own if row == [op, reason]] if arguments.list else []
            print(f"  {count:4}  {op.rpartition('.')[2]}: {reason}", *places)


if __name__ == "__main__":
    main()
