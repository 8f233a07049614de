"""Serves ATK and TTK files to `record` as plans, and to `check` as rule checks."""

import functools
from collections.abc import Iterator
from pathlib import Path

from goldenstore.errors import Unsupported
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import Draft, Plan, RuleCheck, SourceOptions
from goldenstore.recorders.sources.cann.atk import read_atk_file
from goldenstore.recorders.sources.cann.description import Description
from goldenstore.recorders.sources.cann.table import Entry, operator_map
from goldenstore.recorders.sources.cann.ttk import read_ttk_file


def read_cases(source: str, options: SourceOptions) -> Iterator[Description | Result]:
    """The cases of a file of either kind. One that is not for `--soc` comes as a skipped result."""
    path = Path(source)
    read = read_atk_file if path.suffix.lower() == ".json" else read_ttk_file
    for case in read(path, options.file_id(path)):
        if isinstance(case, Description) and options.soc and case.soc and options.soc not in case.soc:
            yield Result(case.id, case.operator, "skipped", f"the case is for {', '.join(case.soc)}")
        else:
            yield case


def case_file_plans(source: str, options: SourceOptions) -> Iterator[Plan]:
    """A plan for each case of a file. No call is mapped and no data is drawn until a plan is built."""
    entries = operator_map(options.op_maps)
    verify = functools.partial(_verify, options.golden_scripts) if options.golden_scripts else None
    for case in read_cases(source, options):
        yield Plan.without_case(case) if isinstance(case, Result) else plan_of(case, entries, options, verify)


def plan_of(
    case: Description, entries: dict[str, Entry], options: SourceOptions, verify: functools.partial[None] | None = None
) -> Plan:
    entry, scripts = entries.get(case.operator), options.golden_scripts
    return Plan(
        case.id,
        case.operator,
        functools.partial(_build, case, entry, options.seed, scripts),
        recipe=f"{case} {entry}",
        input_bytes=case.input_bytes + case.output_bytes,
        verify=verify,
        portable=not scripts,
        code=scripts[0] if scripts else "",
        runs_user_code=bool(scripts),
    )


def _verify(scripts: tuple[str, ...]) -> None:
    from goldenstore.recorders.sources.cann.golden_script import verify_scripts

    verify_scripts(scripts)


def _build(case: Description, entry: Entry | None, seed: int, scripts: tuple[str, ...]) -> list[Draft | Result]:
    from goldenstore.recorders.sources.cann.drafting import draft_call
    from goldenstore.recorders.sources.cann.golden_script import draft_with_script, script_for
    from goldenstore.recorders.sources.cann.mapping import functions_for, mapped_call, with_drawn_arguments

    try:
        case = with_drawn_arguments(case, seed)
        if script := script_for(case, scripts):
            return [draft_with_script(case, entry, script, seed)]
        functions = functions_for(case, seed)
        call = mapped_call(case, entry, functions)
        return [draft_call(case, call, functions, seed, bool(entry and entry.is_equivalent))]
    except Unsupported as reason:
        return [Result(case.id, case.operator, "skipped", str(reason))]


def case_file_checks(source: str, options: SourceOptions) -> list[RuleCheck]:
    """A check for each case of a file. It maps the case and tries its shapes, but draws no tensor's data."""
    entries = operator_map(options.op_maps)
    return [RuleCheck(case.id, functools.partial(_checked, case, entries)) for case in read_cases(source, options)]


def _checked(case: Description | Result, entries: dict[str, Entry]) -> tuple[Result, None]:
    from goldenstore.recorders.sources.cann.checking import check_case

    if isinstance(case, Result):
        return Result(case.id, case.op, "unsupported" if case.status == "skipped" else "invalid", case.reason), None
    return check_case(case, entries.get(case.operator)), None
