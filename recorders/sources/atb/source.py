"""Turns the rows of ATB's CSV case files into cases for `golden record`.

Most rows become a case whose outputs are computed and compared. A row that expects a status from one stage, such as
`I:ERROR_INVALID_TENSOR_DIM`, becomes a case that tests only whether ATB accepts or refuses the call.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.tensors import torch_dtype
from goldenstore.model.atb_step import PREFIX, AtbInput, AtbOutput, AtbStep
from goldenstore.model.case import Blob, Case, Program, Requirements
from goldenstore.model.dtypes import is_floating
from goldenstore.model.expectation import Raises
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import Draft, Plan, SourceOptions
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.references.atb.checking import check_row, error_by, means_the_same, walk
from goldenstore.recorders.references.atb.collective import Collective
from goldenstore.recorders.references.atb.data import Data, as_operand
from goldenstore.recorders.references.atb.kernels import atb_reference
from goldenstore.recorders.references.atb.names import WITHOUT_RULES
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.references.atb.rules.call import Operand
from goldenstore.recorders.references.atb.rules.row import (
    A2,
    A3,
    A5,
    FORMAT_NUMBERS,
    ND,
    NO_ERROR,
    P310,
    STAGES,
    Declared,
    Row,
    chip_of,
)
from goldenstore.recorders.sources.atb.casefile import case_id, read_case_file
from goldenstore.recorders.sources.atb.edge_cases import NO_EDGES, check_variant, contract_for
from goldenstore.recorders.sources.atb.tensorfile import file_digests, find_file, load_tensor, with_file_headers

_UNNAMED_SOCS = (A2, P310, A5)
_MOST_RANKS = 64


def case_file_plans(path: str, options: SourceOptions) -> Iterator[Plan]:
    """Yields a plan for each row of a case file. No tensor is generated until a plan is built."""
    for written in read_case_file(Path(path), options.folder):
        # Hashed before the headers are read, so that `_build` notices any change that comes after.
        digests, row = file_digests(written), with_file_headers(written)
        name, recipe = case_id(row, options.folder), f"{row.cells} {row.damage} {digests}"
        build = functools.partial(_build, replace(row, cells={}), name, options, digests)
        yield Plan(name, PREFIX + row.op, build, recipe, case_bytes(row, options.soc), portable=not any(digests))


def draft_row(row: Row, name: str, options: SourceOptions) -> Draft:
    """Builds the case for one row, with the id `name`. Raises `Unsupported` for a row that cannot become a case."""
    if row.op not in all_operations():
        raise Unsupported(f"there is no reference for {row.op}")
    # The seed leaves out the file's name, so that a copy of the file gives the same data.
    seed = f"{options.seed}/{row.name}/{row.position}"
    return (_staged_case if row.last_stage else _computed_case)(row, name, seed, options.soc)


def _build(row: Row, name: str, options: SourceOptions, digests: list[str | None]) -> list[Draft | Result]:
    damage = row.damage if STAGES.index(row.damaged_stage) <= STAGES.index(row.last_stage or "E") else ""
    if row.expected not in ("", NO_ERROR) and not row.last_stage:
        damage = damage or f"ExpectedError holds '{row.expected}' in the place of NO_ERROR or STAGE:STATUS"
    if damage and row.op not in WITHOUT_RULES:
        return [Result(name, PREFIX + row.op, "error", f"{row.place}: {damage}")]
    try:
        draft = draft_row(row, name, options)
    except Unsupported as lack:
        return [Result(name, PREFIX + row.op, "skipped", str(lack))]
    if any(digests) and file_digests(row) != digests:  # The case would be stored under the recipe of other data.
        return [Result(name, PREFIX + row.op, "error", f"{row.place}: an InTensorFile changed while recording")]
    return [draft]


def case_bytes(row: Row, soc: str | None = None) -> int:
    """The size of the tensors that the row's case holds, over all ranks."""
    if stage := row.last_stage:
        return 0 if stage == "C" else row.input_bytes * min(_rank_count(row), _MOST_RANKS)
    call = check_row(row, soc).call
    return sum(tensor.nbytes for tensor in [*call.inputs.values(), *call.results]) * _rank_count(row) if call else 0


def _rank_count(row: Row) -> int:
    # Ranks first communicate during set-up, so a row that stops earlier needs only one.
    together = isinstance(all_operations().get(row.op), Collective) and row.last_stage not in ("C", "I")
    ranks = row.params.get("rankSize")
    return int(ranks) if together and isinstance(ranks, int | float) and 1 <= ranks < 2**31 else 1


def _computed_case(row: Row, name: str, seed: str, soc: str | None) -> Draft:
    """The case for a row whose outputs are compared. The row is repaired first, if it needs to be."""
    verdict = check_row(row, soc)
    if (call := verdict.call) is None:
        raise Unsupported(f"the row is invalid: {verdict.reason}")
    for output in call.outputs.values():
        torch_dtype(output.dtype)  # Skips the row if torch lacks it.
    operation, operands = all_operations()[row.op], list(call.inputs.values())
    notes = {"repaired": verdict.reason} if verdict.status == "repaired" else {}
    from_files = {}
    for slot, operand in enumerate(operands):
        path = find_file(row, operand)
        if path is not None and (loaded := load_tensor(path, operand)) is not None:
            from_files[slot] = loaded
        elif operand.file:
            lack = "is absent" if path is None else "does not fit the repaired row"
            notes[f"input.{slot}"] = f"generated, because {Path(operand.file).name} {lack}"
    step = _step(verdict.row, call.soc, operands, list(call.outputs.values()), None)
    blobs: list[Blob] = []
    programs, first = [], list[torch.Tensor]()
    for rank in _ranks(row):
        tensors = operation.make_inputs(call, f"{seed}/{rank}")
        first = first or tensors
        tensors = [first[slot] if operands[slot].shared else tensor for slot, tensor in enumerate(tensors)]
        tensors = [from_files.get(slot, tensor) for slot, tensor in enumerate(tensors)]
        programs.append(_program(verdict.row, rank, tensors, step, blobs))
    socs = tuple(other for other in _named_socs(row, soc) if means_the_same(verdict, other))
    requires = Requirements(socs, {"cann": call.cann} if call.cann else {})
    tags = ("atb", "repaired") if verdict.status == "repaired" else ("atb",)
    contract = contract_for(operation, call)
    case = Case(name, PREFIX + row.op, tuple(programs), tags, requires, notes=notes, contract=contract)
    check = functools.partial(check_variant, socs, {operands[slot].name for slot in from_files})
    return Draft(case, blobs, {case.op: atb_reference(row.op, None if contract == NO_EDGES else check)})


def _staged_case(row: Row, name: str, seed: str, soc: str | None) -> Draft:
    """The case for a row that expects one status from one stage. The row is recorded as written, never repaired."""
    if soc and chip_of(soc) not in map(chip_of, row.socs or _UNNAMED_SOCS):
        raise Unsupported("the row's expected status is for another SoC")
    stage = row.expected[0]
    rules = walk(all_operations()[row.op], row, row.soc(soc))
    inputs = [
        _as_written(tensor, rules.stated.get(slot), f"input{slot}")
        for slot, tensor in enumerate(row.inputs if stage != "C" else ())
    ]
    outputs = None
    if row.outputs is not None and stage in "SE":
        stated = dict(enumerate(rules.call.outputs.values()))
        outputs = [_as_written(tensor, stated.get(slot), f"output{slot}") for slot, tensor in enumerate(row.outputs)]
    step = _step(row, row.soc(soc), inputs, outputs, stage)
    tensors = _staged_inputs(row, inputs, Data(seed), soc)
    raises = None if row.expected.endswith(NO_ERROR) else Raises("RuntimeError", f"{row.expected}:")
    blobs: list[Blob] = []
    programs = [
        msgspec.structs.replace(_program(row, rank, tensors, step, blobs), raises=raises) for rank in _ranks(row)
    ]
    socs = tuple(other for other in _named_socs(row, soc) if other != A3 or _like_910b(row, soc))
    # On the CPU, our rules answer in ATB's place. A status that they do not predict can be tested only on an NPU.
    written = Row(row.op, row.params, row.inputs if stage != "C" else (), row.outputs if stage in "SE" else None)
    foreseen = error_by(check_row(written, row.soc(soc)), stage)
    if raises is None and foreseen != NO_ERROR:
        raise Unsupported(f"the row is invalid: {check_row(row, soc).reason}")
    devices = () if raises is None or foreseen == row.expected else ("npu",)
    requires = Requirements(socs, devices=devices)
    case = Case(name, PREFIX + row.op, tuple(programs), ("atb",), requires, contract=NO_EDGES)
    return Draft(case, blobs, {case.op: atb_reference(row.op)}, only_accepted=True)


def _staged_inputs(row: Row, inputs: Sequence[Operand], data: Data, soc: str | None) -> list[torch.Tensor]:
    """The inputs for such a row. No value is judged, so most are zeros, which take no room in a bundle."""
    # ATB reads host tensors during set-up. They need valid values, or it would refuse them before it found the fault
    # that the row is about.
    call = check_row(row, soc).call if any(tensor.host for tensor in inputs) else None
    structured = all_operations()[row.op].inputs(call, data) if call else {}
    tensors = []
    for operand in inputs:
        if operand.host and call and operand.name in structured and call.inputs[operand.name].shape == operand.shape:
            tensors.append(as_operand(structured[operand.name], operand))
        elif is_floating(operand.dtype) or operand.numel > 2**16:
            tensors.append(torch.zeros(operand.shape, dtype=torch_dtype(operand.dtype)))
        else:
            tensors.append(data.declared(operand))
    return tensors


def _as_written(tensor: Declared, stated: Operand | None, name: str) -> Operand:
    """A tensor as the row declares it, with the name and role that the operation's rules give its position."""
    if tensor.format not in FORMAT_NUMBERS:
        raise Unsupported(f"there is no format {tensor.format}")
    torch_dtype(tensor.built_dtype)  # Skips the row if torch lacks it.
    known = stated or Operand("", (), name=name)
    facts = {**vars(tensor), "dtype": tensor.built_dtype, "format": tensor.built_format}
    return replace(known, **facts)


def _ranks(row: Row) -> range:
    if _rank_count(row) > _MOST_RANKS:
        raise Unsupported(f"a collective may have at most {_MOST_RANKS} ranks")
    return range(_rank_count(row))


def _step(
    row: Row, soc: str, inputs: Sequence[Operand], outputs: Sequence[Operand] | None, last_stage: str | None
) -> AtbStep:
    slots = {operand.name: slot for slot, operand in enumerate(inputs)}
    described_outputs = [
        AtbOutput(one.name, one.dtype, list(one.shape), FORMAT_NUMBERS[one.format], slots.get(one.alias or ""))
        for one in outputs or ()
    ]
    return AtbStep(
        # ATB ignores keys that it does not know, whereas a step would take `out` for an output tensor.
        params={key: value for key, value in row.params.items() if key != "out"},
        soc=soc,
        inputs=[AtbInput(one.name, FORMAT_NUMBERS[one.format], one.host) for one in inputs],
        outputs=None if outputs is None else described_outputs,
        last_stage=last_stage,
    )


def _program(row: Row, rank: int, tensors: Sequence[torch.Tensor], step: AtbStep, blobs: list[Blob]) -> Program:
    builder = ProgramBuilder()
    arguments = [
        builder.tensor(tensor, None if facts.format == FORMAT_NUMBERS[ND] else facts.format)
        for tensor, facts in zip(tensors, step.inputs, strict=True)
    ]
    if _rank_count(row) > 1:
        step = msgspec.structs.replace(step, params={**step.params, "rank": rank})
    builder.step(PREFIX + row.op, arguments, step.to_keywords(), None if step.last_stage else "output")
    return builder.finish(blobs)


def _named_socs(row: Row, requested: str | None) -> list[str]:
    socs = [requested] if requested else list(row.socs or _UNNAMED_SOCS)
    return list(dict.fromkeys([*socs, A3] if A2 in socs else socs))


def _like_910b(row: Row, requested: str | None) -> bool:
    """Whether the status that a row expects on an Atlas A2 (Ascend910B) also holds on an A3."""
    return requested == A3 or check_row(row, A3).error == check_row(row, A2).error
