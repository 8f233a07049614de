"""Writes a row's fields back as the text of its CSV cells, after a repair or a generator has changed them."""

import json
from dataclasses import replace

from goldenstore.recorders.references.atb.rules.row import BF16, F32, Declared, Row, chip_of

_ATB_DTYPES = {F32: "float", BF16: "bf16", "float64": "double"}


def with_cells(row: Row) -> Row:
    """The row, with its text brought up to date with its fields."""
    cells = {
        **row.cells,
        "CaseName": row.name,
        "OpName": row.op,
        "OpParam": json.dumps(row.params, separators=(",", ":")),
        **_tensor_cells("In", row.inputs),
        **_tensor_cells("Out", row.outputs),
        "DataGenType": ";".join(tensor.fill for tensor in row.inputs),
        "DataGenRange": ";".join(",".join(f"{bound:.12g}" for bound in tensor.bounds) for tensor in row.inputs),
        "InTensorFile": ";".join(tensor.file for tensor in row.inputs).rstrip(";"),
        # ATB's tester runs a row on Ascend910_93 only if it names Ascend910B.
        "SocVersion": ",".join(dict.fromkeys([*row.socs, *map(chip_of, row.socs)])),
        "ExpectedError": row.expected,
    }
    return replace(row, cells=cells)


def _tensor_cells(side: str, tensors: tuple[Declared, ...] | None) -> dict[str, str]:
    if tensors is None:
        return {side + column: "reserved" for column in ("Num", "DType", "Format", "Shape")}
    return {
        f"{side}Num": str(len(tensors)),
        f"{side}DType": ";".join(_ATB_DTYPES.get(tensor.dtype, tensor.dtype) for tensor in tensors),
        f"{side}Format": ";".join(tensor.format for tensor in tensors),
        f"{side}Shape": ";".join(",".join(map(str, tensor.shape)) for tensor in tensors),
    }
