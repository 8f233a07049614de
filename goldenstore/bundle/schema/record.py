"""The base classes of the records that a bundle stores as JSON."""

import msgspec


class Record(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A JSON object. A field at its default value is left out, so the defaults are part of the format.

    Records form trees and never cycles, so the garbage collector need not track them.
    """


class TaggedRecord(Record):
    """A member of a union. Its JSON names the member in the field `type`."""

    @property
    def type(self) -> object:
        """The tag, which `msgspec.convert` looks for as an attribute."""
        return self.__struct_config__.tag
