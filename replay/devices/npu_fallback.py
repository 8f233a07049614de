"""Notices when torch_npu computes on the CPU, where a result would match its reference without testing the NPU.

Recent releases can make the dispatcher's fallback an error. Older ones cannot, and in every release some kernels
turn to the CPU by themselves. All of those give a warning, once a process, and mostly on the native standard error.
"""

import os
import re
import warnings

# A kernel "running on AiCpu" is on the NPU.
_FALLBACK = r"fall ?back to (?:run on the )?CPU|is running on CPU|main computation on CPU"
_OPERATOR = re.compile(r"operator '?(\w+::[\w.]+)|kernel \[([\w.]+)\]|([\w.]+) is not supported by NPU")


def expose_fallbacks() -> None:
    """Sets the environment so that fallbacks raise or warn. It must be called before torch_npu is imported."""
    os.environ["TORCH_NPU_FALLBACK_CPU_DISABLE"] = "1"
    # Each of these silences the warning: ranks other than 0 print none.
    for name in ("TORCH_NPU_WARNING_DISABLE", "TORCH_NPU_DISABLED_WARNING", "RANK"):
        os.environ.pop(name, None)


def raise_python_warnings() -> None:
    """Turns Python warnings of a fallback into errors, overriding any filter that the user's code has added."""
    warnings.filterwarnings("error", f".*(?:{_FALLBACK})")


def fallbacks_in(text: str) -> list[str]:
    """The operators that fell back, according to a warning or an error."""
    names = [_OPERATOR.search(line) for line in text.splitlines() if re.search(_FALLBACK, line)]
    return [name[name.lastindex or 0].rstrip(".") if name else "the operator" for name in names]


def may_call(op: str, kernel: str) -> bool:
    """Whether a step's operator, such as `torch.histogram`, has the name of a kernel such as `aten::histogram.out`."""
    return kernel.rpartition("::")[2].partition(".")[0] in op.split(".")
