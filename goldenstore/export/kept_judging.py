"""`golden judge` without a folder: holds the device's outputs that a bundle keeps to its CPU references."""

import time
from collections.abc import Sequence

import goldenstore
from goldenstore.bundle import Bundle, Entry
from goldenstore.errors import UsageError
from goldenstore.execution.kept_outputs import OVERWRITTEN_NOTE, kept_outputs
from goldenstore.model.case import Recording
from goldenstore.model.chip_arithmetic import arithmetic_entry
from goldenstore.model.compact_list import CompactList
from goldenstore.model.progress import Progress
from goldenstore.model.result import Report, Result
from goldenstore.model.run_order import CHANGED_NOTE
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from goldenstore.verdict.output_facts import add_output_facts


def judge_bundle(bundle: Bundle, cases: Sequence[tuple[int, Entry]], judging: Judging, progress: Progress) -> Report:
    """Judges the selected `cases`, each given as its number and listing entry, in the bundle's order."""
    started = time.perf_counter()
    if not any(_has_outputs(bundle.read(number)) for number, _ in cases):
        raise UsageError(
            f"{bundle.name} holds no device's outputs. Make it with `golden capture --outputs` or `golden replay "
            "--save-outputs`, or name the FOLDER in which your program wrote its outputs."
        )
    judge, results = Judge(judging), CompactList(Result)
    progress.begin(entry.bytes for _, entry in cases)
    for position, (number, entry) in enumerate(cases):
        result = judge_kept(bundle.read(number), judge)
        result.bundle, result.digest, result.run_with = bundle.name, entry.digest, judging.conditions()
        results.put(position, result)
        progress.saw(result)
        progress.advance(entry.bytes)
    environment = {
        "golden": goldenstore.__version__,
        "standard": ", ".join(judging.names),
        "device": "outputs kept in the bundle",
        **arithmetic_entry(judging.soc),
    }
    return Report("judge", results, environment, seconds=round(time.perf_counter() - started, 3))


def judge_kept(recording: Recording, judge: Judge) -> Result:
    """The result of one case, going by the outputs that it holds."""
    case, blobs = recording
    result = Result(case.id, case.op, "skipped", "the device's outputs were not kept", case.tags, dict(case.notes))
    result.set_inputs(case.programs[0])
    if not _has_outputs(recording):
        return result
    program, seen = kept_outputs(recording)
    verdict = judge.verdict(case, program, blobs, seen)
    result.status, result.reason = verdict.status, verdict.reason or verdict.doubt
    result.outputs = tuple(verdict.findings)
    verdict.add_details(result)
    add_output_facts(result, program, blobs, seen)
    if seen.mode:
        result.notes["mode"] = f"judged with {seen.mode} operands in matrix products"
    if len(program.values()) < len(case.programs[0].values()):
        result.notes["unchecked"] = "some outputs were not kept, such as a dump's gradients, and went unchecked"
    if OVERWRITTEN_NOTE in case.notes:
        complaint = f"{case.notes[OVERWRITTEN_NOTE]}: the operator changed an input that it should only read"
        result.add_to_reason(complaint + "; " * bool(result.reason))
        result.status = "failed"
    elif CHANGED_NOTE in case.notes and result.status == "passed":
        # A kernel that works in place through a pointer looks just like a stray write, so this is no failure.
        result.status = "inconclusive"
        result.reason = f"it is right for the inputs that it got, but {case.notes[CHANGED_NOTE]}"
    return result


def _has_outputs(recording: Recording) -> bool:
    programs = recording.case.programs
    return len(programs) == 1 and any(value.actual for value in programs[0].values())
