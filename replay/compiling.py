"""`--compile`: runs each step through `torch.compile`, and checks that a compiled graph really ran."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo

from goldenstore.errors import DeviceError, Unsupported, UsageError
from goldenstore.execution.allow_list import Operator
from goldenstore.execution.executor import describe_error
from goldenstore.execution.operators import Operators
from goldenstore.model.case import GRADIENT_OP, Step
from goldenstore.plugins import did_you_mean
from goldenstore.replay.devices import NotOnDevice

Backend = Callable[..., Callable[..., Any]]

_STEPS_KEPT = 64


def find_backend(name: str) -> Backend:
    """Returns `torchair`, or a backend that is registered with torch, by its name."""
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
    """Operators that are each compiled as one graph. A step that falls back to eager mode is an error."""

    backend: Backend
    keeps_errors = False
    _compiled: dict[int, tuple[Step, Operator]] = dataclasses.field(default_factory=dict)
    """Compiled steps by their `id()`, so that repeated and timed runs compile a step only once."""

    def for_step(self, step: Step) -> Operator:
        operator = super().for_step(step)
        # The forward step's compiler also builds what autograd then runs.
        if step.op == GRADIENT_OP:
            return operator
        if id(step) not in self._compiled:
            if len(self._compiled) >= _STEPS_KEPT:
                self._compiled.clear()
                torch._dynamo.reset()
            self._compiled[id(step)] = step, self._compile(step, operator)
        return self._compiled[id(step)][1]

    def _compile(self, step: Step, operator: Operator) -> Operator:
        op = step.op
        runs = []

        def counting_backend(graph: Any, example_inputs: Any) -> Callable[..., Any]:
            compiled = self.backend(graph, example_inputs)

            def counted(*inputs: Any) -> Any:
                runs.append(graph)
                return compiled(*inputs)

            return counted

        def call(*args: Any, **kwargs: Any) -> Any:
            return operator(*args, **kwargs)

        # Dynamo caches by code object, and stops compiling one after too many recompilations. Each step therefore gets
        # a code object of its own.
        call.__code__ = call.__code__.replace()
        compiled_call = torch.compile(call, backend=counting_backend, fullgraph=True, dynamic=False)

        def checked(*args: Any, **kwargs: Any) -> Any:
            runs.clear()
            try:
                result = compiled_call(*args, **kwargs)
            except torch._dynamo.exc.Unsupported as error:
                if self.has_kernel_for(step):
                    raise NotOnDevice(f"the kernel cannot be compiled as one graph: {describe_error(error)}") from error
                lack = f"torch.compile cannot trace {op} as one graph"
                raise Unsupported(lack, raised=describe_error(error)) from error
            if not runs:
                raise NotOnDevice(f"no compiled graph ran for {op}, so the compiler was not tested")
            return result

        return checked
