"""Calls Liger's kernels with the signatures of `formulas`. Each import waits until the benchmark has chosen a tree."""

import importlib

import torch

_ASCEND = "backends._ascend.ops"


def _function(module, name):
    """The `apply` of one of Liger's autograd functions."""
    return lambda *args: getattr(importlib.import_module(f"liger_kernel.ops.{module}"), name).apply(*args)


def _first_result(function):
    return lambda *args: function(*args)[0]


def _with_whole_tables(function):
    return lambda q, k, cos, sin: function(q, k, torch.cat([cos, cos], -1), torch.cat([sin, sin], -1))


layer_norm = _function("layer_norm", "LigerLayerNormFunction")
cross_entropy = _first_result(_function("cross_entropy", "LigerCrossEntropyFunction"))
kl_div = _function("kl_div", "LigerKLDivLossFunction")
rope = _with_whole_tables(_function("rope", "LigerRopeFunction"))

ascend_softmax = _function(f"{_ASCEND}.softmax", "LigerSoftmaxFunction")
ascend_cross_entropy = _first_result(_function(f"{_ASCEND}.cross_entropy", "LigerCrossEntropyFunction"))
ascend_add_rms_norm = _function(f"{_ASCEND}.fused_add_rms_norm", "LigerFusedAddRMSNormFunction")
ascend_dyt = _function(f"{_ASCEND}.dyt", "LigerDyTFunction")
ascend_embedding = _function(f"{_ASCEND}.embedding", "LigerEmbeddingFunction")
ascend_geglu = _function(f"{_ASCEND}.geglu", "LigerGELUMulFunction")
ascend_group_norm = _function(f"{_ASCEND}.group_norm", "LigerGroupNormFunction")
ascend_jsd = _function(f"{_ASCEND}.jsd", "LigerJSDFunction")
ascend_kl_div = _function(f"{_ASCEND}.kl_div", "LigerKLDivLossFunction")
ascend_layer_norm = _function(f"{_ASCEND}.layer_norm", "LigerLayerNormFunction")
ascend_poly_norm = _function(f"{_ASCEND}.poly_norm", "LigerPolyNormFunction")
ascend_rms_norm = _function(f"{_ASCEND}.rms_norm", "LigerRMSNormFunction")
ascend_rope = _with_whole_tables(_function(f"{_ASCEND}.rope", "LigerRopeFunction"))
ascend_swiglu = _function(f"{_ASCEND}.swiglu", "LigerSiLUMulFunction")
ascend_tvd = _function(f"{_ASCEND}.tvd", "LigerTVDLossFunction")


def linear_cross_entropy(x, *args):
    """The kernel leaves its loss in float32, and the reference rounds it to the dtype of the hidden states."""
    return _function("fused_linear_cross_entropy", "LigerFusedLinearCrossEntropyFunction")(x, *args)[0].to(x.dtype)


def cross_entropy_with_statistics(*args):
    loss, *statistics = _function("cross_entropy", "LigerCrossEntropyFunction")(*args, True, True, True)
    return loss, *(result.detach() for result in statistics)


def cross_entropy_with_z_loss(*args):
    """For the releases that take no class weights."""
    loss, z_loss = _function("cross_entropy", "LigerCrossEntropyFunction")(*args, True)
    return loss, z_loss.detach()
