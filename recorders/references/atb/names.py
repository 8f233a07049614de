"""The names of ATB's operations, which tell a mistyped name from a real one that golden has no rules for."""

import difflib
import functools

from goldenstore.recorders.references.atb.operations import all_operations

# With `all_operations`, these are the names that ATB's CSV tester can create (`g_funcMap` in its operation_funcs.cpp)
# in any release from CANN 8.0 to 9.1. The last lines are the graphs that the tester defines for its own tests.
WITHOUT_RULES = frozenset({
    "AllGatherVOperation", "AllToAllVOperation", "AllToAllVV2Operation", "FusedAddTopkDivOperation",
    "GatherPreRmsNormOperation", "GatingOperation", "GmmDeqSwigluQuantGmmDeqOperation", "LaserAttentionGradOperation",
    "LaserAttentionOperation", "LayerNormWithStrideOperation", "MlaPreprocessOperation",
    "MmDeqSwigluQuantMmDeqOperation", "MultiLatentAttentionOperation", "NormRopeReshapeOperation",
    "PagedCacheLoadOperation", "RazorFusionAttentionOperation", "RecvOperation", "ReduceScatterVOperation",
    "RelayAttentionOperation", "ReshapeAndCacheOmniOperation", "ReshapeAndCacheWithStrideOperation",
    "RingMLAOperation", "RmsNormWithStrideOperation", "SendOperation",
    "ChatGlm6BLayerEncoderOperation", "CommonGraphOperation", "Llama65BLayerOperation", "Llama65BMlpLayer",
    "Llama65BMlpLayerGraphBuilder", "PostProcessOperation", "ViewGraphOperation",
})  # fmt: skip


def full_name(typed: str) -> str:
    """Returns ATB's name for an operation, or the typed name if ATB has no such operation.

    `linear`, `atb.Linear` and `LinearOperation_suffix` all give `LinearOperation`.
    """
    return _names_by_key().get(_key(typed), typed.removeprefix("atb."))


@functools.lru_cache(1024)
def misnaming(typed: str) -> str:
    """Returns an error message that suggests the nearest real name, or "" if ATB has this operation."""
    names, key = _names_by_key(), _key(typed)
    if key in names:
        return ""
    (nearest,) = difflib.get_close_matches(key[:100], names, n=1, cutoff=0)
    return f"ATB has no operation '{typed[:100]}'; the nearest is {names[nearest]}"


@functools.cache
def _names_by_key() -> dict[str, str]:
    return {_key(name): name for name in (*all_operations(), *WITHOUT_RULES)}


def _key(typed: str) -> str:
    """Reduces a name to a form that is the same for all its spellings."""
    stem = typed.lower().removeprefix("atb.").partition("operation_")[0]
    return stem.replace("_", "").removesuffix("operation")
