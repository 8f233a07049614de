"""The module `torch_atb`. As in pybind11, a field that does not exist, or a value of another type, is refused."""

import re
import weakref

import torch

from goldenstore.execution.tensors import torch_dtype
from tests.replay.atb.doubles.core import compute, examine

# After the colon: b(ool), f(loat), s(tring), e(numeration), l(ist) or a nested class. Other fields are integers.
GROUP = "rank rank_size rank_root backend:s comm_mode:e rank_table_file:s comm_domain:s"
ATTENTION = """head_num kv_head_num qk_scale:f mask_type:e calc_type:e batch_run_status_enable:b quant_type:e
    out_data_type:e scale_type:e input_layout:e"""
FIELDS = {
    "ActivationParam": "activation_type:e scale:f dim gelu_mode:e",
    "AllGatherParam": GROUP,
    "AllReduceParam": f"{GROUP} all_reduce_type:s quant_type:e out_data_type:e",
    "AllToAllParam": f"{GROUP} transpose:b",
    "AsStridedParam": "size:l stride:l offset:l",
    "BroadcastParam": GROUP,
    "ConcatParam": "concat_dim",
    "CumsumParam": "axes:l exclusive:b reverse:b",
    "DynamicNTKParam": "out_data_type:e",
    "ElewiseParam": "elewise_type:e quant_param:Quant muls_param:Muls out_tensor_type:e",
    "FaUpdateParam": "fa_update_type:e sp",
    "FillParam": "with_mask:b value:l out_dim:l",
    "GatherParam": "axis batch_dims",
    "LayerNormParam": "layer_type:e norm_param:Layer pre_norm_param:AddLayer post_norm_param:AddLayer",
    "LinearParam": "transpose_a:b transpose_b:b has_bias:b out_data_type:e en_accum:b matmul_type:e quant_mode:e",
    "LinearParallelParam": f"""{GROUP} trans_weight:b has_residual:b type:e keep_intermediate:b quant_type:e
        quant_group_size out_data_type:e two_dim_TP_info:Grid""",
    "LinearSparseParam": "transpose_a:b transpose_b:b tiling_k tiling_n",
    "MultinomialParam": "num_samples rand_seed",
    "PagedAttentionParam": f"{ATTENTION} has_quant_offset:b compress_type:e",
    "ReduceScatterParam": f"{GROUP} reduce_type:s",
    "ReshapeAndCacheParam": "compress_type:e kv_cache_cfg:e",
    "RmsNormParam": "layer_type:e norm_param:Rms pre_norm_param:AddRms post_norm_param:AddRms",
    "RopeParam": "rotary_coeff cos_format",
    "SelfAttentionParam": f"""{ATTENTION} q_scale:f is_triu_mask kernel_type:e clamp_type:e clamp_min:f clamp_max:f
        kvcache_cfg:e mla_v_head_size cache_type:e window_size""",
    "SliceParam": "offsets:l size:l",
    "SoftmaxParam": "axes:l",
    "SplitParam": "split_dim split_num split_sizes:l",
    "TopkToppSamplingParam": "topk_topp_sampling_type:e rand_seeds:l rand_seed topk log_probs_size",
    "TransposeParam": "perm:l",
    "Quant": "input_scale:f asymmetric:b input_offset",
    "Muls": "var_attr:f",
    "Layer": "quant_type:e epsilon:f begin_norm_axis begin_params_axis dynamic_quant_type:e",
    "AddLayer": "quant_type:e epsilon:f op_mode zoom_scale_value:f",
    "Rms": "quant_type:e epsilon:f layer_norm_eps:f rstd:b precision_mode:e model_type:e dynamic_quant_type:e",
    "AddRms": "quant_type:e epsilon:f has_bias:b",
    "Grid": "ag_dim rs_dim inner_dim_is_ag",
}
PLAIN = {"": int, "b": bool, "f": float, "s": str, "l": list}
queue = []
"""Launches, which happen when the device is synchronised."""


class Enumeration:
    def __init__(self, value=0):
        if type(value) is not int:
            raise TypeError("an enumeration is made from an integer")
        self.value = value


class Param:
    def __init__(self, name):
        vars(self).update(_name=name, _given=set())
        for field, _, kind in (entry.partition(":") for entry in FIELDS[name].split()):
            fresh = Param(kind) if kind in FIELDS else PLAIN.get(kind) or type(field, (Enumeration,), {})
            vars(self)[field] = fresh if kind in FIELDS else fresh()

    def __setattr__(self, field, value):
        if type(value) is not type(getattr(self, field)):
            raise TypeError("incompatible function arguments")
        vars(self)[field] = value
        self._given.add(field)

    def _as_json(self):
        found = {}
        for field, value in vars(self).items():
            key = re.sub("_(.)", lambda letter: letter[1].upper(), field)
            if isinstance(value, Param):
                found[key] = value._as_json()
            elif field in self._given:
                found["outputType" if self._name == "DynamicNTKParam" else key] = getattr(value, "value", value)
        return found


class Operation:
    def __init__(self, param):
        self._op, self._params = param._name.replace("Param", "Operation"), param._as_json()
        if examine(self._op, self._params, [], None, "C")[1] != "NO_ERROR":
            raise RuntimeError("Failed to create operation")

    def forward(self, inputs):
        call, status = examine(self._op, self._params, inputs, None, "S")
        if status != "NO_ERROR":
            raise RuntimeError("call operation_->InferShape fail")
        device = next((x.device for x in inputs), "cpu")
        if str(device) != "cpu":
            assert [x.device.type == "cpu" for x in inputs] == [operand.host for operand in call.inputs.values()]
        outputs = [torch.ones(one.shape, dtype=torch_dtype(one.dtype)).to(device) for one in call.outputs.values()]
        queue.append((weakref.ref(self), self._op, call, inputs, outputs))
        return outputs


def synchronize():
    while queue:
        operation, *launch = queue.pop()
        assert operation(), "the operation was freed before its launch"
        compute(*launch)


def __getattr__(name):
    if not (name.endswith("Param") and name in FIELDS):
        raise AttributeError(name)
    return lambda: Param(name)
