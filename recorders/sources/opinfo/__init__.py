"""The source `opinfo:PATTERN`: the samples that PyTorch tests its own operators with."""

import fnmatch
import functools
from collections.abc import Callable, Iterator
from typing import Any

from goldenstore.errors import SourceError
from goldenstore.model.result import Result
from goldenstore.plugins import did_you_mean
from goldenstore.recorders.drafting.draft import Plan, SourceOptions
from goldenstore.recorders.sources.opinfo.drafting import error_drafts, sample_drafts
from goldenstore.recorders.sources.opinfo.entries import cpu_dtypes, entries, operator_name

_USUAL_DTYPES = ("float32", "float16", "bfloat16")
_FALLBACK_DTYPES = ("int64", "complex64")


def opinfo_plans(pattern: str, options: SourceOptions) -> Iterator[Plan]:
    """Yields a plan for each dtype of each operator that matches, and one for its error inputs if it has any."""
    for name in _matches(pattern):
        entry = entries()[name]
        op, dtypes = operator_name(entry), _dtypes(entry, options.dtypes)
        if not dtypes:
            lacking = " or ".join(options.dtypes) or "usual dtype"
            yield Plan.without_case(Result(f"opinfo/{name}", op, "skipped", f"the CPU has no {lacking} kernel"))
            continue
        builders: dict[str, Callable[..., Any]] = {
            f"dtype={dtype}": functools.partial(sample_drafts, dtype) for dtype in dtypes
        }
        if entry.error_inputs_func:
            builders["errors"] = error_drafts
        for label, drafts in builders.items():
            plan_id = f"opinfo/{name}[{label}]"
            build = functools.partial(drafts, plan_id, name, options)
            yield Plan(plan_id, op, build, recipe=f"opinfo {name}", expands=True, portable=True)


def _matches(pattern: str) -> list[str]:
    """Returns the names of the entries that a glob matches.

    An operator's name selects all its variants, and may be written as a program calls it, such as `torch.add`.
    """
    names = [
        name
        for name, entry in entries().items()
        if any(fnmatch.fnmatchcase(form, pattern.strip()) for form in (name, entry.name, operator_name(entry)))
    ]
    if not names:
        longer = [name for name in entries() if name.endswith(f".{pattern}")]
        hint = f"; did you mean '{longer[0]}'?" if longer else did_you_mean(pattern, entries())
        raise SourceError(f"no OpInfo operator matches '{pattern}'{hint or '; opinfo:* takes them all'}")
    return names


def _dtypes(entry: Any, asked: tuple[str, ...]) -> list[str]:
    """Returns the dtypes to record: those asked for, or else the usual ones, that the CPU supports.

    If none was asked for and the operator has no usual one, a single fallback is taken.
    """
    supported = cpu_dtypes(entry)
    found = [dtype for dtype in asked or _USUAL_DTYPES if dtype in supported]
    return found if found or asked else [dtype for dtype in _FALLBACK_DTYPES if dtype in supported][:1]
