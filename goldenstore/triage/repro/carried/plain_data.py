"""Turns a case into JSON and back without msgspec.

It goes by each object's own class and fields, so a new rule or a new field needs no change here. This is no stored
format: what a reproduction holds is read only by the copy of the classes that was written with it.
"""

import dataclasses
import importlib
from typing import Any

_PACKAGE = __name__.partition(".")[0]


def to_plain(item: Any) -> Any:
    """Describes structs, dataclasses, named tuples and containers with what `json.dumps` accepts."""
    kind = type(item)
    if dataclasses.is_dataclass(item):
        names = [field.name for field in dataclasses.fields(item)]
    else:
        names = getattr(item, "__struct_fields__", None) or getattr(item, "_fields", [])
    if names:
        fields = {name: to_plain(getattr(item, name)) for name in names}
        return {"module": kind.__module__.partition(".")[2], "class": kind.__name__, "fields": fields}
    if isinstance(item, dict):
        return {"dict": [[to_plain(key), to_plain(value)] for key, value in item.items()]}
    if isinstance(item, tuple):
        return {"tuple": list(map(to_plain, item))}
    return list(map(to_plain, item)) if isinstance(item, list) else item


def from_plain(plain: Any) -> Any:
    """Rebuilds what `to_plain` described."""
    match plain:
        case {"module": module, "class": name, "fields": fields}:
            kind = getattr(importlib.import_module(f"{_PACKAGE}.{module}"), name)
            return kind(**{field: from_plain(value) for field, value in fields.items()})
        case {"dict": pairs}:
            return dict(from_plain(pairs))
        case {"tuple": items}:
            return tuple(from_plain(items))
        case list():
            return list(map(from_plain, plain))
    return plain
