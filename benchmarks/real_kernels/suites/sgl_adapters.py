"""Calls SGLang's NPU kernels with the signatures of the references."""


def swiglu_quant(x, group_list, group_list_type, need_quant=True):
    from sgl_kernel_npu.activation.swiglu_quant import swiglu_quant

    results = swiglu_quant(x, group_list, group_list_type, need_quant)
    return results if need_quant else results[0]  # Without quantisation, the scales are never written.
