"""Resolves the SOURCE arguments of a command (files, folders and `SCHEME:NAME`) and lists their plans.

`SOURCES` is also the extension point at which a new kind of source is registered.
"""

import fnmatch
import operator
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import goldenstore
from goldenstore.errors import SourceError
from goldenstore.files import limits
from goldenstore.plugins import Registry, did_you_mean
from goldenstore.recorders.drafting.draft import Plan, RuleCheck, SourceOptions
from goldenstore.recorders.sources.cann.atk import is_atk_file
from goldenstore.recorders.sources.cann.ttk import is_ttk_file
from goldenstore.recorders.sources.msprobe import DUMP_INDEX

Source = Callable[[str, SourceOptions], Iterable[Plan]]
"""Lists the plans of a file's path, or of the text after `scheme:`. Raises `SourceError` if it cannot be read."""

_BUILT_IN_SOURCES = {
    ".csv": "goldenstore.recorders.sources.atb.source:case_file_plans",
    ".json": "goldenstore.recorders.sources.cann.plans:case_file_plans",
    ".py": "goldenstore.recorders.sources.torch_npu_tests.plans:file_plans",
    ".yaml": "goldenstore.recorders.sources.suites:SuitePlans",
    ".yml": "goldenstore.recorders.sources.suites:SuitePlans",
    "msprobe": "goldenstore.recorders.sources.msprobe:dump_plans",
    "opinfo": "goldenstore.recorders.sources.opinfo:opinfo_plans",
    "ttk": "goldenstore.recorders.sources.cann.plans:case_file_plans",
}
SOURCES: Registry[Source] = Registry("source", _BUILT_IN_SOURCES)
"""Every kind of source, by its scheme or by its file suffix with the dot."""

_RULE_CHECKS = {
    ".csv": "goldenstore.recorders.sources.atb.row_checks:case_file_checks",
    ".json": "goldenstore.recorders.sources.cann.plans:case_file_checks",
    "ttk": "goldenstore.recorders.sources.cann.plans:case_file_checks",
}
"""For each kind of source that has written rules, the function that lists its cases as `RuleCheck`s."""

_SURROGATE = re.compile(r"[\ud800-\udfff]")


def list_plans(sources: Sequence[str], options: SourceOptions) -> list[Plan]:
    """Every source's plans in order. A case that two arguments both reach is listed once."""
    plans: dict[str, Plan] = {}
    origins: dict[str, str] = {}
    opened = [part for source in dict.fromkeys(sources) for part in _opened_parts(source, options)]
    require_room(opened)
    for origin, listed in opened:
        for plan in listed:
            earlier = plans.setdefault(plan.id, plan)
            if earlier is not plan and not (plan.recipe and plan.recipe == earlier.recipe):
                raise SourceError(
                    f"{origins[plan.id]} and {origin} both give a case {plan.id}; rename one of the files or cases"
                )
            origins[plan.id] = origin
    return list(plans.values())


def checkable_cases(kind: str, target: str, options: SourceOptions) -> Iterable[Plan | RuleCheck]:
    """What `golden check` goes through for one part of a source: rule checks if it has rules, and otherwise plans."""
    list_cases = pkgutil.resolve_name(_RULE_CHECKS[kind]) if kind in _RULE_CHECKS else SOURCES.load(kind)
    return list_cases(target, options)


def require_room(opened: Iterable[tuple[str, Iterable[object]]]) -> None:
    """Refuses sources that promise more cases than a bundle holds, before the first of them is expanded."""
    total = 0
    for origin, cases in opened:
        total += operator.length_hint(cases)
        if total > limits.MAX_CASES:
            raise SourceError(
                f"{origin} brings the cases to {total:,}, over the limit of {limits.MAX_CASES:,} in a bundle; "
                "make the matrices smaller"
            )


def source_label(source: str) -> str:
    """A source's name without the folders, which may be private."""
    return _SURROGATE.sub("?", Path(source).resolve().name) if Path(source).exists() else source


def builtin_files() -> dict[str, Path]:
    folder = Path(goldenstore.__file__).with_name("datasets")
    files = (path for path in folder.glob("*/*") if path.suffix in (".yaml", ".csv"))
    return {path.stem: path for path in sorted(files, key=lambda path: path.name)}


def expand_source(source: str) -> Iterator[tuple[str, str, Path | None]]:
    """What an argument stands for: each part's key in `SOURCES`, its path or text, and the folder it was found in."""
    known = SOURCES.names()
    scheme, colon, rest = source.partition(":")
    path = Path(source)
    if colon and scheme == "builtin":
        yield from ((file.suffix, str(file), None) for file in _builtin_matches(rest))
        return
    if colon and scheme in known:
        yield scheme, rest, None
        return
    forms = ", ".join(f"a {name} file" if name.startswith(".") else f"{name}:NAME" for name in [*known, "builtin"])
    if not path.exists():
        raise SourceError(f"{source}: no such file or folder. A source is {forms}, or a folder.")
    files = list(_files_under(path, known, [path.resolve()])) if path.is_dir() else [path]
    if not files or _kind(files[0]) not in known:
        raise SourceError(f"{source} holds nothing that golden can record. A source is {forms}, or a folder.")
    for file in files:
        if _SURROGATE.search(str(file.relative_to(path)) if path.is_dir() else file.name):
            raise SourceError(f"{file}: ids are made from this file's name, which is not UTF-8; rename it")
        yield _kind(file), str(file), path if path.is_dir() else None


def _kind(file: Path) -> str:
    """A file's key in `SOURCES`. ATB and TTK both use `.csv`, so their files are told apart by the header."""
    if file.name == DUMP_INDEX:
        return "msprobe"
    return "ttk" if file.suffix.lower() == ".csv" and is_ttk_file(file) else file.suffix.lower()


def _is_meant_as_source(file: Path) -> bool:
    """Whether to take a file found in a folder, where most Python files are kernels and most JSON files reports."""
    if file.suffix.lower() == ".json":
        return is_atk_file(file)
    return file.suffix != ".py" or file.name.startswith("test_")


def _builtin_matches(pattern: str) -> list[Path]:
    files = builtin_files()
    names = fnmatch.filter(files, pattern.lower())
    if not names:
        hint = did_you_mean(pattern, files) or "; `golden ops` lists the suites"
        raise SourceError(f"no built-in suite matches '{pattern}'{hint}")
    return [files[name] for name in names]


def _opened_parts(source: str, options: SourceOptions) -> Iterator[tuple[str, Iterable[Plan]]]:
    for kind, target, folder in expand_source(source):
        plans = SOURCES.load(kind)(target, replace(options, folder=folder))
        is_plugin = kind not in _BUILT_IN_SOURCES
        yield target, (replace(plan, runs_user_code=True) for plan in plans) if is_plugin else plans


def _files_under(folder: Path, suffixes: list[str], covered: list[Path]) -> Iterator[Path]:
    """The source files in a folder, at any depth.

    `covered` grows with each linked folder, so that no link gives a file twice or leads round in a circle.
    """
    if (folder / DUMP_INDEX).is_file():
        yield folder / DUMP_INDEX
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _files_under(path, suffixes, covered)
        elif path.is_dir():
            real = path.resolve()
            if not any(real.is_relative_to(other) or other.is_relative_to(real) for other in covered):
                covered.append(real)
                yield from _files_under(path, suffixes, covered)
        elif path.suffix.lower() in suffixes and _is_meant_as_source(path):
            yield path
