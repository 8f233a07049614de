"""The part of msgspec that the data model needs, made from dataclasses. It encodes and validates nothing."""

import dataclasses
from dataclasses import field, replace
from typing import Any

__all__ = ["Struct", "field", "replace"]


class Struct:
    """Makes each subclass a dataclass. Class options that only affect encoding are ignored."""

    def __init_subclass__(cls, kw_only: bool = False, frozen: bool = False, **_encoding: Any) -> None:
        for name in cls.__annotations__:
            # msgspec gives each instance its own copy of an empty container. A dataclass must be told to.
            if isinstance(default := vars(cls).get(name), dict | list | set):
                setattr(cls, name, field(default_factory=default.copy))
        dataclasses.dataclass(cls, kw_only=kw_only, frozen=frozen)
