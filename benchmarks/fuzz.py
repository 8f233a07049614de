"""Coverage-guided fuzzing of golden's own readers, with atheris. Anything but a `GoldenError` is a finding.

python benchmarks/fuzz.py suite -max_total_time=300

The targets are `suite`, `waivers`, `csv`, `bundle` (the file's bytes) and `description` (a case's JSON with its hashes
made right, as a forger would). A finding's input is left in the temporary folder that it names.
"""

import contextlib
import io
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["goldenstore"]):
    from goldenstore.bundle import Bundle, BundleWriter, Manifest
    from goldenstore.bundle.packing import pack_case
    from goldenstore.bundle.verifying import damaged_cases
    from goldenstore.errors import GoldenError
    from goldenstore.recorders.pipeline.options import RecordOptions
    from goldenstore.recorders.pipeline.plan_recording import record_plan
    from goldenstore.recorders.references.atb.operations import all_operations
    from goldenstore.recorders.sources.atb.source import case_file_plans
    from goldenstore.recorders.sources.listing import builtin_files, list_plans
    from goldenstore.recorders.sources.suites.grammar import read_suite
    from goldenstore.replay.known_failures.waivers import load_waivers

    all_operations()  # Imports the rules that a CSV row is checked by.

Target = tuple[list[bytes], Callable[[bytes], object]]

SUITE = b"""cases:
- {name: a, op: torch.add, matrix: {t: [half], s: [{name: x, n: [2]}]}, forms: [call], grad: true, tags: t,
   args: [{shape: $s.n, dtype: $t, uniform: [0, 1], strides: [2], offset: 1, format: 29}, {values: [1, .nan]}],
   kwargs: {alpha: {draw: [1, 2]}}, requires: {soc: 910B, torch: "2.1"}, settings: {jit_compile: true}}
- {name: b, op: torch.topk, args: [{shape: [5], dtype: int8, fill: 1, buffer: x}, 2]}
- {name: c, op: torch.neg, args: [&x {shape: [], pattern: arange}, *x], raises: {type: TypeError, match: a}}
"""


def through_file(path: Path, read: Callable[[Path], object]) -> Callable[[bytes], object]:
    def run(data: bytes) -> object:
        path.write_bytes(data)
        return read(path)

    return run


def read_bundle(data: bytes) -> object:
    with Bundle("bundle", io.BytesIO(data)) as bundle:
        return list(damaged_cases(bundle))


def target(name: str, folder: Path) -> Target:
    options = RecordOptions()
    if name == "suite":
        return [SUITE], through_file(folder / "s.yaml", read_suite)
    if name == "waivers":
        seed = b'waivers: [{case: [a], reason: b, soc: 910B, cann: ">=8,<9"}]'
        return [seed], through_file(folder / "w.yaml", load_waivers)
    if name == "csv":
        header, *rows = builtin_files()["atb"].read_bytes().splitlines(keepends=True)
        seeds = [header + row for row in rows[::3]]
        return seeds, through_file(folder / "c.csv", lambda path: list(case_file_plans(str(path), options.source)))

    (folder / "s.yaml").write_bytes(SUITE)
    plans = list_plans([str(folder / "s.yaml")], options.source)
    cases = [pack_case(recording) for plan in plans for recording in record_plan(plan, options)]

    def bundle_with(description: bytes) -> bytes:
        case = next((case for case in cases if case.entry.id.encode() in description), cases[0])
        with BundleWriter.create(folder / "b.h5", Manifest()) as writer:
            writer.add_packed(type(case)(case.entry, description, case.blobs))
        return (folder / "b.h5").read_bytes()

    if name == "bundle":
        return [bundle_with(cases[0].description)], read_bundle
    return [case.description for case in cases], lambda description: read_bundle(bundle_with(description))


def main() -> None:
    folder = Path(tempfile.mkdtemp(prefix="golden-fuzz-"))
    seeds, read = target(sys.argv[1], folder)
    (folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (folder / "corpus" / str(number)).write_bytes(seed)

    def attempt(data: bytes) -> None:
        with contextlib.suppress(GoldenError):
            read(data)

    limits = ["-timeout=30", "-rss_limit_mb=2048", "-seed=1", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], str(folder / "corpus"), *limits, *sys.argv[2:]], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
