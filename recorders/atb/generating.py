"""Draws rows that an operation accepts, or that break exactly one of its rules."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from goldenstore.errors import UsageError
from goldenstore.recorders.atb.casefile import with_cells
from goldenstore.recorders.atb.checking import check_row, row_of, walk
from goldenstore.recorders.atb.drawing import Drawing
from goldenstore.recorders.atb.operation import Operation
from goldenstore.recorders.atb.operations import all_operations
from goldenstore.recorders.atb.parameters import with_parameter
from goldenstore.recorders.atb.row import BF16, BOOL, F16, F32, I8, I32, I64, NZ, U8, Declared, Row, chip_of
from goldenstore.recorders.atb.rules import Rules

SMALL_BYTES = 2**20
_ATTEMPTS = 3000


def generate_rows(op: str, soc: str, count: int, drawing: Drawing, invalid: bool = False) -> list[Row]:
    operation = all_operations()[op]
    if chip_of(soc) not in operation.chips:
        raise UsageError(f"{op} does not run on {soc}; give --soc one of {', '.join(operation.chips)}")
    # ATB's `customize` is the operation's own generator, which its index and length inputs need.
    drawing.fills = drawing.fills or ["random" if type(operation).inputs is Operation.inputs else "customize"]
    rows = []
    for number in range(1, count + 1):
        row = _draw_row(operation, Row(op, outputs=None, socs=(soc,), name=f"{op}{number}"), drawing, invalid)
        rows.append(with_cells(replace(row, position=number, cells={"CaseNum": str(number), "TestType": "Function"})))
    return rows


def _draw_row(operation: Operation, blank: Row, drawing: Drawing, invalid: bool) -> Row:
    refusals: Counter[str] = Counter()
    smallest: tuple[int, Row] | None = None
    for attempt in range(_ATTEMPTS):
        params = {key: drawing.choice(values) for key, values in drawing.params.items()}
        rules = walk(operation, replace(blank, params=params), blank.soc(), drawing)
        if rules.breaches:
            refusals[rules.breaches[0].rule] += 1
            continue
        row: Row | None = row_of(rules, replace(blank, outputs=()))
        assert row is not None
        if drawing.input_counts and len(row.inputs) not in drawing.input_counts:
            refusals[f"these parameters need {len(row.inputs)} inputs, which in_num does not list"] += 1
            continue
        if (verdict := check_row(row)).status != "ok":
            refusals[verdict.reason] += 1
            continue
        if invalid and (row := _break_one_rule(row, rules, drawing)) is None:
            refusals["no single rule could be broken"] += 1
            continue
        size = sum(tensor.nbytes for tensor in (*row.inputs, *(row.outputs or ())))
        if size <= SMALL_BYTES or drawing.sizes:
            return row
        # Some operations have no small case.
        smallest = (size, row) if smallest is None or size < smallest[0] else smallest
        if attempt >= 30:
            return smallest[1]
    raise UsageError(
        f"no case of {blank.op} for {blank.soc()} was found in {_ATTEMPTS} draws; most often, "
        f"{refusals.most_common(1)[0][0]}. Allow other values or another SoC"
    )


def _break_one_rule(row: Row, rules: Rules, drawing: Drawing) -> Row | None:
    """A row that is `invalid`, and not merely in need of repair, on account of one breach."""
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
    # Many operations take an output of any shape on trust.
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
