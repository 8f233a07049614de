import pytest
import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import Forbidden, find_operator


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("torch.addmm", torch.addmm),
        ("torch.einsum", torch.einsum),
        ("torch.Tensor.add_", torch.Tensor.add_),
        ("torch.Tensor.__getitem__", torch.Tensor.__getitem__),
        ("torch.nn.functional.max_pool2d", torch.nn.functional.max_pool2d),
        ("torch.linalg.solve", torch.linalg.solve),
        ("torch.ops.aten.add.Tensor", torch.ops.aten.add.Tensor),
    ],
)
def test_operators_are_found(name, expected):
    assert find_operator(name) == expected


@pytest.mark.parametrize(
    "name",
    [
        "os.system",
        "eval",
        "torch.load",
        "torch.save",
        "torch.from_file",
        "torch.hub.load",
        "torch.compile",
        "torch.manual_seed",
        "torch.set_default_dtype",
        "torch.os.system",
        "torch.Tensor.__reduce_ex__",
        "torch.Tensor.__getattribute__",
        "torch.Tensor.__class__",
        "torch.Tensor.set_",
        "torch.Tensor.numpy",
        "torch.Tensor.untyped_storage",
        "torch.nn.functional.importlib",
        "torch.nn.functional.handle_torch_function",
        "torch.nn.functional.torch.load",
        "torch.ops.load_library",
        "torch.ops.import_module",
        "torch.ops.aten.from_file",
        "torch.ops.aten.from_file.default",
        "torch.ops.aten.save",
        "torch.ops.aten._reshape_alias",
        "torch.ops.aten._unsafe_index",
        "torch.ops.aten.add.__init__",
        "torch.ops.aten.add.Tensor.__call__",
        "torch.ops.prim.Print",
        "torch.ops.debugprims.load_tensor",
        "torch.add(1)",
        "",
    ],
)
def test_nothing_else_is(name):
    with pytest.raises((Forbidden, Unsupported)):
        find_operator(name)


@pytest.mark.parametrize("owner", ["torch_npu", "torch.ops.npu"])
@pytest.mark.parametrize(
    "name", ["save_npugraph_tensor", "print_npugraph_tensor", "npu_change_data_ptr", "set_op_timeout_ms"]
)
def test_torch_npus_operators_that_reach_files_or_state_are_forbidden(owner, name):
    with pytest.raises(Forbidden):
        find_operator(f"{owner}.{name}")
