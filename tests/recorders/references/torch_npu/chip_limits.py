"""What one chip or one release of CANN refuses and another takes, for the vector operators and the core suites.

A reference rejects only what every chip rejects, so it is the suites that must keep to these limits. They were read
from the host checks and tiling code of CANN 8.5.0, 9.0.0 and 9.1.0, from CANN's sources of October 2025 for 8.3, and
from the op-plugin branch of each release. A function has its operator's name, takes a `Host` and the call's arguments,
and asserts. It looks only at shapes, dtypes and plain arguments.

    python -m tests.recorders.references.torch_npu.chip_limits [SUITE ...]

holds the derived cases of every case's first and last variant to them. The tests do that for a few cases only.
"""

import math
import sys
from typing import NamedTuple

import torch

from goldenstore.execution.executor import Run
from goldenstore.execution.placement import HOST, place
from goldenstore.recorders.edges import derive
from goldenstore.recorders.sources.listing import builtin_files
from goldenstore.recorders.sources.suites.drafting import draft_case
from goldenstore.recorders.sources.suites.grammar import read_suite

A2, A3, A5, OLD = "Ascend910B", "Ascend910_93", "Ascend950", ("Ascend310P", "Ascend910A", "Ascend310B")
RELEASES = (8.3, 8.5, 9.0, 9.1)
VECTOR_CORES, BUFFER_BYTES = 40, 192 * 1024 - 256


class Host(NamedTuple):
    chip: str
    cann: float
    grad: bool = False
    """Whether the case also runs the backward kernel."""
    settings: tuple = ()


def row_bytes(x):
    return x.shape[-1] * x.element_size()


def npu_rms_norm(host, x, gamma, *_):
    assert host.chip not in OLD or (row_bytes(x) >= 32 and gamma.dtype == x.dtype != torch.bfloat16)


def npu_deep_norm(host, x, *_):
    assert host.chip != A5
    assert host.chip not in OLD or (row_bytes(x) >= 32 and x.dtype != torch.bfloat16)


def npu_group_norm_swish(host, x, groups, *_):
    assert host.chip != A5 or host.cann >= 9.1
    assert not host.grad or x.shape[1] // groups <= 4000


def npu_rms_norm_quant(host, x, gamma, beta, scale, offset, *_):
    assert host.chip == A5 or (scale.dtype == x.dtype != torch.float32 and offset.dtype == torch.int8)
    assert host.chip not in OLD or (x.dtype == torch.float16 and x.shape[-1] >= 32)


def npu_add_rms_norm_quant(host, x1, x2, gamma, scales1, zero_points1, beta=None, scales2=None, *_, **more):
    is_plain = scales2 is None and more.get("div_mode", True)
    if host.chip == A5:
        assert is_plain
        assert beta is None
        return
    assert is_plain or host.cann >= 9.0
    dtypes = {torch.float16: (torch.float32, torch.int32), torch.bfloat16: (torch.bfloat16, torch.bfloat16)}[x1.dtype]
    assert scales1.dtype == dtypes[0]
    assert zero_points1 is None or zero_points1.dtype == dtypes[1]
    assert host.chip not in OLD or gamma.numel() >= 32


def npu_add_rms_norm_dynamic_quant(host, *_, output_mask, **more):
    if host.chip == A5:
        assert host.cann >= 9.1
        assert list(output_mask) == [True, "smooth_scale2" in more]


def npu_swiglu(host, x, dim=-1):
    assert host.chip not in OLD or x.shape[dim:].numel() * x.element_size() // 2 % 64 == 0
    assert x.numel() or not host.grad


def npu_geglu(host, x, dim=-1, approximate=1, *_):
    assert host.chip not in OLD or (x.dtype != torch.bfloat16 and (approximate or not host.grad))


def npu_clipped_swiglu(host, x, limit=7.0, **_):
    assert host.chip != A5 or (host.cann >= 9.1 and limit > 0)


def npu_dequant_swiglu_quant(host, x, swiglu_mode=0, quant_mode=0, **more):
    if host.chip == A5:
        # Without one of these arguments torch_npu calls the first version of the operator, which has no swiglu_mode.
        assert not swiglu_mode or more.keys() & {"dst_type", "round_mode", "activate_dim"}
        assert quant_mode or "quant_scale" in more
        assert x.dtype == torch.int32 or "weight_scale" not in more
    elif "group_index" in more:
        assert more["group_index"].dtype == torch.int64
        bytes_per_pair = 37 + 8 * ("bias" in more) + 5 * bool(swiglu_mode) + 4 * (quant_mode == 0)
        assert x.shape[-1] % 64 == 0
        assert x.shape[-1] <= min(7232, 2 * (BUFFER_BYTES - 1124) // bytes_per_pair)
    else:
        assert not swiglu_mode


def npu_cross_entropy_loss(host, x, target, *_, **__):
    assert host.chip == A5 or target.dtype == torch.int64


def npu_rotary_mul(host, x, cos, sin, rotary_mode="half", rotate=None):
    assert x.dim() == 4 or host.cann >= (9.1 if host.chip == A5 else 8.5)
    assert rotate is None or (host.chip in (A2, A3) and host.cann >= 9.0)
    if host.chip == A5:
        return
    if host.chip in OLD:
        assert (x.dim(), x.shape[-1], rotary_mode) == (4, 128, "half")
    assert x.shape[-1] < 896
    sizes, table = ([1, *tensor.shape[:-1]][-3:] for tensor in (x, cos))
    spread = [axis for axis in range(3) if sizes[axis] != table[axis]]
    copies = math.prod(sizes[axis] for axis in spread)
    if rotary_mode == "interleave":
        assert any(math.prod(table) == table[axis] == sizes[axis] for axis in range(3))
        assert copies < 1000
        return
    assert len(spread) < 3
    assert spread != [0] or 1 in table[1:]
    assert copies <= 1024 or not host.grad
    if spread == [0, 1] and sizes[2] > 1:
        if row_bytes(x) // 2 % 32 == 0:
            assert copies <= 8 * sizes[2]
        else:
            assert x.shape[-1] >= 80 or 2 * copies <= -(-sizes[2] // VECTOR_CORES)
    if host.grad and spread == [1] and table[2] > 1:
        assert sizes[0] < sizes[2]


def npu_apply_rotary_pos_emb(host, query, key, cos, sin, layout="BSND", rotary_mode="half"):
    if host.chip == A5:
        return
    size, heads = query.shape[-1], query.shape[-2] + key.shape[-2]
    assert rotary_mode == "half"
    assert (layout, size) == ("BSND", 128) or (host.cann >= 8.5 and layout in ("BSND", "TND") and size in (64, 128))
    assert cos.shape == (*query.shape[:-2], 1, size)
    working = 2 if query.dtype == torch.float16 else 4
    assert heads <= 255
    assert size * (5 * heads * working + 4 * query.element_size() + 8) <= BUFFER_BYTES


def npu_mrope(host, *_, mrope_section=(16, 24, 24), cache_mode=None, **__):
    assert host.cann >= 9.0 or (list(mrope_section) == [16, 24, 24] and cache_mode is None)


def npu_kv_rmsnorm_rope_cache(host, kv, gamma, cos, sin, index, k_cache, ckv_cache, cache_mode="Norm", **more):
    for cache in (k_cache, ckv_cache) if cache_mode != "Norm" else ():
        assert cache.shape[1] * cache.element_size() % 32 == 0
        assert "NZ" not in cache_mode or row_bytes(cache) % 32 == 0
    if "v" in more:
        assert host.chip != A5
        assert host.cann >= 9.0
    elif host.chip != A5:
        assert (len(gamma), cos.shape[-1]) == (512, 64)
        assert {k_cache.dtype, ckv_cache.dtype} <= {kv.dtype} | ({torch.int8} if cache_mode != "Norm" else set())
        assert all(more.get(name) is None or more[name].numel() > 1 for name in ("k_rope_scale", "c_kv_scale"))


def npu_moe_gating_top_k_softmax(host, x, *_):
    assert host.chip != A5 or x.shape[-1] <= 2048


def npu_moe_gating_top_k(host, x, k, renorm=0, **_):
    assert not renorm or host.cann >= (9.1 if host.chip == A5 else 9.0)
    assert not host.grad or (host.chip != A5 and host.cann >= 9.1)


def npu_moe_init_routing_v2(host, x, expert_idx, quant_mode=-1, expert_tokens_num_type=0, **more):
    first, end = more["active_expert_range"]
    is_quantised = x.element_size() == 1 and x.dtype != torch.int8
    assert host.chip == A5 or (quant_mode <= 1 and not is_quantised)
    assert (x.numel() and expert_idx.numel()) or host.cann >= 9.1
    if host.chip == A5 or host.cann < 9.0:
        assert more.get("expert_tokens_num_flag")
        assert more.get("active_num", -1) in (-1, expert_idx.numel())
        assert quant_mode != 1 or "scale" not in more or len(more["scale"]) == end - first
        if host.cann < 9.1:
            assert expert_tokens_num_type
            assert quant_mode not in (0, 9)
            assert not (more.get("drop_pad_mode") or is_quantised)


def npu_moe_re_routing(host, tokens, *_, **__):
    assert host.chip == A5 or tokens.shape[1] <= 16384


def npu_moe_finalize_routing(host, rows, skip1, skip2, bias, scales, places, experts, mode):
    assert mode in (1, 3) or len(rows) == len(places)


def addmm(host, bias, left, right, **_):
    if ("cube_math_type", "USE_FP32_ADD") in host.settings:
        assert host.chip not in OLD
        assert host.chip == A5 or bias.shape == (len(left), right.shape[1])


LIMITS = {name: value for name, value in globals().copy().items() if name.startswith(("npu_", "addmm"))}


def refusing_hosts(spec, args, kwargs):
    """The hosts that a case claims and that would refuse this call, each with the line of the limit."""
    oldest = float(spec.requires.versions.get("cann", 0))
    for chip in spec.requires.soc or (A2, A3, A5, *OLD):
        for cann in RELEASES:
            if cann >= oldest and (chip != A5 or cann >= 9.0):
                host = Host(chip, cann, bool(spec.grad), tuple(spec.settings.items()))
                try:
                    LIMITS[spec.op.rpartition(".")[2]](host, *args, **kwargs)
                except AssertionError as error:
                    yield f"{chip} with CANN {cann} (line {error.__traceback__.tb_next.tb_lineno})"


def derived_calls(spec):
    for draft in derive(draft_case(spec, seed=0), seed=0):
        (program,) = draft.case.programs
        yield draft.case.id, *Run(place(program, draft.blobs, HOST).views, HOST).call(program.steps[0])


def refused_derived_cases(spec):
    for name, args, kwargs in derived_calls(spec):
        for host in list(refusing_hosts(spec, args, kwargs))[:1]:
            yield f"{name}: {host}"


def limited_cases(suite):
    path = builtin_files()[suite]
    specs = read_suite(path) if path.suffix == ".yaml" else []
    return [spec for spec in specs if spec.op.rpartition(".")[2] in LIMITS and not spec.raises]


SUITES = sorted({*LIMITS, "rotary_mul"} - {"npu_rotary_mul"})

if __name__ == "__main__":
    problems = []
    for suite in sys.argv[1:] or SUITES:
        cases = [spec for spec in limited_cases(suite) if spec.input_bytes < 2**26]
        firsts, lasts = ({spec.name: spec for spec in order}.values() for order in (cases[::-1], cases))
        for spec in {spec.id: spec for spec in [*firsts, *lasts]}.values():
            problems += refused_derived_cases(spec)
    sys.exit("\n".join(problems) or None)
