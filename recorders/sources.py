"""The Source extension point, and how the arguments of `golden record` are told apart."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import goldenstore
from goldenstore.errors import SourceError
from goldenstore.plugins import Registry, did_you_mean
from goldenstore.recorders.draft import Plan, SourceOptions
from goldenstore.recorders.msprobe import DUMP_INDEX

Source = Callable[[str, SourceOptions], Iterable[Plan]]
"""Gets a file's path, or the text after `scheme:`. Raises `SourceError` for a source that cannot be read."""

SOURCES: Registry[Source] = Registry(
    "source",
    {
        ".csv": "goldenstore.recorders.atb.source:case_file_plans",
        ".py": "goldenstore.recorders.npu_tests:file_plans",
        ".yaml": "goldenstore.recorders.suites:suite_plans",
        ".yml": "goldenstore.recorders.suites:suite_plans",
        "msprobe": "goldenstore.recorders.msprobe:dump_plans",
        "opinfo": "goldenstore.recorders.opinfo:opinfo_plans",
    },
)
"""By scheme, or by file suffix with its dot."""

_SURROGATE = re.compile(r"[\ud800-\udfff]")


def list_plans(sources: Sequence[str], options: SourceOptions) -> list[Plan]:
    """Every source's plans in order. A case that two arguments both reach is listed once."""
    plans: dict[str, Plan] = {}
    origins: dict[str, str] = {}
    for source in dict.fromkeys(sources):
        for origin, plan in _plans_of(source, options):
            earlier = plans.setdefault(plan.id, plan)
            if earlier is not plan and not (plan.recipe and plan.recipe == earlier.recipe):
                raise SourceError(
                    f"{origins[plan.id]} and {origin} both give a case {plan.id}; rename one of the files or cases"
                )
            origins[plan.id] = origin
    return list(plans.values())


def source_label(source: str) -> str:
    """A source's name without the folders, which may be private."""
    return _SURROGATE.sub("?", Path(source).resolve().name) if Path(source).exists() else source


def builtin_files() -> dict[str, Path]:
    folder = Path(goldenstore.__file__).with_name("datasets")
    return {path.stem: path for path in sorted(folder.iterdir()) if path.suffix in (".yaml", ".csv")}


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
    files = list(_files_under(path, known)) if path.is_dir() else [path]
    if not files or _kind(files[0]) not in known:
        raise SourceError(f"{source} holds nothing that golden can record. A source is {forms}, or a folder.")
    for file in files:
        if _SURROGATE.search(str(file.relative_to(path)) if path.is_dir() else file.name):
            raise SourceError(f"{file}: ids are made from this file's name, which is not UTF-8; rename it")
        yield _kind(file), str(file), path if path.is_dir() else None


def _kind(file: Path) -> str:
    return "msprobe" if file.name == DUMP_INDEX else file.suffix.lower()


def _builtin_matches(pattern: str) -> list[Path]:
    files = builtin_files()
    names = fnmatch.filter(files, pattern.lower())
    if not names:
        hint = did_you_mean(pattern, files) or "; `golden ops` lists the suites"
        raise SourceError(f"no built-in suite matches '{pattern}'{hint}")
    return [files[name] for name in names]


def _plans_of(source: str, options: SourceOptions) -> Iterator[tuple[str, Plan]]:
    for kind, target, folder in expand_source(source):
        yield from ((target, plan) for plan in SOURCES.load(kind)(target, replace(options, folder=folder)))


def _files_under(folder: Path, suffixes: list[str]) -> Iterator[Path]:
    if (folder / DUMP_INDEX).is_file():
        yield folder / DUMP_INDEX
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _files_under(path, suffixes)
        # Other Python files in a folder are references and kernels.
        elif path.suffix.lower() in suffixes and (path.suffix != ".py" or path.name.startswith("test_")):
            yield path
