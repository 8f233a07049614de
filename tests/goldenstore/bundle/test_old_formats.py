"""A case from a format-1 bundle keeps its meaning, its label and, when it is only copied, its digest."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from goldenstore.bundle import Bundle, BundleWriter, Manifest
from goldenstore.bundle.layout import FORMAT_VERSION
from goldenstore.bundle.packing import copy_case
from goldenstore.bundle.schema import format_1, translation
from goldenstore.errors import BundleError
from goldenstore.model.case import Case, Recording
from goldenstore.remote.opening import local_copies
from tests.servers import FileServer
from tests.support import golden, write_bundle

FIXTURES = Path(__file__).parents[2] / "fixtures"
OLD = FIXTURES / "format-1.h5"


def contents(path):
    with Bundle(path) as bundle:
        return {entry.id: (entry, bundle.read(number).case) for number, entry in enumerate(bundle.entries())}


def test_a_migrated_case_is_marked_and_has_all_that_was_stored():
    with Bundle(OLD) as bundle:
        for number, entry in enumerate(bundle.entries()):
            case = bundle.read(number).case
            assert (entry.format, case.migrated_from) == (1, 1)
            back = msgspec.convert(case, format_1.Case, from_attributes=True)
            assert back == msgspec.json.decode(bundle.description(number), type=format_1.Case)


def test_a_default_of_the_model_decides_nothing_that_is_read_or_written(monkeypatch):
    class Changed(Case):
        tags: tuple[str, ...] = ("changed",)

    monkeypatch.setattr(translation, "Case", Changed)
    for version in range(1, FORMAT_VERSION + 1):
        assert translation.decode_case(b'{"id":"a","op":"b","programs":[],"requires":{}}', version).tags == ()
    assert json.loads(translation.encode_case(Changed("a", "b", ())))["tags"] == ["changed"]


def test_merging_keeps_old_cases_as_they_are_beside_new_ones(tmp_path):
    with Bundle(OLD) as bundle:
        case, blobs = bundle.read(0)
        new = write_bundle(tmp_path / "new.h5", [Recording(replace(case, id="new", migrated_from=None), blobs)])
    merged, again = tmp_path / "merged.h5", tmp_path / "again.h5"
    assert golden("merge", OLD, new, "-o", merged).exit_code == 0
    assert golden("merge", merged, OLD, "-o", again).exit_code == 0
    assert contents(merged) == contents(again) == contents(OLD) | contents(new)
    entry, case = contents(again)["new"]
    assert (entry.format, case.migrated_from) == (FORMAT_VERSION, None)
    assert golden("verify", again).exit_code == golden("verify", OLD).exit_code == 0


def test_fetching_old_cases_keeps_their_digests(tmp_path):
    (tmp_path / "served").mkdir()
    shutil.copy(OLD, tmp_path / "served" / "old.h5")
    with FileServer(tmp_path / "served") as server:
        try:
            assert golden("pull", f"{server.url}/old.h5", "-o", tmp_path / "whole.h5").exit_code == 0
            with local_copies([f"{server.url}/old.h5"], ["budget"]) as copies:
                (part,) = map(contents, copies)
        finally:
            server.shutdown()
    assert (tmp_path / "whole.h5").read_bytes() == OLD.read_bytes()
    assert len(part) == 5 and part == {name: held for name, held in contents(OLD).items() if "budget" in name}


def test_a_saved_failure_stays_marked_as_migrated(tmp_path):
    kernel, saved = tmp_path / "kernel.py", tmp_path / "saved.h5"
    kernel.write_text("def neg(x):\n    return x.clone()\n")
    ran = golden(
        "replay", OLD, "-k", "gaps", "--device", "cpu", "--kernel", f"torch.neg={kernel}:neg", "--save-failures", saved
    )
    assert ran.exit_code == 1, ran.output
    ((entry, case),) = contents(saved).values()
    assert (entry.format, case.migrated_from) == (FORMAT_VERSION, 1)
    assert case.programs[0].values()[0].actual is not None


@pytest.mark.parametrize(
    ("version", "extra", "complaint"),
    [
        (0, b"", "format version"),
        (FORMAT_VERSION + 1, b"", "format version"),
        (1, b',"migrated_from":1', "unknown field"),
    ],
)
def test_a_case_that_is_not_of_its_listed_format_is_refused(tmp_path, version, extra, complaint):
    with Bundle(OLD) as bundle, BundleWriter.create(tmp_path / "b.h5", Manifest()) as writer:
        packed = copy_case(bundle, 0)
        description = packed.description[:-1] + extra + b"}"
        writer.add_packed(replace(packed, entry=replace(packed.entry, format=version), description=description))
    with pytest.raises(BundleError, match=complaint):
        contents(tmp_path / "b.h5")
