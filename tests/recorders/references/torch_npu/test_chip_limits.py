"""The built-in cases of the vector operators, against the limits of each chip and CANN release that they claim."""

import dataclasses

import pytest
import torch

from goldenstore.model.case import Requirements
from goldenstore.recorders.sources.suites.tensor_spec import TensorSpec
from tests.recorders.references.torch_npu import chip_limits
from tests.recorders.references.torch_npu.calls import call_maker, suite_cases


def without_data(argument):
    if isinstance(argument, TensorSpec):
        return torch.empty(argument.layout.shape, dtype=getattr(torch, argument.dtype), device="meta")
    return argument


def refusing_hosts(spec):
    kwargs = {name: without_data(value) for name, value in spec.kwargs.items()}
    return list(chip_limits.refusing_hosts(spec, [without_data(value) for value in spec.args], kwargs))


def first_case(suite, name):
    return next(spec for spec in chip_limits.limited_cases(suite) if spec.name == name)


@pytest.mark.parametrize("suite", chip_limits.SUITES)
def test_every_host_that_a_case_claims_takes_it(suite):
    cases = chip_limits.limited_cases(suite)
    assert cases
    assert {spec.id: hosts for spec in cases if (hosts := refusing_hosts(spec))} == {}


@pytest.mark.parametrize(
    ("suite", "name"),
    [
        ("addmm", "cube-math-type"),
        ("npu_add_rms_norm_quant", "two-results"),
        ("npu_moe_init_routing_v2", "to-mxfp4"),
        ("rotary_mul", "half-3d"),
    ],
)
def test_a_case_that_claims_every_host_is_noticed(suite, name):
    assert refusing_hosts(dataclasses.replace(first_case(suite, name), requires=Requirements()))


@pytest.mark.parametrize(
    ("suite", "name"), [("npu_dequant_swiglu_quant", "groups-leave-rows-over"), ("npu_apply_rotary_pos_emb", "packed")]
)
def test_derived_cases_keep_to_the_limits_because_of_the_contract(suite, name):
    spec = first_case(suite, name)
    assert list(chip_limits.refused_derived_cases(spec)) == []
    assert any(chip_limits.refused_derived_cases(dataclasses.replace(spec, contract=None)))


def test_the_cases_of_atbs_rotary_embedding_share_one_table():
    """torch_npu uses the first table that a process gives it in all later calls."""
    first, *others = (call_maker(spec)()[0][4] for spec in suite_cases("torch_npu._npu_rotary_embedding"))
    assert others
    assert all(table.dtype == first.dtype and torch.equal(table, first) for table in others)
