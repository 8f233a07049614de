"""Reads a case's `expected`: the results that its author already has, with the tolerances that they were held to."""

from dataclasses import dataclass

from goldenstore.files.yaml_file import Section
from goldenstore.recorders.sources.suites.tensor_spec import TensorSpec, read_tensor

EXPECTED_KEYS = ("file", "key", "values", "fill", "shape", "dtype", "rtol", "atol")


@dataclass(frozen=True)
class Expected:
    """One stated result. Without tolerances it is compared as torch_npu's `assertRtolEqual` does."""

    tensor: TensorSpec
    rtol: float | None
    atol: float | None


def read_expected(entry: Section) -> tuple[Expected, ...]:
    written = entry.get("expected")
    if written is None:
        return ()
    if entry.get("raises"):
        raise entry.error("expected", "a case that raises has no results; remove 'expected' or 'raises'")
    found = []
    for number, one in enumerate(written if isinstance(written, list) else [written]):
        if not isinstance(one, Section):
            raise entry.error("expected", "'expected' is a tensor such as {file: golden.npy}, or a list of them")
        section = one.with_keys(EXPECTED_KEYS)
        rtol, atol = _taken_tolerance(section, "rtol"), _taken_tolerance(section, "atol")
        found.append(Expected(read_tensor(section, f"expected.{number}"), rtol, atol))
    return tuple(found)


def _taken_tolerance(section: Section, key: str) -> float | None:
    """Removes a tolerance from the mapping, which leaves the keys of a tensor, and returns it."""
    value = section.numbers(key)
    if value is not None and (type(value) not in (int, float) or not 0 <= value < 1e308):
        raise section.error(key, f"'{key}' is a finite number from 0 up, not {value!r}")
    section.pop(key, None)
    return None if value is None else float(value)
