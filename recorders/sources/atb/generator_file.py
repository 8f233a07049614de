"""Reads the YAML files of ATB's own case generator: one document for each operation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from goldenstore.errors import SourceError
from goldenstore.files.yaml_file import Section, load_documents
from goldenstore.recorders.references.atb.names import full_name
from goldenstore.recorders.references.atb.rules.drawing import Drawing
from goldenstore.recorders.sources.atb.casefile import FILLS, torch_dtype_name

_Positive = Annotated[int, msgspec.Meta(ge=1)]
_Size = Annotated[int, msgspec.Meta(ge=0)]
_Weight = Annotated[float, msgspec.Meta(gt=0)]
_NotEmpty = msgspec.Meta(min_length=1)


class _Parameter(msgspec.Struct):
    key: str
    values: Annotated[list[Any], _NotEmpty]


class _Shapes(msgspec.Struct):
    dim_numbers: list[_Positive] = []
    dim_number_weights: list[_Weight] = []
    dim_values: list[Annotated[list[_Size], _NotEmpty]] = []
    dim_value_weights: list[_Weight] = []


class _Document(msgspec.Struct):
    op_name: str
    in_num: list[int] = []
    op_param: list[_Parameter] | None = None
    in_dtype: list[str] | None = None
    in_format: list[str] | None = None
    in_shape: _Shapes | None = None
    data_gen_range: list[str] | None = None
    data_gen_type: list[str] | None = None


def read_generator_file(path: Path, seed: int) -> Iterator[tuple[str, Drawing]]:
    """Yields each document's operation name, with a `Drawing` that prefers the values in that document."""
    documents = load_documents(path)
    if not any(documents):
        raise SourceError(f"{path} is empty; a generator file needs at least op_name")
    for number, content in enumerate(filter(None, documents), 1):
        if not isinstance(content, Section):
            raise SourceError(f"{path}: document {number} must be a mapping with op_name")
        content = content.with_keys(_Document.__struct_fields__)
        try:
            document = msgspec.convert(content, _Document)
            drawing = _drawing(document, f"{seed}/{number}")
        except (msgspec.ValidationError, ValueError, TypeError) as error:
            raise SourceError(f"{content.place()}: {error}") from error
        yield full_name(document.op_name), drawing


def _drawing(document: _Document, seed: str) -> Drawing:
    drawing, shapes = Drawing(seed), document.in_shape or _Shapes()
    drawing.params = {entry.key: msgspec.to_builtins(entry.values) for entry in document.op_param or ()}
    drawing.input_counts = document.in_num
    drawing.dtypes = [torch_dtype_name(name) for name in document.in_dtype or ()]
    drawing.formats = document.in_format or ()
    drawing.ranks = dict(_weighted(shapes.dim_numbers, shapes.dim_number_weights))
    intervals = _weighted(shapes.dim_values, shapes.dim_value_weights)
    drawing.sizes = [(min(ends[0], ends[-1]), max(ends[0], ends[-1]), weight) for ends, weight in intervals]
    drawing.bounds = [_bounds(text) for text in document.data_gen_range or ()]
    drawing.fills = document.data_gen_type or ()
    if unknown := set(drawing.fills) - set(FILLS):
        raise ValueError(f"data_gen_type holds {', '.join(sorted(unknown))} in the place of {', '.join(FILLS)}")
    return drawing


def _weighted(values: list[Any], weights: list[float]) -> list[tuple[Any, float]]:
    return list(zip(values, weights if len(weights) == len(values) else [1.0] * len(values), strict=True))


def _bounds(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError as error:
        raise ValueError(f"data_gen_range holds '{text}' in the place of low,high") from error
    return low, high
