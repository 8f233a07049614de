"""Decides when a case that was recorded earlier can be reused in place of recording it again.

A case is stored with its recipe, a hash of all that it depends on. The user's code can read any file and import any
module, so a case that such code had a part in has no recipe, and is always computed again.
"""

import functools
import os
import platform
from importlib import metadata
from pathlib import Path

import xxhash

import goldenstore
from goldenstore.recorders.drafting.draft import Plan
from goldenstore.recorders.pipeline.options import RecordOptions

UNCHANGED = "unchanged"
"""The reason of a case that was taken from the old bundle or from an interrupted run."""


def recipe_of(plan: Plan, options: RecordOptions) -> str:
    """The hash of all that the plan's cases depend on, or "" if they may depend on something that golden cannot see."""
    if not plan.recipe or plan.runs_user_code or options.imports or has_reference_plugins():
        return ""
    patterns = options.patterns if plan.expands or options.edges else ()
    asked = (options.source, options.max_case_bytes, options.edges, patterns)
    return xxhash.xxh3_64_hexdigest(f"{plan.id} {plan.recipe} {asked} {_recorder_identity()}".encode())


@functools.cache
def has_reference_plugins() -> bool:
    """Whether any installed package supplies references, in which case nothing is reused.

    Every worker loads them, and a plug-in's version does not say whether its code or data has changed.
    """
    return bool(metadata.entry_points(group="goldenstore.references"))


def recording_environment() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in ("torch", "numpy")}
    system = f"{platform.system()} {platform.machine()}"
    return {"golden": goldenstore.__version__, **versions, "python": platform.python_version(), "platform": system}


@functools.cache
def own_code_digest() -> str:
    """A hash of all of golden's code, so that a case is recorded again after a reference or a rule is edited."""
    # In a checkout, some of the package's folders are links.
    folders = os.walk(Path(goldenstore.__file__).parent, followlinks=True)
    modules = (Path(folder, name) for folder, _, names in folders for name in names if name.endswith(".py"))
    return xxhash.xxh3_128_hexdigest(b"".join(path.read_bytes() for path in sorted(modules) if path.is_file()))


@functools.cache
def _recorder_identity() -> str:
    return f"{own_code_digest()} {recording_environment()}"
