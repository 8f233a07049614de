"""What lies behind both doubles: an operation that sees only parameters and tensors, as ATB does."""

from goldenstore.execution.tensors import dtype_name
from goldenstore.recorders.references.atb.checking import check_row, error_by
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.references.atb.rules.row import A2, FORMAT_NAMES, NO_ERROR, Declared, Row


def format_of(tensor):
    """On the CPU a test's card leaves a label, and without one a tensor has the format that torch_npu would guess."""
    if tensor.device.type == "npu":
        import torch_npu

        return int(torch_npu.get_npu_format(tensor))
    return getattr(tensor, "label", {4: 0, 5: 30}.get(tensor.dim(), 2))


def declared(tensors):
    return tuple(Declared(dtype_name(x.dtype), tuple(x.shape), FORMAT_NAMES[format_of(x) or 2]) for x in tensors)


def examine(op, params, inputs, outputs, stage):
    """The accepted call, and the name of the status that the stage ends with."""
    verdict = check_row(Row(op, params, declared(inputs), None if outputs is None else declared(outputs)), A2)
    error = error_by(verdict, stage)
    return verdict.call, NO_ERROR if error == NO_ERROR else error.partition(":")[2]


def compute(op, call, inputs, outputs):
    results = all_operations()[op].compute(call, [x.cpu() for x in inputs])
    given = dict(zip(call.inputs, inputs, strict=True))
    for target, result in zip([*outputs, *(given[name] for name in call.changed)], results, strict=True):
        target.copy_(result.view(target.shape))
