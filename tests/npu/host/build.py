"""Builds stand-in CANN libraries for the installed torch_npu wheel: `python build.py FOLDER`."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

LOOKED_UP_AT_RUN_TIME = {
    "aclrtCtxSetSysParamOpt",
    "aclrtDestroyStreamForce",
    "aclrtSetDeviceSatMode",
    "aclrtSetOpExecuteTimeOut",
    "aclrtSetOpWaitTimeout",
    "aclrtSetStreamFailureMode",
    "aclrtSetStreamOverflowSwitch",
    "aclSetCompileopt",
}
ARGUMENT_TYPES = ("Tensor", "TensorList", "Scalar", "ScalarList", "IntArray", "FloatArray", "BoolArray")


def link(folder, name, source="", *inputs):
    library = f"lib{name}.so"
    command = ["gcc", "-shared", "-fPIC", "-o", folder / library, f"-Wl,-soname,{library}", *inputs, "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def succeeding(symbols):
    return "".join(f"__attribute__((weak)) long {symbol}() {{ return 0; }}\n" for symbol in sorted(symbols))


def operator_library(wheel):
    """Every aclnn operator that the wheel names. Each accepts any arguments, then launches as runtime.c says."""
    names = re.findall(rb"(aclnn\w+)GetWorkspaceSize(?=\0)", (wheel / "lib/libtorch_npu.so").read_bytes())
    # Without aclnnNpuFormatCast, format casts take the older route that runtime.c can serve.
    operators = {name.decode() for name in names} - {"aclnnNpuFormatCast"}
    return (
        "int pretend_launch(void), pretend_prepare_mm(void *, void *, void *, char);\n"
        "int aclnnMmGetWorkspaceSize(void *a, void *b, void *c, char d) { return pretend_prepare_mm(a, b, c, d); }\n"
        + "".join(f"int {operator}() {{ return pretend_launch(); }}\n" for operator in sorted(operators))
        + succeeding(f"{operator}GetWorkspaceSize" for operator in operators - {"aclnnMm"})
        + succeeding(f"acl{verb}{kind}" for verb in ("Create", "Destroy") for kind in ARGUMENT_TYPES)
    )


def build(folder):
    folder.mkdir(parents=True, exist_ok=True)
    wheel = Path(importlib.util.find_spec("torch_npu").origin).parent
    undefined = subprocess.check_output(["nm", "-Du", *wheel.glob("_C*.so"), *wheel.glob("lib/*.so")], text=True)
    imported = set(re.findall(r" U ((?:[aA]cl|Hccl|Msprof|rt[A-Z]|_ZNK?2ge|_ZNK?3atb)\w*)", undefined))
    link(folder, "ascendcl", succeeding(imported | LOOKED_UP_AT_RUN_TIME), Path(__file__).with_name("runtime.c"))
    with_runtime = ("-Wl,--no-as-needed", f"-L{folder}", "-lascendcl")
    link(folder, "acl_op_compiler", "", *with_runtime)
    link(folder, "opapi", operator_library(wheel), *with_runtime)
    for name in ("hccl", "ge_runner", "graph", "acl_tdt_channel", "atb"):
        link(folder, name)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
