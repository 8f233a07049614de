"""The JSON Schema of suites, with which editors complete and check them.

It is built from the reader's own tables of keys. The reader, not this schema, decides what is valid.
"""

from typing import Any

from goldenstore.model.device_kinds import BUILT_IN_DEVICES
from goldenstore.model.dtypes import ITEM_SIZES
from goldenstore.model.edge_families import SKIPPABLE
from goldenstore.model.settings import CHOICES
from goldenstore.model.soc import FAMILIES
from goldenstore.model.versions import PARTS
from goldenstore.recorders.drafting.npu_formats import FORMATS
from goldenstore.recorders.sources.suites.contract_keys import DIM_KEYS, LENGTH_FORMS
from goldenstore.recorders.sources.suites.grammar import CASE_KEYS, FORMS, INTERMEDIATES, SHARED_KEYS
from goldenstore.recorders.sources.suites.patterns import PATTERNS
from goldenstore.recorders.sources.suites.tensor_spec import TENSOR_KEYS

Schema = dict[str, Any]

_VARIABLE = {"type": "string", "pattern": r"\$"}
_ARGUMENT = {"$ref": "#/definitions/argument"}


def suite_schema() -> Schema:
    keys = _case_keys()
    case = {**_mapping({key: keys[key] for key in CASE_KEYS}), "required": ["name"]}
    top = {"cases": {"type": "array", "items": case}, "anchors": {}, **{key: keys[key] for key in SHARED_KEYS}}
    tensor_keys = _tensor_keys()
    argument = {
        "if": {"type": "object", "anyOf": [{"required": [key]} for key in ("shape", "values", "file")]},
        "then": _mapping({key: tensor_keys[key] for key in TENSOR_KEYS}),
        "else": {"items": _ARGUMENT, "additionalProperties": _ARGUMENT},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "golden suite",
        **_mapping(top),
        "required": ["cases"],
        "definitions": {"argument": argument},
    }


def _case_keys() -> dict[str, Schema]:
    versions = {part: _key(f"The oldest {part} that can run the case.", type="string") for part in PARTS}
    requires = {
        "soc": _words("SoC families. Binds NPUs only.", FAMILIES),
        "devices": _words("Device kinds.", BUILT_IN_DEVICES),
    }
    error = {"type": _key("The exception's class.", type="string"), "match": _key("Text or a regular expression.")}
    dim = _mapping({key: _whole("A whole number.") for key in DIM_KEYS})
    edges = _mapping({"skip": _words("The families, or single kinds of case, that are left out.", SKIPPABLE)})
    upstream = _mapping({"overwritten": _key("The backward call may write to them.", type="boolean")})
    return {
        "name": _key("Unique in the file, with the matrix values.", type=["string", "number"]),
        "op": _key("The operator, such as torch.addmm.", type="string"),
        "reference": _key("FILE.py:FUNC, the CPU reference of your own operator.", type="string"),
        "kernel": _key("FILE.py:FUNC, the kernel that replay --kernels-from runs.", type="string"),
        "dims": _key(
            "Named sizes, written $name, with their limits.",
            type="object",
            additionalProperties=_key("A size, or a size with limits.", **{**dim, "type": ["object", "integer"]}),
        ),
        "upstream": _key("The gradients of the results.", **upstream),
        "expected": _key("Your own results, as tensors with optional rtol and atol.", type=["object", "array"]),
        "intermediates": _key("float32: the kernel rounds only where the reference casts.", enum=list(INTERMEDIATES)),
        "requires": _key("What a host needs, or it skips the case.", **_mapping(requires | versions)),
        "settings": _key("Device options.", properties={name: {"examples": list(x)} for name, x in CHOICES.items()}),
        "tags": _words("Words that reports show.", []),
        "matrix": _key("Variables, written $name. Each combination is a case.", type="object"),
        "args": _key("Positional arguments.", type="array", items=_ARGUMENT),
        "kwargs": _key("Keyword arguments.", type="object", additionalProperties=_ARGUMENT),
        "forms": _words("How the operator is called.", FORMS),
        "agree": _key("The out form must match the plain call bit for bit.", type="boolean"),
        "grad": _key("Also check the gradients of floating inputs.", enum=[True, False, "out"]),
        "edges": _key("Also record derived edge cases.", **{**edges, "type": ["object", "boolean"]}),
        "ranks": _key("How many ranks make the call together.", type="integer", minimum=2),
        "before": _key("A call that each rank makes first, with 'op', 'args' and 'kwargs'.", type="object"),
        "after": _key("A call that each rank makes last, with 'op', 'args' and 'kwargs'.", type="object"),
        "raises": _key("The error that the call must raise.", **{**_mapping(error), "type": ["object", "string"]}),
    }


def _tensor_keys() -> dict[str, Schema]:
    sizes = {"type": ["array", "integer"], "items": {"anyOf": [{"type": "integer", "minimum": 0}, _VARIABLE]}}
    pair = {"type": "array", "minItems": 2, "maxItems": 2}
    indices = {
        "below": _whole("Every index is less than this."),
        "min": _whole("The smallest index."),
        "distinct": _key("No index is repeated.", type="boolean"),
        "padding": _key("The value that marks an unused index.", type="integer"),
    }
    lengths = {
        "sum": _whole("What each row adds up to."),
        "max": _whole("The greatest length."),
        "min": _whole("The shortest length."),
        "as": _key("How the parts of the sum are written.", enum=list(LENGTH_FORMS)),
    }
    return {
        "shape": _key("[] is 0-d.", **sizes),
        "dtype": _key("A torch dtype.", type="string", examples=list(ITEM_SIZES)),
        "uniform": _key("[low, high].", **pair),
        "normal": _key("[mean, deviation].", **pair),
        "fill": _key("One value."),
        "values": _key("Nested lists of the logical values."),
        "pattern": _key("Structured data.", examples=list(PATTERNS)),
        "file": _key("A .npy, .bin, .safetensors or .pt file under the suite's folder.", type="string"),
        "key": _key("Which tensor of the file.", type=["string", "integer"]),
        "indices": _key("Valid indices, in edge cases too.", **_mapping(indices)),
        "lengths": _key("Valid lengths, in edge cases too.", **_mapping(lengths)),
        "overwritten": _key("The kernel may leave anything in it.", type="boolean"),
        "contiguous": _key("Edge cases keep it contiguous, or only its rows.", enum=[True, False, "rows"]),
        "within": _key("[least, greatest]. Edge cases keep its values finite and in this range.", **pair),
        "strides": _key("In elements.", **sizes),
        "offset": _key("In elements.", type="integer", minimum=0),
        "format": _key("A torch_npu.Format name or number.", type=["string", "integer"], examples=list(FORMATS)),
        "buffer": _key("Tensors with the same name here share memory."),
        "host": _key("Keep the tensor on the host.", type="boolean"),
        "grad": _key("false leaves it out of the case's gradients.", type="boolean"),
    }


def _key(description: str, **schema: Any) -> Schema:
    """Returns the schema of a key whose value either fits `schema` or uses a matrix variable."""
    return {"description": description, "anyOf": [schema, _VARIABLE]}


def _whole(description: str) -> Schema:
    return _key(description, type="integer", minimum=0)


def _words(description: str, examples: Any) -> Schema:
    return _key(description, type=["array", "string"], items={"type": "string", "examples": list(examples)})


def _mapping(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}
