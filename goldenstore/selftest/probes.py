"""The probes: small experiments, each of which tries one assumption that the verdict makes about a device.

`docs/reference/selftest.md` explains each. Their inputs have 64 elements or more, since a kernel may treat a lone
number apart.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from goldenstore.execution.tensors import dtype_name
from goldenstore.model.case import Recording
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.selftest.bench import Bench, draft_call

_HALVES = (torch.float16, torch.bfloat16)
_FLOATS = (*_HALVES, torch.float32)
_LENGTH = 64
_FLOAT32_BITS, _FLOAT16_BITS = 24, 11


class Outcome(NamedTuple):
    holds: bool
    assumed: str
    measured: str


def _filled(value: float, dtype: torch.dtype) -> torch.Tensor:
    return torch.full((_LENGTH,), value, dtype=dtype)


def _all_near(result: torch.Tensor, value: float, share: float = 0.0) -> bool:
    return bool(result.isclose(torch.full_like(result, value), rtol=share, atol=0).all())


def overflow(dtype: torch.dtype, bench: Bench) -> Outcome:
    """Adds the largest finite number to itself."""
    largest = torch.finfo(dtype).max
    result = bench.call("torch.add", _filled(largest, dtype), _filled(largest, dtype))
    ways = {"gives infinity": math.inf, "saturates": largest}
    measured = next((way for way, value in ways.items() if _all_near(result, value)), f"gives {result[0]:g}")
    assumed = "saturates" if bench.arithmetic.saturates else "gives infinity"
    return Outcome(measured == assumed, assumed, measured)


class _SubnormalCall(NamedTuple):
    """A call with a subnormal operand or result, and what it gives if that is kept and if it is flushed to zero."""

    operands: tuple[float, ...]
    kept: float
    flushed: float


def _subnormal_calls(op: str, tiny: float) -> list[_SubnormalCall]:
    """Calls of one operator around the subnormal number `tiny`, which is half the smallest normal one."""
    calls: dict[str, list[tuple[tuple[float, ...], float, float]]] = {
        "add": [((tiny, 2 * tiny), 3 * tiny, 2 * tiny), ((3 * tiny, -2 * tiny), tiny, 0.0)],
        "mul": [((tiny, 4.0), 4 * tiny, 0.0), ((4 * tiny, 0.25), tiny, 0.0)],
        "exp": [((math.log(tiny),), tiny, 0.0)],
        "log": [((tiny,), math.log(tiny), -math.inf)],
        "sqrt": [((tiny,), math.sqrt(tiny), 0.0)],
        "rsqrt": [((tiny,), tiny**-0.5, math.inf)],
        "reciprocal": [((tiny,), 1 / tiny, math.inf), ((1 / tiny,), tiny, 0.0)],
        "div": [((tiny, 0.25), 4 * tiny, 0.0), ((4 * tiny, 4.0), tiny, 0.0)],
    }
    return [_SubnormalCall(*call) for call in calls[op]]


def subnormals(op: str, dtype: torch.dtype, bench: Bench) -> Outcome:
    """Gives an operator a subnormal operand, and asks it for a subnormal result."""
    is_exact = op in ("add", "mul")
    # Accuracy has its own probes. This room is for exp in bfloat16, whose operand is rounded by up to a quarter.
    share = 0.0 if is_exact else 0.3
    fates = set()
    for call in _subnormal_calls(op, torch.finfo(dtype).smallest_normal / 2):
        result = bench.call(f"torch.{op}", *(_filled(operand, dtype) for operand in call.operands))
        if bench.arithmetic.saturates:
            call = call._replace(flushed=max(torch.finfo(dtype).min, min(call.flushed, torch.finfo(dtype).max)))
        fates.add(_fate(result, call.kept, call.flushed, share))
    allowed = ["kept", "flushed to zero"] if bench.arithmetic.flushes and not is_exact else ["kept"]
    return Outcome(fates <= set(allowed), " or ".join(allowed), " and ".join(sorted(fates)))


def subnormals_in_cast(dtype: torch.dtype, bench: Bench) -> Outcome:
    """Casts a subnormal number of a 16-bit dtype to float32, and from it."""
    tiny = torch.finfo(dtype).smallest_normal / 2
    casts = itertools.permutations((dtype, torch.float32))
    fates = {_fate(bench.call("torch.Tensor.to", _filled(tiny, source), target), tiny) for source, target in casts}
    return Outcome(fates == {"kept"}, "kept", " and ".join(sorted(fates)))


def subnormals_in_mm(bench: Bench) -> Outcome:
    """Multiplies a matrix of float16 subnormals by the identity."""
    tiny, identity = torch.finfo(torch.float16).smallest_normal / 2, torch.eye(_LENGTH).half()
    fate = _fate(bench.call("torch.mm", torch.full_like(identity, tiny), identity), tiny)
    return Outcome(fate == "kept", "kept", fate)


def _fate(result: torch.Tensor, kept: float, flushed: float = 0.0, share: float = 0.0) -> str:
    if _all_near(result, kept, share):
        return "kept"
    if _all_near(result, flushed):
        return "flushed to zero"
    return f"gave {result.flatten()[(result - kept).abs().argmax()]:g} in place of {kept:g}"


def cast_rounding(dtype: torch.dtype, bench: Bench) -> Outcome:
    """Casts float32 numbers of both signs that lie on, just beside and well off the ties of a 16-bit dtype."""
    spacing = torch.finfo(dtype).eps
    fractions = torch.tensor([0.25, 0.5 - 2**-12, 0.5, 0.5 + 2**-12, 0.75], dtype=torch.float64)
    # In these units the dtype holds exactly the whole numbers.
    magnitudes = (1 / spacing + torch.arange(8.0).double()[:, None] + fractions).flatten()
    units = torch.cat([magnitudes, -magnitudes])
    result = bench.call("torch.Tensor.to", (units * spacing).float(), dtype) / spacing
    assumed = "to nearest, ties to even"
    ways = {
        assumed: units.round(),
        "to nearest, ties away from zero": units.sign() * (units.abs() + 0.5).floor(),
        "toward zero": units.trunc(),
        "down": units.floor(),
        "up": units.ceil(),
    }
    measured = next((way for way, rounded in ways.items() if torch.equal(result, rounded)), "in none of the usual ways")
    return Outcome(measured == assumed, assumed, measured)


def accumulator(op: str, dtype: torch.dtype, bench: Bench) -> Outcome:
    """Sums rows that hold only a large number, its negative and a small one, to see how small a one survives.

    The three are tried in every order, so that however the device groups the sum, in some row the small one is added to
    a large one. They are put side by side and far apart, since a narrower dtype may be used to join tiles.
    """
    length, large, most_bits = 2048, 2.0**14, 28
    spreads = [(0, 1, 2), (5, 37, 300), (0, length // 2, length - 1)]
    places = torch.tensor([order for spread in spreads for order in itertools.permutations(spread)])
    # The sum of `large` and `smalls[n]` needs n + 2 bits. Each is a normal number even in float16.
    smalls = large / 2.0 ** torch.arange(1, most_bits)
    rows = torch.zeros(len(smalls), len(places), length)
    each = torch.arange(len(places))
    rows[:, each, places[:, 0]], rows[:, each, places[:, 1]] = large, -large
    rows[:, each, places[:, 2]] = smalls[:, None]
    terms = rows.flatten(0, 1).to(dtype)
    other = torch.ones(length, 16, dtype=dtype) if op == "mm" else 1
    sums = bench.call(f"torch.{op}", terms, other).reshape(len(smalls), -1)
    bits = 1 + _leading((sums == smalls[:, None]).all(1))
    measured = f"{bits} bits" + (" or more" if bits == most_bits else "")
    return Outcome(bits >= _FLOAT32_BITS, f"at least the {_FLOAT32_BITS} bits of float32", measured)


def mm_operands(bench: Bench) -> Outcome:
    """Multiplies float32 numbers of 2 to 24 significant bits by the identity."""
    numbers = (1 + 2.0 ** -torch.arange(1, _FLOAT32_BITS))[:, None].repeat(1, _LENGTH)
    bits = 1 + _leading((bench.call("torch.mm", numbers, torch.eye(_LENGTH)) == numbers).all(1))
    least = _FLOAT16_BITS if bench.rounds_operands_to else _FLOAT32_BITS
    return Outcome(bits >= least, f"the {least} bits of {bench.rounds_operands_to or 'float32'}", f"{bits} bits")


def _leading(flags: torch.Tensor) -> int:
    """How many flags are true before the first false one."""
    return int(flags.long().cumprod(0).sum())


def accuracy(op: str, x: torch.Tensor, recording: Recording, bench: Bench) -> Outcome:
    """Has the verdict itself judge a function over a range of ordinary numbers, and measures its worst error."""
    result, verdict = bench.replay(recording)
    exact = getattr(torch, op)(x.double())
    ulp = torch.finfo(x.dtype).eps * 2 ** exact.abs().clamp_min(torch.finfo(x.dtype).tiny).log2().floor()
    measured = f"at worst {((result - exact).abs() / ulp).max():.2f} ulp"
    failed = verdict.status == "failed"
    return Outcome(
        not failed, "within the calibrated budget", f"{measured}; {verdict.headline}" if failed else measured
    )


def _accuracy_probe(op: str, dtype: torch.dtype) -> Callable[[Bench], Outcome]:
    # Every operand and result is a normal number, even in float16.
    exponents = torch.rand(4096, generator=torch.Generator().manual_seed(0), dtype=torch.float64) * 16 - 8
    x = (exponents if op == "exp" else exponents.exp()).to(dtype)
    return functools.partial(accuracy, op, x, record_draft(draft_call(f"torch.{op}", x)))


def all_probes() -> dict[str, Callable[[Bench], Outcome]]:
    """Every probe by its name. This runs CPU references, so it is called before a device's software is loaded."""
    probes: dict[str, Callable[[Bench], Outcome]] = {}

    def add(name: str, dtypes: tuple[torch.dtype, ...], probe: Callable[..., Outcome], *args: str) -> None:
        probes.update({f"{name}/{dtype_name(dtype)}": functools.partial(probe, *args, dtype) for dtype in dtypes})

    add("overflow/add", _FLOATS, overflow)
    for op in ("add", "mul", "exp", "log", "sqrt", "rsqrt", "reciprocal", "div"):
        add(f"subnormals/{op}", _FLOATS, subnormals, op)
    add("subnormals/cast", _HALVES, subnormals_in_cast)
    probes["subnormals/mm/float16"] = subnormals_in_mm
    add("rounding/cast", _HALVES, cast_rounding)
    for op in ("mm", "sum"):
        add(f"accumulator/{op}", _FLOATS, accumulator, op)
    probes["operands/mm/float32"] = mm_operands
    for op, dtype in itertools.product(("exp", "log", "sqrt", "rsqrt", "reciprocal"), _FLOATS):
        probes[f"accuracy/{op}/{dtype_name(dtype)}"] = _accuracy_probe(op, dtype)
    return probes
