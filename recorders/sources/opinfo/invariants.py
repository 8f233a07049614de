"""Checks matrix decompositions, such as SVD and QR, by the properties that every correct answer has.

The signs of the factors and the order of eigenvalues differ between implementations, so the factors cannot be compared
directly. Steps are added to the case that multiply them together again and test their orthonormality. The tolerance is
the error bound that a backward-stable algorithm meets.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from msgspec.structs import replace

from goldenstore.execution.executor import run_program
from goldenstore.execution.operators import Operators
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import dtype_name, store
from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import Blob, Program
from goldenstore.model.expectation import Budget, Value
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.verdict.floats import widen

_SLACK = 16
"""The tolerance is this many times epsilon, times the longer side of the matrix, times its norm.

LAPACK's own errors reach about 2 on that scale.
"""


class _Algebra:
    """Appends torch calls to a program. Only the steps that are given a `name` are checked.

    A name that starts with `unit.` marks a result of magnitude 1, whose tolerance is not scaled by the matrix's norm.
    """

    def __init__(self, builder: ProgramBuilder) -> None:
        self._builder = builder

    def __call__(self, function: str, *args: Any, name: str | None = None) -> Output:
        return self._builder.step(f"torch.{function}", args, name=name)

    def scale_columns(self, matrix: Output, factors: Output) -> Output:
        return self("mul", matrix, self("unsqueeze", factors, -2))

    def orthonormal(self, matrix: Output, name: str) -> None:
        self("matmul", self("adjoint", matrix), matrix, name=f"unit.{name}")


def _singular(do: _Algebra, u: Output, s: Output, vh: Output, rank: int) -> None:
    do("clone", s, name="values")
    do("matmul", do.scale_columns(do("narrow", u, -1, 0, rank), s), do("narrow", vh, -2, 0, rank), name="product")
    do.orthonormal(u, "u")
    do.orthonormal(do("adjoint", vh), "v")


def _linalg_svd(do: _Algebra, parts: Sequence[Output], results: Sequence[torch.Tensor]) -> None:
    _singular(do, parts[0], parts[1], parts[2], results[1].shape[-1])


def _svd(do: _Algebra, parts: Sequence[Output], results: Sequence[torch.Tensor]) -> None:
    _singular(do, parts[0], parts[1], do("adjoint", parts[2]), results[1].shape[-1])


def _eigh(do: _Algebra, parts: Sequence[Output], results: Sequence[torch.Tensor]) -> None:
    values, vectors = parts
    do("clone", values, name="values")
    do("matmul", do.scale_columns(vectors, values), do("adjoint", vectors), name="product")
    do.orthonormal(vectors, "vectors")


def _eig(do: _Algebra, parts: Sequence[Output], results: Sequence[torch.Tensor]) -> None:
    values, vectors = parts
    _eigvals(do, parts, results)
    mapped = do("matmul", do("Tensor.to", Input(0), results[1].dtype), vectors)
    do("sub", mapped, do.scale_columns(vectors, values), name="residual")
    do("linalg.vector_norm", vectors, 2, -2, name="unit.lengths")


def _eigvals(do: _Algebra, parts: Sequence[Output], results: Sequence[torch.Tensor]) -> None:
    for part in ("real", "imag"):
        do("clone", Output(do("sort", do(part, parts[0])).step, 0), name=f"sorted.{part}")


def _qr(do: _Algebra, parts: Sequence[Output], results: Sequence[torch.Tensor]) -> None:
    q, r = parts
    do("tril", r, -1, name="below-diagonal")
    do("matmul", q, r, name="product")
    do.orthonormal(q, "q")


INVARIANTS: dict[str, Callable[[_Algebra, Sequence[Output], Sequence[torch.Tensor]], None]] = {
    "torch.linalg.svd": _linalg_svd,
    "torch.svd": _svd,
    "torch.linalg.eigh": _eigh,
    "torch.linalg.eig": _eig,
    "torch.linalg.eigvals": _eigvals,
    "torch.linalg.qr": _qr,
    "torch.qr": _qr,
}


def invariant_program(builder: ProgramBuilder, results: Sequence[torch.Tensor], blobs: list[Blob]) -> Program:
    """Returns the builder's one call followed by the steps that check it, with expected values and tolerances.

    `results` are the call's results on the CPU. The program's data is appended to `blobs`.
    """
    builder.steps[0] = replace(builder.steps[0], name=None)
    INVARIANTS[builder.steps[0].op](_Algebra(builder), [Output(0, leaf) for leaf in range(len(results))], results)
    program = builder.finish(blobs)
    (matrix,) = place(program, blobs).views
    own = run_program(program, [matrix], Operators()).results
    wide = run_program(program, [widen(matrix)], Operators({"torch.Tensor.to": _to_wide})).results
    relative = _SLACK * max(matrix.shape[-2:]) * torch.finfo(matrix.dtype).eps
    norm = float(torch.linalg.matrix_norm(matrix).max())

    steps, checks = list(program.steps), []
    for number, step in enumerate(program.steps):
        if step.name:
            expected = wide[number]
            shape = (*expected.shape, 2) if expected.is_complex() else expected.shape
            permitted = torch.full(shape, relative * (1 if step.name.startswith("unit.") else norm))
            rule = Budget(store(permitted.bfloat16(), blobs), permitted.numel(), rms=1.0, bias=1.0)
            dtype = dtype_name(own[number].dtype)
            checks.append(Value(step.name, Output(number, 0), dtype, store(expected, blobs), rule))
            steps[number] = replace(step, leaves=1)
    return replace(program, steps=tuple(steps), checks=tuple(checks))


def _to_wide(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return tensor.to(torch.complex128)
