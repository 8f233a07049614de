"""What a release has offered stays on offer. Add to `fixtures/offered.txt`, and never take from it.

`python -m tests.end_to_end.test_released` prints what is offered today.
"""

import dataclasses
import importlib
import inspect
import io
import json
import typing
from pathlib import Path

import click
import msgspec

import goldenstore
from goldenstore import pytest_plugin
from goldenstore.api.reading import StoredCase
from goldenstore.bundle import Bundle
from goldenstore.bundle.layout import FORMAT_VERSION
from goldenstore.cli import COMMANDS, ls, ops
from goldenstore.model import result
from goldenstore.model.settings import CHOICES
from goldenstore.recorders.sources.suites.grammar import CASE_KEYS
from goldenstore.recorders.sources.suites.patterns import PATTERNS
from goldenstore.recorders.sources.suites.tensor_spec import TENSOR_KEYS
from goldenstore.replay.atb.routes import ROUTES
from goldenstore.replay.devices import DEVICES
from goldenstore.replay.doctor import HostCheck
from goldenstore.replay.known_failures import waivers
from goldenstore.reports import changes, csv_report
from goldenstore.reports.grouping import Group
from goldenstore.reports.json_report import dump_json
from goldenstore.verdict import STANDARDS
from tests.support import replay_case

FIXTURES = Path(__file__).parents[1] / "fixtures"


def _report_fields():
    file = io.BytesIO()
    dump_json(result.Report("replay", []), file)
    return json.loads(file.getvalue())


def offered():
    for name in COMMANDS:
        yield f"golden {name}"
        for option in importlib.import_module(f"goldenstore.cli.{name}").command.params:
            yield from (f"golden {name} {flag}" for flag in option.opts if isinstance(option, click.Option))
    for name in goldenstore.__all__:
        yield f"goldenstore.{name}"
        if inspect.isfunction(function := getattr(goldenstore, name)):
            for place, parameter in enumerate(inspect.signature(function).parameters.values()):
                position = "" if parameter.kind >= parameter.KEYWORD_ONLY else f"{place}:"
                yield f"goldenstore.{name}({position}{parameter.name})"
    yield from (f"stored case {field.name}" for field in dataclasses.fields(StoredCase))
    for name, record in vars(result).items():
        if isinstance(record, type) and issubclass(record, msgspec.Struct):
            yield from (f"JSON {name} {field}" for field in record.__struct_fields__)
    yield from (f"pytest --golden-{name}" for name in pytest_plugin.OPTIONS)
    tables = {
        "JSON Report": _report_fields(),
        "JSON Group": Group("", "", "", []).fields(),
        "JSON ls": ls.FIELDS,
        "JSON diff": changes.Change.__struct_fields__,
        "JSON doctor": HostCheck.__struct_fields__,
        "JSON ops": ops.Operator.__struct_fields__,
        "CSV column": csv_report.COLUMNS,
        "status": typing.get_args(result.Status),
        "kind of change": changes.KINDS,
        "case key": CASE_KEYS,
        "tensor key": TENSOR_KEYS,
        "waiver key": waivers.KEYS,
        "pattern": PATTERNS,
        "setting": CHOICES,
        "standard": STANDARDS.names(),
        "device": DEVICES.names(),
        "ATB route": ROUTES,
    }
    for kind, names in tables.items():
        yield from (f"{kind} {name}" for name in names)


def test_nothing_is_withdrawn_and_nothing_new_goes_unlisted():
    assert set((FIXTURES / "offered.txt").read_text().splitlines()) == set(offered())


def test_a_bundle_of_each_format_version_opens_and_still_judges():
    for version in range(1, FORMAT_VERSION + 1):
        with Bundle(FIXTURES / f"format-{version}.h5") as bundle:
            recordings = {entry.id: bundle.read(number) for number, entry in enumerate(bundle.entries())}
            assert bundle.format_version == version
            assert {replay_case(recording).status for recording in recordings.values()} == {"passed"}
            assert replay_case(recordings["format/budget[dtype=float16]"], lambda x, y: x @ y * 1.01).status == "failed"


if __name__ == "__main__":
    print("\n".join(dict.fromkeys(offered())))
