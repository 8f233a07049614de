"""Operators that have many right answers, and what all of those have in common.

A factor's signs, the order of eigenvalues and the choice between equal pivots are the implementation's own. The steps
added here multiply the factors together again, and that is judged in their place.
"""

from collections.abc import Callable, Sequence
from typing import Any

from goldenstore.arguments import Output
from goldenstore.execution.allow_list import Operator, find_operator
from goldenstore.recorders.program_builder import ProgramBuilder

Invariant = Callable[["Algebra", Sequence[Output], Sequence[Any]], dict[str, Output]]
"""Gets the operator's results as a program refers to them, and as the CPU gave them."""


class Algebra:
    """Adds steps that are not judged themselves."""

    def __init__(self, builder: ProgramBuilder) -> None:
        self._builder = builder

    def __call__(self, function: str, *args: Any) -> Output:
        return self._builder.step(f"torch.{function}", args, name=None)

    def scale_columns(self, matrix: Output, factors: Output) -> Output:
        return self("mul", matrix, self("unsqueeze", factors, -2))

    def gram(self, matrix: Output) -> Output:
        """The identity, if the columns are orthonormal."""
        return self("matmul", self("adjoint", matrix), matrix)


def seen_from_outside(op: str) -> Operator:
    """The operator as a reference whose whole program is calibrated as one function, not operator by operator.

    Taken alone, a factor is unspecified, and so would be all that is computed from it.
    """

    def reference(matrix: Any, *args: Any, **kwargs: Any) -> Any:
        matrix.numpy(force=True)  # Calibration does not try to follow values that have left torch.
        return find_operator(op)(matrix, *args, **kwargs)

    return reference


def _singular(do: Algebra, u: Output, s: Output, vh: Output, rank: int) -> dict[str, Output]:
    product = do("matmul", do.scale_columns(do("narrow", u, -1, 0, rank), s), do("narrow", vh, -2, 0, rank))
    return {"values": do("clone", s), "product": product, "gram.u": do.gram(u), "gram.v": do.gram(do("adjoint", vh))}


def _linalg_svd(do: Algebra, parts: Sequence[Output], results: Sequence[Any]) -> dict[str, Output]:
    return _singular(do, parts[0], parts[1], parts[2], results[1].shape[-1])


def _svd(do: Algebra, parts: Sequence[Output], results: Sequence[Any]) -> dict[str, Output]:
    return _singular(do, parts[0], parts[1], do("adjoint", parts[2]), results[1].shape[-1])


def _eigh(do: Algebra, parts: Sequence[Output], results: Sequence[Any]) -> dict[str, Output]:
    values, vectors = parts
    product = do("matmul", do.scale_columns(vectors, values), do("adjoint", vectors))
    return {"values": do("clone", values), "product": product, "gram": do.gram(vectors)}


def _eig(do: Algebra, parts: Sequence[Output], results: Sequence[Any]) -> dict[str, Output]:
    values, vectors = parts
    return {"product": do("matmul", do.scale_columns(vectors, values), do("linalg.inv", vectors))}


def _eigvals(do: Algebra, parts: Sequence[Output], results: Sequence[Any]) -> dict[str, Output]:
    def ordered(part: str) -> Output:
        return do("clone", Output(do("sort", do(part, parts[0])).step, 0))

    return {"sorted.real": ordered("real"), "sorted.imag": ordered("imag")}


def _qr(do: Algebra, parts: Sequence[Output], results: Sequence[Any]) -> dict[str, Output]:
    q, r = parts
    return {"magnitudes": do("abs", r), "product": do("matmul", q, r), "gram": do.gram(q)}


INVARIANTS: dict[str, Invariant] = {
    "torch.linalg.svd": _linalg_svd,
    "torch.svd": _svd,
    "torch.linalg.eigh": _eigh,
    "torch.linalg.eig": _eig,
    "torch.linalg.eigvals": _eigvals,
    "torch.linalg.qr": _qr,
    "torch.qr": _qr,
}
