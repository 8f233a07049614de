"""These tests need the torch_npu wheel over the stand-in runtime of `host/`, which `make test-npu` sets up."""

import ctypes
import importlib.util


def has_stand_in_runtime():
    try:
        return importlib.util.find_spec("torch_npu") and hasattr(ctypes.CDLL("libascendcl.so"), "pretend_launch")
    except OSError:
        return False


collect_ignore_glob = [] if has_stand_in_runtime() else ["*"]
