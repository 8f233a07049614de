"""Reads ATK's JSON case files. ATK's own source is not public, so the format is as its files and executors show it."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goldenstore.errors import SourceError, Unsupported
from goldenstore.model.arguments import Constant
from goldenstore.model.dtypes import is_floating
from goldenstore.model.result import Result
from goldenstore.recorders.sources.cann.description import (
    Call,
    Choice,
    Description,
    DrawnNumber,
    Listed,
    Malformed,
    Normal,
    TensorSpec,
    Uniform,
    Values,
    dtype_named,
    families_of_file,
    opening_of,
    read_text,
    shape_of,
)

_ABSENT = (None, "null", ["null"])
_INTERVAL = re.compile(r"[\[(]([^,]+),([^,]+)[\])]")
_C_TYPES = {"int": "int64", "float": "float64", "attr_bool": "bool"}
_DUAL_RATIOS = {(10, 2, 2): "dual-l0", (5, 1.5, 1.5): "dual-l1", (2, 1.2, 1.2): "dual-l2"}


def is_atk_file(path: Path) -> bool:
    opening = opening_of(path)
    return opening.startswith("[") and any(key in opening for key in ('"api_type"', '"aclnn_name"', '"range_values"'))


def read_atk_file(path: Path, file_id: str) -> Iterator[Description | Result]:
    """Each case of a file, or a result that says why it is skipped or cannot be read."""
    try:
        cases = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise SourceError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(cases, list) or not all(isinstance(case, dict) for case in cases):
        raise SourceError(f"{path} is not an ATK case file, which holds a list of cases")
    seen, soc = Counter[str](), families_of_file(path)
    for number, case in enumerate(cases):
        name = "".join(filter(str.isprintable, str(case.get("id", number))))[:100]
        seen[name] += 1
        case_id = f"{file_id}/{name}" + f"~{seen[name]}" * (seen[name] > 1)
        aclnn = case.get("aclnn_name")
        operator = f"aclnn{str(aclnn).removeprefix('aclnn')}" if aclnn else str(case.get("name"))
        try:
            yield _description(case, case_id, operator, soc)
        except Unsupported as reason:
            yield Result(case_id, operator, "skipped", str(reason))
        except Malformed as reason:
            yield Result(case_id, operator, "error", str(reason))


def _description(case: dict[str, Any], case_id: str, operator: str, soc: tuple[str, ...]) -> Description:
    if not isinstance(case.get("inputs"), list):
        raise Malformed("the case has no list of 'inputs'")
    named: list[tuple[str, Any]] = []
    may_differentiate = case.get("backward") is not False
    for number, written in enumerate(case["inputs"]):
        parts = written if isinstance(written, list) else [written]
        if not all(isinstance(part, dict) for part in parts):
            raise Malformed(f"input {number} is neither an object nor a list of objects")
        if parts and parts[0].get("dtype") == "non_param":  # A note to the executor, which is no argument.
            continue
        values = [_input(part, f"{number}.{place}", may_differentiate) for place, part in enumerate(parts)]
        name = str(parts[0].get("name") or "") if parts else ""
        named.append((name, values if isinstance(written, list) else values[0]))
    own_call = None
    if case.get("api_type", "function") == "function" and str(case.get("name")).startswith(("torch.", "torch_npu.")):
        keywords = {name: value for name, value in named if name}
        own_call = Call(case["name"], tuple(value for name, value in named if not name), keywords)
    return Description(
        case_id,
        operator,
        "atk",
        tuple(value for _, value in named),
        own_call=own_call,
        tolerances=(_pass_rule(case.get("standard")),),
        soc=soc,
        error=str(case["expected_error_msg"]) if case.get("expected_error_msg") else None,
    )


def _input(written: dict[str, Any], position: str, may_differentiate: bool) -> Any:
    kind, dtype, values = str(written.get("type")), written.get("dtype"), written.get("range_values")
    if kind.startswith("tensor"):
        if written.get("shape") is None:
            return None
        shape, dtype = shape_of(written["shape"]), dtype_named(dtype)
        if values in _ABSENT and 0 not in shape:
            return None
        stated = written.get("format") or written.get("formate") or "ND"  # Some files spell the key so.
        return TensorSpec(
            position,
            dtype,
            shape,
            Listed((0,)) if 0 in shape else _values(values),
            str(stated[0] if isinstance(stated, list) else stated).upper(),
            grad=may_differentiate and written.get("backward") is True and is_floating(dtype),
        )
    if not kind.startswith(("scalar", "attr")):
        raise Malformed(f"'{kind}' is not a type of input; use tensor, scalar or attr")
    if values in _ABSENT or values == "default":
        return None
    options = values if isinstance(values, list) else [values]
    if dtype == "torch_dtype":
        return Choice(position, tuple(Constant("dtype", dtype_named(option)) for option in options))
    if dtype in ("string", "str"):
        return Choice(position, tuple(options))
    # Python holds every floating attribute as a double, so that is how the operator receives it.
    dtype = dtype_named(_C_TYPES.get(str(dtype), str(dtype).removesuffix("_t")))
    return DrawnNumber(TensorSpec(position, "float64" if "float" in dtype else dtype, (), _values(values, True)))


def _values(written: Any, is_number: bool = False) -> Values:
    if isinstance(written, dict):
        if written.get("name") != "nd":
            raise Unsupported(f"the distribution '{written.get('name')}' is unknown")
        return Normal(_ends(written.get("mean")), _ends(written.get("std")))
    if written == "default":
        raise Unsupported("a tensor's values are left to ATK's default, which is not published")
    if isinstance(written, str) and (interval := _INTERVAL.fullmatch(written.strip())):
        written = list(interval.groups())
    if isinstance(written, list) and len(written) > 2:
        numbers = tuple(map(_number, written))
        return Listed(numbers) if is_number else Uniform(min(numbers), max(numbers), numbers)
    low, high = _ends(written)
    if low == high or (math.isnan(low) and math.isnan(high)):
        return Listed((low,))
    present = () if is_number else tuple(end for end in (low, high) if not math.isfinite(end))
    return Uniform(low, high, present, includes_high=False)


def _ends(written: Any) -> tuple[float, float]:
    ends = written if isinstance(written, list) else [written]
    if len(ends) not in (1, 2):
        raise Malformed(f"{written!r:.60} is not a range")
    return _number(ends[0]), _number(ends[-1])


def _number(written: Any) -> float:
    if isinstance(written, int) and abs(written) <= 1 << 64:
        return written
    try:
        return float(written)
    except (TypeError, ValueError, OverflowError):
        raise Malformed(f"{written!r:.60} is not a number") from None


def _pass_rule(standard: Any) -> dict[str, Any]:
    """The rule in the form that the `declared` standard reads. Most of ATK's are only names, with unknown limits."""
    accuracy = standard.get("acc", "default") if isinstance(standard, dict) else "default"
    name, details = next(iter(accuracy.items())) if isinstance(accuracy, dict) and accuracy else (accuracy, None)
    if name in ("md5", "equal"):
        return {"rule": "exact"}
    if "double_benchmark" in str(name) and isinstance(details, dict):
        largest = details.get("max_re_ratio", details.get("max_re_ration"))
        ratios = (largest, details.get("avg_re_ratio"), details.get("root_mean_squared_ratio"))
        for known, level in _DUAL_RATIOS.items():
            if ratios == known:
                return {"rule": level}
    return {"rule": str(name)}
