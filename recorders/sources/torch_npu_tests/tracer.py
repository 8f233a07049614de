"""Imitates the NPU while a test runs, and notes every torch call on a tensor that the test believes to be there.

Those tensors are really on the CPU, so the test sees true values.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import find_operator
from goldenstore.execution.executor import describe_error
from goldenstore.execution.operators import with_out_form
from goldenstore.execution.trees import found_in, leaves, mapped
from goldenstore.model.case import ITEM_OP
from goldenstore.model.settings import Setting
from goldenstore.recorders.calibration.refusal import is_mistake
from goldenstore.recorders.drafting.device_arguments import HOST, TARGET
from goldenstore.recorders.drafting.operator_names import short_name
from goldenstore.recorders.drafting.program_builder import require_dense
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.torch_npu_tests import roles
from goldenstore.recorders.sources.torch_npu_tests.backward import Backward
from goldenstore.recorders.sources.torch_npu_tests.graph import Made, Node, Use
from goldenstore.recorders.sources.torch_npu_tests.ledger import Ledger, Memory, Suspect
from goldenstore.recorders.sources.torch_npu_tests.protocols import Arguments, Keywords, Listener
from goldenstore.recorders.sources.torch_npu_tests.values import Downloaded, NpuName, Unknown, is_npu, is_out_of_memory

_TENSORS = (Tensor, Unknown)
_VIEW_PROPERTIES = ("T", "mT", "H", "mH", "real", "imag")
_FOLLOWED_ON_HOST = roles.NEUTRAL | roles.SELECTIONS
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray)
_COMPARISONS = (torch.allclose, Tensor.allclose, torch.equal, Tensor.equal)
_EQUALS = (torch.eq, Tensor.eq, Tensor.__eq__)


class BrokenReference(BaseException):
    """A reference has a bug, which ends the test as an error.

    It is no `Exception`, so that neither an `except` nor `assertRaises` in the test can take it for an expected error.
    """


class Tracer(TorchFunctionMode):
    """A torch function mode that runs each device call on the CPU, and adds a `Node` for it to the graph."""

    listener: Listener

    def __init__(self) -> None:
        super().__init__()
        self.ledger = Ledger()
        self.settings: dict[str, Setting] = {}
        self.npu_is_default = False
        """The test has made the NPU torch's default device."""
        self._backward = Backward(self)

    def __torch_function__(self, func: Any, types: Any, args: Arguments = (), kwargs: Keywords | None = None) -> Any:
        return self._handle(func, args, kwargs or {})

    def call(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        """Traces a call that torch does not show to the mode. `function` may be the name of a torch_npu operator."""
        with torch._C.DisableTorchFunction():
            if not isinstance(function, str):
                return self._handle(function, args, kwargs)
            reference = all_references().get(function)
            on_host = function == ITEM_OP and args[0].on_host
            return self.record(function, reference and with_out_form(reference), args, kwargs, on_host)

    def _handle(self, func: Any, args: Arguments, kwargs: Keywords) -> Any:
        name = getattr(func, "__name__", "")
        if name == "__get__":
            return self._property(func, args[0])
        if func is torch.device or name == "_parse_to":
            return _parse_device(func, args, kwargs)
        if name in ("to", "cpu", "type_as") and isinstance(args[0], Tensor | Unknown):
            return self._move(name, args[0], args[1:], kwargs)
        if self.npu_is_default and name in roles.ON_DEFAULT_DEVICE and kwargs.get("device") is None:
            kwargs = {**kwargs, "device": "npu"}
        tensors = found_in((*args, *kwargs.values()), _TENSORS)
        unknown = Unknown in map(type, tensors)
        if not (unknown or is_npu(kwargs.get("device")) or any(map(self.ledger.memory, tensors))):
            return func(*args, **kwargs)
        if func in _COMPARISONS and self.listener.torch_comparison(name, args, kwargs):
            return True
        if unknown and func in _EQUALS and self.listener.torch_comparison("equal", args, kwargs):
            return torch.tensor(True)
        if name in ("backward", "grad", "register_hook"):
            return self._backward.handle(func, args, kwargs)
        if name == "numpy":
            array = args[0].detach().numpy().view(Downloaded)
            array.tensor = args[0]
            return array
        if not unknown and (name in roles.QUERIES or name.startswith("is_") or name == "__set__"):
            return func(*args, **kwargs)
        if name == "__deepcopy__":
            return self.record("torch.Tensor.clone", lambda tensor: func(tensor, args[1]), args[:1], {})
        op = None if func in _FROM_DATA else roles.step_name(func)
        on_device = is_npu(kwargs.get("device")) or any(map(self._on_device, tensors))
        if op and (on_device or unknown or (short_name(op) in _FOLLOWED_ON_HOST and self.ledger.memory(tensors[0]))):
            if op.startswith("torch.ops.") and getattr(func, "__module__", None) == "torch._C._nn":
                func, (args, kwargs) = find_operator(op), roles.by_schema(op, args, kwargs)
            return self.record(op, _on_cpu(op, func), args, kwargs, on_host=not on_device)
        if unknown:
            next(tensor for tensor in tensors if isinstance(tensor, Unknown))._refuse()
        return self._unrecorded(func, args, kwargs, tensors, on_device)

    def _on_device(self, tensor: Tensor | Unknown) -> bool:
        return not tensor.on_host if isinstance(tensor, Unknown) else self.ledger.on_device(tensor)

    def _property(self, getter: Any, tensor: Tensor) -> Any:
        name = getattr(getter.__self__, "__name__", "")
        if name in ("device", "is_cpu") and self.ledger.on_device(tensor):
            return NpuName("npu:0") if name == "device" else False
        if name == "grad" and self.ledger.on_device(tensor):
            return self._backward.gradient_of(tensor, getter(tensor))
        if (name == "data" or name in _VIEW_PROPERTIES) and (memory := self.ledger.memory(tensor)):
            op = "torch.Tensor.detach" if name == "data" else f"torch.Tensor.{name}"
            return self.record(op, getter, (tensor,), {}, on_host=memory.host)
        return getter(tensor)

    def _move(self, name: str, tensor: Tensor | Unknown, args: Arguments, kwargs: Keywords) -> Any:
        """Traces `to`, `cpu` or `type_as`, as a change of device followed by a change of dtype."""
        here = self._on_device(tensor)
        there = here and name != "cpu"
        options: Keywords = {key: kwargs[key] for key in ("memory_format", "copy") if key in kwargs}
        for given in (*args, *(kwargs[key] for key in ("device", "dtype", "other") if key in kwargs)):
            if isinstance(given, Unknown):
                given._refuse()
            elif isinstance(given, Tensor):
                there, options["dtype"] = self.ledger.on_device(given), given.dtype
            elif isinstance(given, torch.dtype):
                options["dtype"] = given
            elif isinstance(given, str | torch.device) or type(given) is int:
                there = is_npu(given)
        if isinstance(tensor, Tensor):
            if there and not here:
                return self.upload(tensor.to(**options))
            memory = self.ledger.memory(tensor)
            if memory is None:
                return tensor.to(**options)
            untouched = not (memory.recorded or memory.suspect or isinstance(self.ledger.source(tensor), Made))
            if here and not there and untouched:
                return tensor.to(**options).clone()  # An input, on its way to the test's own reference.
        elif there and not here:
            tensor = self.record(roles.TO, None, (tensor, TARGET), {})
        if here and not there:
            tensor = self.record(roles.TO, lambda tensor, _: tensor.clone(), (tensor, HOST), {}, on_host=True)
        return self.record(roles.TO, Tensor.to, (tensor,), options, on_host=not there) if options else tensor

    def upload(self, tensor: Tensor) -> Tensor:
        """Imitates a copy to the NPU: the result is a CPU tensor that the ledger counts as being on the device."""
        require_dense(tensor)
        copy = tensor.clone()
        self.ledger.follow(copy, Memory())
        return copy

    def _unrecorded(self, func: Any, args: Arguments, kwargs: Keywords, tensors: list[Tensor], on_device: bool) -> Any:
        """Makes a call that a case cannot store.

        What it makes or changes on the device becomes an input of later steps.
        """
        versions = list(map(_version, tensors))
        result = func(*args, **_with_cpu(kwargs))
        for tensor, version in zip(tensors, versions, strict=True):
            if _version(tensor) != version and (memory := self.ledger.memory(tensor)):
                self.ledger.forget(tensor) if memory.host else memory.drop_history()
        if not on_device or _asks_for_host(kwargs):
            return result
        if func in _FROM_DATA:
            return self.upload(result.detach()).requires_grad_(result.requires_grad)
        for tensor in found_in([result], Tensor):
            if tensor.layout == torch.strided and not self.ledger.memory(tensor):
                self.ledger.follow(tensor, Memory())
        return result

    def record(
        self, op: str, function: Callable[..., Any] | None, args: Arguments, kwargs: Keywords, on_host: bool = False
    ) -> Any:
        """Notes a call and makes it on the CPU. Where that cannot be done, the result is `Unknown`."""
        name = short_name(op)
        tensors = found_in((args, kwargs), _TENSORS)
        operand = not on_host and name not in roles.PREPARING
        on_host = on_host or _asks_for_host(kwargs)
        written = {key: HOST if on_host else TARGET for key in ("device",) if kwargs.get(key) is not None}
        stored = {key: value for key, value in {**kwargs, **written}.items() if key != "generator"}
        positional, named = mapped((args, stored), lambda value: self._argument(value, operand, name))
        node = Node(op, positional, named, dict(self.settings), on_host)

        blind = next((tensor.reason for tensor in tensors if isinstance(tensor, Unknown)), "")
        if blind or function is None:
            node.unknown = blind or f"there is no CPU reference for {op}"
            return self._unknown(node, tensors, None, writes=not blind or _changes_first(name) or "out" in kwargs)
        versions = list(map(_version, tensors))
        # The norms update their running statistics without counting it as a write.
        statistics = {id(x): x.clone() for x in tensors[1:] if "norm" in name and x.dim() == 1}
        try:
            result = function(*args, **_with_cpu(kwargs))
        except Exception as error:  # The device may well take what the CPU does not.
            if on_host or is_out_of_memory(error):
                raise
            if is_mistake(error):
                raise BrokenReference(f"the reference of {op} raised {describe_error(error)[:200]}") from error
            node.refused = not isinstance(error, Unsupported)
            node.unknown = f"on the CPU {op} raises {describe_error(error)[:200]}" if node.refused else str(error)
            if node.refused and self.listener.expects_error:
                self.listener.called(node, error)
                raise
            return self._unknown(node, tensors, error, writes=True)
        changed = [
            x
            for x, version in zip(tensors, versions, strict=True)
            if _version(x) != version or (id(x) in statistics and not torch.equal(x, statistics[id(x)]))
        ]
        if name in roles.NEUTRAL and tensors and result is tensors[0]:
            return result
        self._note_results(node, result, tensors, changed, operand)
        self.listener.called(node, None)
        return result

    def _argument(self, value: Any, operand: bool, name: str) -> Any:
        if isinstance(value, np.ndarray) and name in ("__getitem__", "__setitem__"):
            value = torch.tensor(value)  # As a nested list, a mask would be read as one index for each axis.
        if isinstance(value, Tensor):
            return self.ledger.use(value, operand)
        if isinstance(value, Unknown):
            return value.use
        if isinstance(value, np.ndarray | range):
            return np.asarray(value).tolist()
        return value

    def _note_results(
        self, node: Node, result: Any, tensors: list[Tensor], changed: list[Tensor], operand: bool
    ) -> None:
        name = short_name(node.op)
        origins = [memory for memory in map(self.ledger.memory, tensors) if memory]
        computed = operand or (name not in roles.FACTORIES and any(memory.computed for memory in origins))
        for tensor in changed:
            memory = self.ledger.memory(tensor) or self.ledger.follow(tensor, Memory(host=True))
            memory.written_by, memory.recorded, memory.suspect = node, True, None
            memory.computed |= computed
        for leaf, tensor in enumerate(leaves(result)):
            if not isinstance(tensor, Tensor) or tensor.layout != torch.strided:
                continue
            if name == "_pack_padded_sequence" and leaf == 1:
                continue  # The batch sizes stay on the host.
            if name in roles.BLANKS:
                # `empty` and its like are zeroed, or the bundle would hold whatever happened to be in memory.
                tensor.detach().zero_()
            if not self.ledger.memory(tensor):
                # A gradient has to flow back through the cast, so that one stays a step.
                flows = tensor.grad_fn is not None and node.op != roles.FORMAT_CAST
                memory = self.ledger.follow(tensor, Memory(node.on_host, None, computed or flows, True))
                if node.op == roles.FORMAT_CAST:
                    memory.format = int(node.args[1] if len(node.args) > 1 else node.kwargs["acl_format"])
                elif name in roles.NEUTRAL and origins and not node.on_host:
                    memory.format = origins[0].format
            self.ledger.bind(tensor, Made(node, leaf))
        if name in roles.CASTS and isinstance(result, Tensor):
            node.converts = result.dtype != tensors[0].dtype

    def _unknown(self, node: Node, tensors: list[Any], error: Exception | None, writes: bool) -> Unknown:
        """The `Unknown` result of a call that the CPU cannot make. With `writes`, it may have changed its arguments."""
        result = Unknown(Use(Made(node)), node.unknown, self)
        name = short_name(node.op)
        # ATB's operators, whose names start with an underscore, write to arguments and return nothing.
        by_name = _changes_first(name) or name.startswith("_npu") or "out" in node.kwargs
        if tensors and isinstance(tensors[0], Unknown) and _changes_first(name):
            tensors[0].use = Use(tensors[0].use.source, node)
        for tensor in tensors if writes and node.op != ITEM_OP else []:
            if isinstance(tensor, Tensor) and (memory := self.ledger.memory(tensor)):
                memory.suspect = Suspect(node, weakref.ref(result), by_name)
        self.listener.called(node, error)
        return result


def _on_cpu(op: str, function: Callable[..., Any]) -> Callable[..., Any]:
    reference = all_references().get(op)
    return with_out_form(reference) if reference else function


def _parse_device(func: Any, args: Arguments, kwargs: Keywords) -> Any:
    asked = args[0] if args else kwargs.get("type", kwargs.get("device"))
    if not is_npu(asked):
        return func(*args, **kwargs)
    if func is torch.device:
        return NpuName(f"npu:{args[1]}" if len(args) > 1 else asked if isinstance(asked, str) else f"npu:{asked}")
    parsed = func("cpu", *args[1:], **{key: value for key, value in kwargs.items() if key != "device"})
    return (NpuName("npu:0"), *parsed[1:])


def _changes_first(name: str) -> bool:
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))


def _with_cpu(kwargs: Keywords) -> Keywords:
    return {**kwargs, "device": "cpu"} if is_npu(kwargs.get("device")) else kwargs


def _asks_for_host(kwargs: Keywords) -> bool:
    return kwargs.get("device") is not None and not is_npu(kwargs["device"])


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version
