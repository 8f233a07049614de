"""Generates ATB rows from the operations' rules: valid ones, or ones that break exactly one rule."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from goldenstore.errors import UsageError
from goldenstore.recorders.references.atb.checking import check_row, row_of, walk
from goldenstore.recorders.references.atb.names import full_name, misnaming
from goldenstore.recorders.references.atb.operation import Operation
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.references.atb.rules.cells import with_cells
from goldenstore.recorders.references.atb.rules.drawing import Drawing
from goldenstore.recorders.references.atb.rules.parameters import with_parameter
from goldenstore.recorders.references.atb.rules.row import (
    BF16,
    BOOL,
    CHIPS,
    F16,
    F32,
    I8,
    I32,
    I64,
    NZ,
    U8,
    Declared,
    Row,
    chip_of,
)
from goldenstore.recorders.references.atb.rules.statements import Rules
from goldenstore.recorders.sources.atb.generator_file import read_generator_file

SMALL_BYTES = 2**20
_ATTEMPTS = 3000


def generate(targets: Sequence[str], soc: str | None, count: int, seed: int, invalid: bool = False) -> list[Row]:
    """Generates the rows of a new case file.

    Args:
        targets: Operation names, `all`, or generator files. With a generator file, names pick among its documents.
        soc: The SoC family to generate for, or None to choose one that has each operation.
        count: The number of rows for each operation.
        seed: The seed of all random choices.
        invalid: Whether each row should break one rule, and expect ATB's error for it.
    """
    files = [Path(target) for target in targets if target.lower().endswith((".yaml", ".yml"))]
    named = [_operation_name(target) for target in targets if Path(target) not in files and target != "all"]
    if files:
        documents = [document for file in files for document in read_generator_file(file, seed)]
        # ATB's own file ends with a template.
        jobs = [(_operation_name(op), drawing) for op, drawing in documents if op not in ("Demo", "DemoOperation")]
        if missing := set(named) - {op for op, _ in jobs}:
            raise UsageError(f"{files[0]} has no document for {', '.join(sorted(missing))}")
    else:
        jobs = [(op, Drawing(f"{seed}/{op}")) for op in all_operations()]
    if named and "all" not in targets:
        jobs = [(op, drawing) for op, drawing in jobs if op in named]
    present = [job for job in jobs if not soc or chip_of(soc) in all_operations()[job[0]].chips or job[0] in named]
    rows = [row for op, drawing in present or jobs for row in generate_rows(op, soc, count, drawing, invalid)]
    return [replace(row, cells={**row.cells, "CaseNum": str(number)}) for number, row in enumerate(rows, 1)]


def _operation_name(typed: str) -> str:
    if mistake := misnaming(typed):
        raise UsageError(mistake)
    if (op := full_name(typed)) not in all_operations():
        raise UsageError(f"golden has no rules for ATB's {op}; `all` stands for every operation that it has them for")
    return op


def generate_rows(op: str, soc: str | None, count: int, drawing: Drawing, invalid: bool = False) -> list[Row]:
    """Generates `count` rows for one operation. Without `soc`, it takes the first of `CHIPS` that has the operation."""
    operation = all_operations()[op]
    soc = soc or next(chip for chip in CHIPS if chip in operation.chips)
    if chip_of(soc) not in operation.chips:
        raise UsageError(f"{op} does not run on {soc}; give --soc one of {', '.join(operation.chips)}")
    # ATB's `customize` is the operation's own generator, which its index and length inputs need.
    drawing.fills = drawing.fills or ["random" if type(operation).inputs is Operation.inputs else "customize"]
    rows = []
    for number in range(1, count + 1):
        row = _draw_row(operation, Row(op, outputs=None, socs=(soc,), name=f"{op}{number}"), drawing, invalid)
        rows.append(with_cells(replace(row, position=number, cells={"TestType": "Function"})))
    return rows


def _draw_row(operation: Operation, blank: Row, drawing: Drawing, invalid: bool) -> Row:
    """Draws until a row satisfies the rules, preferring one with at most `SMALL_BYTES` of tensors."""
    refusals: Counter[str] = Counter()
    large = []
    for attempt in range(_ATTEMPTS):
        # If the generator file's sizes keep failing, later attempts use the sizes that the operation suggests.
        drawing.insistent = attempt < _ATTEMPTS // 10
        drawn = _attempt(operation, blank, drawing, invalid)
        if isinstance(drawn, str):
            refusals[drawn] += 1
        elif _size(drawn) <= SMALL_BYTES or drawing.sizes:
            return drawn
        else:
            large.append(drawn)
        if large and attempt >= 30:
            return min(large, key=_size)
    raise UsageError(
        f"no case of {blank.op} for {blank.soc()} was found in {_ATTEMPTS} draws; most often, "
        f"{refusals.most_common(1)[0][0]}. Allow other values or another SoC"
    )


def _attempt(operation: Operation, blank: Row, drawing: Drawing, invalid: bool) -> Row | str:
    """Draws once, and returns the row or the reason why it cannot be used."""
    params = {key: drawing.choice(values) for key, values in drawing.params.items()}
    rules = walk(operation, replace(blank, params=params), blank.soc(), drawing)
    for breach in rules.breaches:
        if breach.repair is None:
            return breach.rule
    row = row_of(rules, replace(blank, outputs=()))
    if drawing.input_counts and len(row.inputs) not in drawing.input_counts:
        return f"the parameters need {len(row.inputs)} inputs, which in_num does not list"
    if (verdict := check_row(row)).status != "ok":
        return verdict.reason
    return (_break_one_rule(row, rules, drawing) or "no single rule could be broken") if invalid else row


def _size(row: Row) -> int:
    return row.input_bytes + sum(tensor.nbytes for tensor in row.outputs or ())


def _break_one_rule(row: Row, rules: Rules, drawing: Drawing) -> Row | None:
    """Alters a valid row so that it breaks exactly one rule and cannot be repaired. Returns None if that fails."""
    kind = drawing.choice([_bad_parameters, _bad_parameters, _bad_inputs, _bad_inputs, _bad_outputs, _bad_counts])
    candidates = list(kind(row, rules))
    drawing.shuffle(candidates)
    for candidate in candidates:
        verdict = check_row(candidate)
        if verdict.status == "invalid" and len(verdict.breaches) == 1:
            return replace(candidate, expected=verdict.error)
    return None


def _bad_parameters(row: Row, rules: Rules) -> Iterator[Row]:
    for key, value in rules.bad_values:
        yield replace(row, params=with_parameter(row.params, key, value))
    yield replace(row, params={**row.params, "rsv": [1]})


def _bad_inputs(row: Row, rules: Rules) -> Iterator[Row]:
    return (replace(row, inputs=tensors) for tensors in _one_altered(row.inputs))


def _bad_outputs(row: Row, rules: Rules) -> Iterator[Row]:
    # Output shapes are left alone, because many operations do not check them.
    return (replace(row, outputs=tensors) for tensors in _one_altered(row.outputs or (), reshape=False))


def _bad_counts(row: Row, rules: Rules) -> Iterator[Row]:
    yield replace(row, inputs=row.inputs[:-1])
    yield replace(row, inputs=(*row.inputs, Declared(F16, (1,), fill="random")))


def _one_altered(tensors: tuple[Declared, ...], reshape: bool = True) -> Iterator[tuple[Declared, ...]]:
    for slot, tensor in enumerate(tensors):
        shape = tensor.shape
        resized = [(*shape[:axis], size + 1, *shape[axis + 1 :]) for axis, size in enumerate(shape)]
        for altered in (
            *(replace(tensor, dtype=dtype) for dtype in (F16, BF16, F32, I8, U8, I32, I64, BOOL)),
            *(replace(tensor, format=NZ) for _ in shape[1:2]),
            *(replace(tensor, shape=sizes) for sizes in (*resized, (2, *shape), shape[1:]) if sizes and reshape),
        ):
            yield (*tensors[:slot], altered, *tensors[slot + 1 :])
