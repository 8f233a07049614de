"""With a library in the place of some of torch's kernels, a case counts only if it reached one."""

import torch

import goldenstore
from tests.support import record_call, write, write_bundle

LIBRARY = """
    import torch

    def my_cosh(x):
        return torch.from_numpy(__import__("numpy").cosh(x.numpy()))

    library = torch.library.Library("aten", "IMPL")
    library.impl("cosh", my_cosh, "CPU")
    library.impl("cumsum", lambda *args: None, "CUDA")
"""


def test_a_case_that_ran_on_stock_torch_is_skipped(tmp_path):
    x = torch.linspace(-1, 1, 9)
    calls = {"cosh": [x], "cumsum": [x, 0], "neg": [x]}
    bundle = write_bundle(tmp_path / "b.h5", [record_call(f"torch.{op}", *calls[op], case_id=op) for op in calls])
    kernels = {"torch.neg": f"{write(tmp_path / 'k.py', 'f = lambda x: -x')}:f"}
    library = write(tmp_path / "gems.py", LIBRARY)
    cosh, cumsum, neg = goldenstore.replay_bundle(bundle, device="cpu", imports=library, kernels=kernels).cases
    assert (cosh.status, cosh.notes["reached"]) == ("passed", "gems.my_cosh for aten::cosh")
    assert cumsum.status == "skipped" and "reached none of the kernels" in cumsum.reason
    assert neg.status == "passed"
