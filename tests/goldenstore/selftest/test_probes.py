"""Every probe holds on the CPU, and is contradicted by a kernel with the fault that it looks for."""

import pytest
import torch

from goldenstore.execution.operators import Operators
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.cpu import CpuDevice
from goldenstore.selftest.bench import Bench
from goldenstore.selftest.probes import all_probes

PROBES = all_probes()


def probe(name, kernel=None, soc=None):
    op = name.split("/")[1]
    kernels = {"torch.Tensor.to" if op == "cast" else f"torch.{op}": kernel} if kernel else {}
    with CpuDevice(DeviceSpec("cpu")) as device:
        return PROBES[name](Bench(device, Operators(kernels), soc))


def named(family):
    return [name for name in PROBES if name.startswith(family)]


def operator_of(name):
    op = name.split("/")[1]
    return torch.Tensor.to if op == "cast" else getattr(torch, op)


def flushed(x):
    return x.where(x.abs() >= torch.finfo(x.dtype).smallest_normal, 0) if isinstance(x, torch.Tensor) else x


def flushing(name):
    return lambda *args: flushed(operator_of(name)(*map(flushed, args)))


def saturating(function):
    return lambda *args: function(*args).nan_to_num()


def with_bits(x, bits):
    mantissa, exponent = x.double().frexp()
    return torch.ldexp((mantissa * 2**bits).round() / 2**bits, exponent)


def test_the_cpu_contradicts_nothing():
    assert {name: outcome for name in PROBES if not (outcome := probe(name)).holds} == {}


def test_every_probe_has_a_planted_fault_below():
    families = {"overflow", "subnormals", "rounding", "accumulator", "operands", "accuracy"}
    assert {name.partition("/")[0] for name in PROBES} == families


@pytest.mark.parametrize("name", named("overflow"))
def test_overflow_is_held_to_the_chips_row(name):
    assert probe(name, saturating(torch.add)) == (False, "gives infinity", "saturates")
    assert probe(name, saturating(torch.add), "Ascend310P").holds
    assert probe(name, soc="Ascend310P") == (False, "saturates", "gives infinity")


@pytest.mark.parametrize("name", named("subnormals"))
def test_only_a_950_may_flush_and_only_in_its_functions(name):
    assert probe(name, flushing(name), "Ascend910B") == (False, "kept", "flushed to zero")
    assert probe(name, flushing(name), "Ascend950").holds == (name.split("/")[1] not in ("add", "mul", "cast", "mm"))
    assert probe(name, soc="Ascend950").holds


def test_flushing_is_seen_in_operands_alone_in_results_alone_and_under_saturation():
    for kernel in (lambda a, b: flushed(a) * b, lambda a, b: flushed(a * b)):
        assert probe("subnormals/mul/float16", kernel) == (False, "kept", "flushed to zero and kept")
    name = "subnormals/log/float16"
    assert probe(name, saturating(flushing(name)), "Ascend310P").measured == "flushed to zero"


def test_a_950_may_not_give_just_anything_for_a_subnormal():
    outcome = probe("subnormals/log/float32", lambda x: torch.full_like(x, -30), "Ascend950")
    assert (outcome.holds, outcome.measured) == (False, "gave -30 in place of -88.0297")


@pytest.mark.parametrize("name", named("rounding"))
@pytest.mark.parametrize(
    ("way", "to_whole"),
    [
        ("toward zero", torch.trunc),
        ("down", torch.floor),
        ("up", torch.ceil),
        ("to nearest, ties away from zero", lambda x: (x + x.sign() / 2).trunc()),
        ("in none of the usual ways", lambda x: ((x * 4).round() / 4).round()),
    ],
)
def test_each_way_of_rounding_is_named(name, way, to_whole):
    def cast(x, dtype):
        spacing = torch.finfo(dtype).eps
        return (to_whole(x.double() / spacing) * spacing).to(dtype)

    assert probe(name, cast) == (False, "to nearest, ties to even", way)


def pairwise_sum(terms, bits, from_width=1):
    """Adds neighbours, and keeps only so many bits in each partial sum of `from_width` terms or more."""
    partial = terms.double()
    while partial.shape[1] > 1:
        partial = partial[:, ::2] + partial[:, 1::2]
        if terms.shape[1] // partial.shape[1] >= from_width:
            partial = with_bits(partial, bits)
    return partial.to(terms.dtype)


@pytest.mark.parametrize("name", named("accumulator"))
@pytest.mark.parametrize(("bits", "from_width"), [(11, 1), (23, 1), (24, 1), (8, 1024)])
def test_the_accumulators_width_is_measured(name, bits, from_width):
    outcome = probe(name, lambda terms, _: pairwise_sum(terms, bits, from_width))
    assert (outcome.holds, outcome.measured) == (bits == 24, f"{bits} bits")


def test_float32_operands_that_are_rounded_unasked():
    outcome = probe("operands/mm/float32", lambda a, b: with_bits(a, 11).float() @ b)
    assert outcome == (False, "the 24 bits of float32", "11 bits")


@pytest.mark.parametrize("name", named("accuracy"))
def test_a_function_that_is_five_bits_short(name):
    def rough(x):
        bits = {torch.bfloat16: 8, torch.float16: 11, torch.float32: 24}[x.dtype]
        return with_bits(operator_of(name)(x.double()), bits - 5).to(x.dtype)

    outcome = probe(name, rough)
    assert not outcome.holds
    assert 15 < float(outcome.measured.split()[2]) <= 16
