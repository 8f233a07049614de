"""The functions that go, as source text, into a `repro.py`. They may use only what `script.py` imports there."""

import importlib.util
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

HERE = Path(__file__).resolve().parent


def read_command_line(words: list[str], device: str, kernel_files: list[str]) -> tuple[str, list[Path]]:
    """The device, and the folders that hold original kernels. A word that is neither ends the script with status 2."""
    folders = []
    for word in words:
        if re.fullmatch(r"(npu|cuda|cpu)(:\d+)?", word):
            device = word
        elif any(Path(word, file).is_file() for file in kernel_files):
            folders.append(Path(word))
        else:
            nor_a_folder = f", nor a folder that holds {' or '.join(kernel_files)}" if kernel_files else ""
            print(f"'{word}' is not a device such as npu:0{nor_a_folder}", file=sys.stderr)
            sys.exit(2)
    return device, folders


def load(file: str, originals: list[Path]) -> Any:
    """Imports a file from the first of the `originals` folders that has it, or else its copy in kernels/."""
    original = next((folder for folder in originals if (folder / file).is_file()), None)
    root = (original or HERE / "kernels").resolve()
    path, name = root / file, file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == str(path):
            return module
    sys.dont_write_bytecode = True  # Compiled files would hold the path of this folder.
    sys.path.append(str(root))
    source = "the original" if original else "the copy of"
    if "/" in file:  # A package's module is imported by name, and an installed package comes first, as in a replay.
        module = importlib.import_module(name)
        print(f"using {source if module.__file__ == str(path) else 'the installed'} {file}")
        return module
    print(f"using {source} {file}")
    spec: Any = importlib.util.spec_from_file_location(f"{name}_" if name in sys.modules else name, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def bits(tensor: torch.Tensor) -> torch.Tensor:
    """The bytes of each element, along a new last axis."""
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().reshape(-1)
    flat = torch.empty(flat.shape, dtype=flat.dtype).copy_(flat)
    return flat.view(torch.uint8).reshape(*tensor.shape, tensor.element_size())


class DirtyMemory(torch.overrides.TorchFunctionMode):
    """Fills what a kernel allocates on the host, where zeros or an old answer could hide a missing write."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if "empty" in getattr(func, "__name__", "") and isinstance(result, torch.Tensor) and result.is_cpu:
            memory = torch.tensor([], dtype=torch.uint8).set_(result.untyped_storage())
            memory.fill_(1 if result.dtype == torch.bool else 255)
        return result


def dirty_free_memory(sizes: list[int], device: str) -> None:
    """Allocators hand back what was freed last, so an output that is not written shows as NaN."""
    blocks = [torch.full((size,), 255, dtype=torch.uint8).to(device) for size in sizes]
    del blocks


def leaves(result: Any) -> list[Any]:
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, tuple | list):
        return [leaf for part in result for leaf in leaves(part)]
    for kind, dtype in ((bool, torch.bool), (int, torch.int64), (float, torch.float64), (complex, torch.complex128)):
        if isinstance(result, kind):
            return [torch.tensor(result, dtype=dtype)]
    return [result]


def gradients(outputs: list[torch.Tensor], inputs: list[torch.Tensor], upstream: list[torch.Tensor]) -> Any:
    found = torch.autograd.grad(outputs, inputs, upstream, allow_unused=True)
    return [torch.zeros_like(x) if gradient is None else gradient for x, gradient in zip(inputs, found, strict=True)]


def check_form(name: str, actual: Any, dtype: torch.dtype, shape: list[int]) -> str | None:
    if not isinstance(actual, torch.Tensor):
        return f"{name} is no tensor"
    if (actual.dtype, list(actual.shape), actual.layout) != (dtype, shape, torch.strided):
        return f"{name} is {actual.dtype} {list(actual.shape)} ({actual.layout}), expected {dtype} {shape}"
    return None


def complain(name: str, wrong: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    lines = [f"{name}: {int(wrong.sum())} of {wrong.numel()} elements are wrong"]
    for index in wrong.nonzero()[:8].tolist():
        lines.append(f"  at {index}: actual {actual[tuple(index)].item()}, expected {expected[tuple(index)].item()}")
    return "\n".join(lines) if wrong.any() else None


def check_values(
    name: str,
    actual: torch.Tensor,
    expected: torch.Tensor,
    permitted: torch.Tensor | None = None,
    low: torch.Tensor | None = None,
    high: torch.Tensor | None = None,
    unspecified: torch.Tensor | None = None,
    limits: tuple[int, float, float] | None = None,
    signed_zeros: bool = False,
    saturates: bool = False,
) -> str | None:
    """Each element is the expected one, within its permitted error, or between `low` and `high`.

    `limits` has a count of elements, and the most that the root mean square and the mean of their errors may be, as
    shares of the permitted errors.
    """
    actual = actual.detach().cpu().resolve_conj()
    if actual.is_complex():
        actual, expected = torch.view_as_real(actual), torch.view_as_real(expected.to(torch.complex128))
        unspecified = None if unspecified is None else unspecified[..., None]
    largest = torch.finfo(actual.dtype).max if actual.is_floating_point() else torch.inf
    wide = torch.float64 if actual.is_floating_point() else torch.int64
    actual, expected = actual.to(wide), expected.to(wide)
    right = actual == expected
    if signed_zeros:
        right &= actual.signbit() == expected.signbit()
    right |= actual.isnan() & expected.isnan()
    if unspecified is not None:
        right |= unspecified
    if saturates:  # This chip gives its largest number for infinity, and has no NaN.
        right |= expected.isnan() | ((expected.abs() > largest) & (actual == expected.sign() * largest))
    if low is not None and high is not None:
        right |= (low.to(wide) <= actual) & (actual <= high.to(wide))
    if permitted is None:
        return complain(name, ~right, actual, expected)
    right |= actual.isinf() & (actual.sign() * expected + permitted > largest)
    shares = ((actual - expected) / permitted.double()).masked_fill(right, 0)
    complaint = complain(name, ~(shares.abs() <= 1), actual, expected)
    if complaint or not limits:
        return complaint
    count, most_rms, most_bias = limits
    rms = float(shares.square().sum() / count) ** 0.5
    bias = max(abs(float(x.sum())) for x in (shares, shares * expected.nan_to_num().sign())) / count
    if rms <= most_rms and bias <= most_bias:
        return None
    return (
        f"{name}: as shares of the permitted error, the errors have a root mean square of {rms:.3f} "
        f"(limit {most_rms:.3f}) and a mean of {bias:.3f} (limit {most_bias:.3f})"
    )


def check_rounding(name: str, actual: torch.Tensor, expected: torch.Tensor, direction: str) -> str | None:
    """Looks at the elements whose nearest value lies against `direction`."""
    actual, expected = actual.detach().cpu(), expected.double()
    sign, one = expected.sign(), torch.ones(())
    way = {"toward zero": -sign, "away from zero": sign, "down": -one, "up": one}[direction]
    telling = (expected.to(actual.dtype).double() - expected) * way < 0
    pushed = int((telling & ((actual.double() - expected) * way > 0)).sum())
    if pushed <= 0.8 * int(telling.sum()):
        return None
    return f"{name}: {pushed} of {int(telling.sum())} elements were rounded {direction}, past the nearest value"


def check_indices(
    name: str,
    actual: torch.Tensor,
    expected: torch.Tensor,
    rows: torch.Tensor,
    keys: torch.Tensor,
    slack: torch.Tensor | None = None,
    unspecified: torch.Tensor | None = None,
    ordered: bool = True,
) -> str | None:
    """An index may give way to another whose key ties with its own. `rows` says which row of keys it points into."""
    actual, expected, rows, keys = actual.cpu().long(), expected.long(), rows.long(), keys.double()
    judged = torch.ones_like(rows, dtype=torch.bool) if unspecified is None else ~unspecified
    wrong = judged & torch.where(rows < 0, actual != expected, (actual < 0) | (actual >= keys.shape[1]))
    for row in [] if wrong.any() else rows[judged & (rows >= 0)].unique().tolist():
        chosen = judged & (rows == row)
        given, due = actual[chosen], expected[chosen]
        if not ordered:
            given, due = given[keys[row, given].argsort()], due[keys[row, due].argsort()]
        first, second = keys[row, given], keys[row, due]
        reach = 0 if slack is None else slack[row, given].double() + slack[row, due].double()
        tied = (first == second) | (first.isnan() & second.isnan()) | ((first - second).abs() <= reach)
        wrong[chosen] = ~tied | (len(given.unique()) < len(due.unique()))
    return complain(name, wrong, actual, expected)


def check_shape_kept(name: str, after: torch.Tensor, shape: list[int]) -> str | None:
    return None if list(after.shape) == shape else f"{name} was reshaped from {shape} to {list(after.shape)}"


def check_untouched(name: str, after: torch.Tensor, before: torch.Tensor, written: list[Any]) -> str | None:
    """`written` has the shape, strides and offset of each part that the operator may write to."""
    if after.shape != before.shape:
        return f"{name} was resized"
    changed = (bits(after) != bits(before)).any(-1)
    for layout in written:
        changed.as_strided(*layout).fill_(False)
    return complain(f"{name} was overwritten", changed, after.detach().cpu(), before)


def check_same_bits(name: str, first: torch.Tensor, second: torch.Tensor) -> str | None:
    same = (first.dtype, first.shape) == (second.dtype, second.shape) and torch.equal(bits(first), bits(second))
    return None if same else f"{name}: two forms of the call should agree bit for bit, and do not"


def check_same_tensor(name: str, result: Any, given: torch.Tensor) -> str | None:
    places = [(x.data_ptr(), x.shape, x.stride()) for x in (result, given) if isinstance(x, torch.Tensor)]
    return None if places == places[-1:] * 2 else f"{name} is a copy, not the out= or in-place tensor itself"


def check_raises(call: Callable[[], None], kind: str, pattern: str) -> str | None:
    try:
        call()
    except Exception as error:
        right_kind = kind in (parent.__name__ for parent in type(error).__mro__)
        if right_kind and re.search(pattern, str(error)):
            return None
        return f"expected {kind} matching {pattern!r}, but got {error!r}"
    return f"expected {kind}, but nothing was raised"
