"""The dumps of msprobe, Ascend's accuracy debugger, as a source of cases.

Each forward call gives one case. Its gradients are checked too if the dump has the upstream gradient, the one that
reached the call's results.
"""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from goldenstore.errors import SourceError, Unsupported
from goldenstore.model.result import Result
from goldenstore.model.run_order import place_notes
from goldenstore.recorders.drafting.draft import Draft, Plan, SourceOptions
from goldenstore.recorders.sources.msprobe.entries import DumpedCall, Malformed, read_call

DUMP_INDEX = "dump.json"
MAX_INDEX_BYTES = 2 << 30

_FORWARD = re.compile(r"(?P<call>(?P<prefix>\w+)\.(?P<api>.+)\.\d+)\.forward")
_HOMES = {
    "Functional": "torch.nn.functional",
    "Torch": "torch",
    "VF": "torch",
    "Tensor": "torch.Tensor",
    "Aten": "torch.ops.aten",
    "NPU": "torch_npu",
}
"""The Python namespace that each prefix of msprobe's call names stands for."""


def dump_plans(target: str, options: SourceOptions) -> Iterator[Plan]:
    """Yields a plan for each forward call. `target` is a dump.json, or a folder that is searched for them."""
    path = Path(target)
    indexes = sorted(path.rglob(DUMP_INDEX), key=_by_numbers) if path.is_dir() else [path]
    if not indexes:
        raise SourceError(f"{target} holds no {DUMP_INDEX}; name the dump_path of msprobe's config")
    calls = 0
    for index in indexes:
        for plan in _plans(index, path if path.is_dir() else options.folder, options.seed, calls):
            calls += 1
            yield plan


def _by_numbers(path: Path) -> list[str]:
    """A sort key that puts `step2` before `step10`, as they ran."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _plans(index: Path, root: Path | None, seed: int, first_call: int) -> Iterator[Plan]:
    dump = _read_json(index)
    data = dump.get("data")
    if not isinstance(data, dict):
        raise SourceError(f"{index} has no 'data' mapping, so it is not msprobe's")
    if str(dump.get("framework") or "pytorch").lower() != "pytorch":
        raise SourceError(f"{index} is a dump of {dump['framework']}; golden reads PyTorch's")
    calls = [found for found in map(_FORWARD.fullmatch, data) if found and found["prefix"] != "Module"]
    if data and not calls:
        raise SourceError(f"{index} holds no API call; dump again with the level L1 or mix")

    construct = index.with_name("construct.json")
    modules = _read_json(construct) if construct.is_file() else {}
    parts = (root.resolve().name, *index.parent.relative_to(root).parts) if root else index.resolve().parts[-3:-1]
    step = re.fullmatch(r"step(\d{1,18})", index.resolve().parent.parent.name)
    for number, found in enumerate(calls, first_call):
        case_id = "/".join((*parts, found["call"]))
        op = f"{_HOMES.get(found['prefix'], found['prefix'])}.{found['api']}"
        try:
            if found["prefix"] not in _HOMES:
                raise Unsupported(f"{found['prefix']} calls cannot be recorded from a dump")
            call = read_call(op, data[found.string], data.get(f"{found['call']}.backward"), modules.get(found.string))
        except Unsupported as reason:
            yield Plan.without_case(Result(case_id, op, "skipped", str(reason)))
        except Malformed as reason:
            yield Plan.without_case(Result(case_id, op, "error", f"{index}: {found.string}: {reason}"))
        else:
            # msprobe ends a module's name with its class, which `named_modules` does not.
            notes = place_notes(call.module.rpartition(".")[0] if call.module else None, step and int(step[1]), number)
            build = functools.partial(_build, case_id, call, index.with_name("dump_tensor_data"), seed, notes)
            yield Plan(case_id, op, build, input_bytes=call.input_bytes)


def _build(case_id: str, call: DumpedCall, folder: Path, seed: int, notes: dict[str, str]) -> Iterable[Draft | Result]:
    from goldenstore.recorders.sources.msprobe.drafting import draft_call

    try:
        return draft_call(case_id, call, folder, seed, notes)
    except Malformed as reason:
        return [Result(case_id, call.op, "error", str(reason))]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_INDEX_BYTES:
            raise SourceError(f"{path} is over the limit of {MAX_INDEX_BYTES >> 30} GiB; dump fewer calls")
        # msgspec cannot be used here, because it refuses the bare NaN and Infinity that msprobe writes.
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise SourceError(f"{path} is not whole JSON ({error}); msprobe finishes it in debugger.stop()") from error
    if not isinstance(content, dict):
        raise SourceError(f"{path} holds no mapping, so it is not msprobe's")
    return content
