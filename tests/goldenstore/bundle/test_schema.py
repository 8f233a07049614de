"""The stored schema of each format version is pinned, and the model can hold all of it.

`python -m tests.goldenstore.bundle.test_schema` rewrites the pin of the newest version, which is not yet released.
"""

from pathlib import Path

import msgspec
import pytest
from msgspec import inspect

from goldenstore.bundle.layout import FORMAT_VERSION, Entry, Manifest
from goldenstore.bundle.schema.migrations import FORMATS, MIGRATIONS
from goldenstore.model.case import Case

FIXTURES = Path(__file__).parents[2] / "fixtures"


def spelled(kind, records):
    """A type as text. Each record that it mentions, at any depth, is added to `records`."""
    if isinstance(kind, inspect.StructType):
        name = kind.cls.__name__
        if name not in records:
            records[name] = kind
            for field in kind.fields:
                spelled(field.type, records)
        assert records[name].cls is kind.cls, f"two versions of {name} are in use; redefine the records that hold it"
        return name
    if isinstance(kind, inspect.UnionType):
        return " | ".join(sorted(spelled(member, records) for member in kind.types))
    if isinstance(kind, inspect.LiteralType):
        return f"one of {sorted(kind.values)}"
    if isinstance(kind, inspect.DictType):
        return f"map[{spelled(kind.key_type, records)}, {spelled(kind.value_type, records)}]"
    if isinstance(kind, inspect.VarTupleType):
        return f"array[{spelled(kind.item_type, records)}]"
    scalars = {"NoneType": "null", "BoolType": "bool", "IntType": "int", "FloatType": "float", "StrType": "str"}
    return scalars[type(kind).__name__]


def records_of(*roots):
    records = {}
    for kind in inspect.multi_type_info(roots):
        spelled(kind, records)
    return records


def stored_records(version):
    return records_of(FORMATS[version].Manifest, FORMATS[version].Entry, FORMATS[version].Case)


def pin_of(version):
    lines = []
    for name, record in sorted(stored_records(version).items()):
        tag = f", {record.tag_field}={record.tag}" if record.tag else ""
        unknown = "refused" if record.forbid_unknown_fields else "ignored"
        lines.append(f"{name}: {'array' if record.array_like else 'object'}{tag}, unknown fields {unknown}")
        for field in record.fields:
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            shown = "" if field.required else f" = {msgspec.json.encode(default).decode()}"
            lines.append(f"  {field.encode_name}: {spelled(field.type, {})}{shown}")
    return "\n".join(lines) + "\n"


def attributes(records):
    """What copying by attribute name relies on. Defaults and stored names play no part in it."""
    tags = {(name, "tag", record.tag) for name, record in records.items()}
    return tags | {(name, one.name, spelled(one.type, {})) for name, record in records.items() for one in record.fields}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_names_types_tags_and_defaults_are_as_pinned(version):
    assert pin_of(version) == (FIXTURES / f"format-{version}.schema.txt").read_text()


def test_the_model_has_the_fields_of_the_newest_format_and_no_others():
    assert attributes(records_of(Manifest, Entry, Case)) == attributes(stored_records(FORMAT_VERSION))


def test_the_model_and_the_formats_share_no_class():
    model = {record.cls for record in records_of(Manifest, Entry, Case).values()}
    assert not model & {record.cls for version in FORMATS for record in stored_records(version).values()}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_every_old_field_has_a_place_in_the_next_format(version):
    """A migration copies by attribute name, so it would drop any other field without a word."""
    old, new = ({(name, field) for name, field, _ in attributes(stored_records(n))} for n in (version, version + 1))
    assert version in MIGRATIONS and old <= new


if __name__ == "__main__":
    (FIXTURES / f"format-{FORMAT_VERSION}.schema.txt").write_text(pin_of(FORMAT_VERSION))
