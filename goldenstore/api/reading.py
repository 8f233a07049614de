"""`open_bundle`, which gives a bundle's cases to Python code as torch tensors."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from goldenstore.errors import UsageError
from goldenstore.options.kinds import Name
from goldenstore.remote.opening import open_anywhere

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class StoredCase:
    """One case of a bundle, with its tensors on the host. If the case has several ranks, these are one rank's."""

    id: str
    op: str
    tags: tuple[str, ...]
    inputs: list[Tensor]
    args: list[Any]
    """The positional arguments of the case's first call. The tensors among them are those of `inputs`."""
    kwargs: dict[str, Any]
    """The keyword arguments of that call."""
    expected: dict[str, Tensor]
    """The reference's outputs by name, each rounded to the output's dtype. If several are right, this is one."""
    actual: dict[str, Tensor]
    """The outputs that the device gave. Only a bundle from `--save-failures` has them."""
    unspecified: dict[str, Tensor] = field(default_factory=dict)
    """For each output that has any, a boolean mask of the elements that have no single right value.

    They are undefined, random, decided by a tie or on a rounding boundary. Leave them out of a comparison.
    """


class OpenBundle(Mapping[str, StoredCase]):
    """A bundle's cases by id, each read when it is asked for."""

    def __init__(self, source: Name, rank: int) -> None:
        with contextlib.ExitStack() as held:
            self._bundle = held.enter_context(open_anywhere(os.fspath(source)))
            self._numbers = {entry.id: number for number, entry in enumerate(self._bundle.entries())}
            self._held = held.pop_all()
        self._rank = rank

    def __enter__(self) -> OpenBundle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the file. Cases that were already read stay usable."""
        self._held.close()

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __contains__(self, case_id: object) -> bool:
        return case_id in self._numbers

    def __getitem__(self, case_id: str) -> StoredCase:
        # These import torch, which a caller who only lists the ids need not wait for.
        from goldenstore.execution.executor import Run
        from goldenstore.execution.placement import place
        from goldenstore.execution.tensors import load
        from goldenstore.export.answers import one_answer, unspecified

        case, blobs = self._bundle.read(self._numbers[case_id])
        if not 0 <= self._rank < len(case.programs):
            raise UsageError(f"{case_id} has no rank {self._rank}: its last is {len(case.programs) - 1}")
        program = case.programs[self._rank]
        inputs = place(program, blobs).views
        args, kwargs = Run(inputs).call(program.steps[0]) if program.steps else ([], {})
        values = program.values()
        expected = {one.name: tensor for one, tensor in zip(values, one_answer(program, blobs), strict=True)}
        masks = {one.name: mask for one in values if (mask := unspecified(one, blobs)) is not None}
        actual = {one.name: load(one.actual, blobs) for one in program.values() if one.actual}
        return StoredCase(case.id, case.op, case.tags, inputs, args, kwargs, expected, actual, masks)


def open_bundle(bundle: Name, *, rank: int = 0) -> OpenBundle:
    """Opens a bundle as a read-only mapping from ids to cases. Close it, or use it in a `with` block.

    Args:
        bundle: A path or URL.
        rank: Whose tensors to give, for cases that run on several ranks.

    Returns:
        A mapping whose values are `StoredCase`s. A case is read from the file each time that it is looked up.

    Raises:
        GoldenError: The bundle is missing or damaged. Looking up a case raises it too if the case is damaged or has no
            such rank.

    Example:
        with goldenstore.open_bundle("addmm.golden.h5") as cases:
            case = cases["addmm/basic[dtype=float16,form=call]"]
            print(torch.addmm(*case.args, **case.kwargs) - case.expected["output"])
    """
    return OpenBundle(bundle, rank)
