"""`--compile`: each step goes through `torch.compile`, and counts only if a compiled graph really ran."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo

from goldenstore.case import GRADIENT_OP, Step
from goldenstore.errors import DeviceError, Unsupported, UsageError
from goldenstore.execution.allow_list import Operator
from goldenstore.execution.executor import describe_error
from goldenstore.execution.operators import Operators
from goldenstore.plugins import did_you_mean
from goldenstore.replay.devices import NotOnDevice

Backend = Callable[..., Callable[..., Any]]


def find_backend(name: str) -> Backend:
    if name == "torchair":
        # Not torch_npu's backend "npu", which runs graphs eagerly when torchair is absent.
        try:
            import torchair

            return torchair.get_npu_backend(compiler_config=torchair.CompilerConfig())
        except (ImportError, AssertionError) as error:
            raise DeviceError(f"torchair, which comes with torch_npu, cannot be loaded: {error}") from error
    known = torch._dynamo.list_backends(exclude_tags=())
    if name not in known:
        raise UsageError(f"unknown --compile-backend '{name}'{did_you_mean(name, [*known, 'torchair'])}")
    backend: Backend = torch._dynamo.lookup_backend(name)
    return backend


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompiledOperators(Operators):
    backend: Backend
    keeps_errors = False

    def for_step(self, step: Step) -> Operator:
        operator = super().for_step(step)
        # The forward step's compiler also builds what autograd then runs.
        if step.op == GRADIENT_OP:
            return operator
        return lambda *args, **kwargs: self._run(step.op, operator, args, kwargs)

    def _run(self, op: str, operator: Operator, args: Any, kwargs: Any) -> Any:
        runs = []

        def counting_backend(graph: Any, example_inputs: Any) -> Callable[..., Any]:
            compiled = self.backend(graph, example_inputs)

            def counted(*inputs: Any) -> Any:
                runs.append(graph)
                return compiled(*inputs)

            return counted

        def call(*args: Any, **kwargs: Any) -> Any:
            return operator(*args, **kwargs)

        torch._dynamo.reset()  # Past its limit of recompilations, dynamo would stop compiling without a word.
        try:
            result = torch.compile(call, backend=counting_backend, fullgraph=True, dynamic=False)(*args, **kwargs)
        except torch._dynamo.exc.Unsupported as error:
            if op in self.kernels:
                raise NotOnDevice(f"the kernel cannot be compiled as one graph: {describe_error(error)}") from error
            raise Unsupported(f"torch.compile cannot trace {op} as one graph") from error
        if not runs:
            raise NotOnDevice(f"no compiled graph ran for {op}, so the compiler was not tested")
        return result
