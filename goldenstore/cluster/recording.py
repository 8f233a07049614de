"""`golden record --ray`: nodes record plans, and send back the journal files that they wrote."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from goldenstore.cluster.resource import Resource
from goldenstore.cluster.scratch import scratch_folder, scratch_path
from goldenstore.cluster.tasks import GivenUp, Task, run_batches, split
from goldenstore.errors import BundleError, ClusterError
from goldenstore.files.code_copy import CodeCopy
from goldenstore.model.result import Result
from goldenstore.recorders.pipeline.job_recording import Job
from goldenstore.recorders.pipeline.jobs import JobEvents, Recorder, record_here
from goldenstore.recorders.pipeline.journal import Kept
from goldenstore.recorders.pipeline.reuse import has_reference_plugins, own_code_digest

_PLAN_BYTES = 1 << 18
"""Added to a plan's input bytes when batches are balanced, to stand for the fixed cost of any plan."""


def record_on_ray(jobs: Sequence[Job], recorder: Recorder) -> JobEvents:
    """Records jobs on the cluster. A job that needs this host's files, such as the old bundle, is recorded here."""
    sent = [job for job in jobs if job.plan.portable and job.earlier is None]
    if sent:
        plans = [*recorder.verified, *(job.plan for job in sent)]
        code = CodeCopy.of([*recorder.options.imports, *(plan.code for plan in plans)])
        call = functools.partial(_record_on_node, recorder, code, _torch_release(), own_code_digest())
        cores = Resource("CPU")
        batches = split(sent, lambda job: job.plan.input_bytes + _PLAN_BYTES, sum(cores.capacities()))
        for batch, outcome in run_batches(batches, lambda batch: [Task(batch, functools.partial(call, batch))], cores):
            if isinstance(outcome, GivenUp):
                kept = {job.number: [Kept(Result(job.plan.id, job.plan.op, "error", outcome.reason))] for job in batch}
            else:
                kept, files = outcome
                _adopt(files, recorder.journal)
            yield from ((job, one) for job in batch for one in [*kept[job.number], None])
    numbers = {job.number for job in sent}
    yield from record_here([job for job in jobs if job.number not in numbers], recorder)


def _adopt(files: dict[str, bytes], journal: Path) -> None:
    """Writes the journal files that a node sent into this host's journal."""
    try:
        for name, content in files.items():
            (journal / name).write_bytes(content)
    except OSError as error:
        raise BundleError(f"cannot write in {journal}: {error.strerror}; --resume will go on") from error


def _torch_release() -> str:
    return metadata.version("torch").partition("+")[0]


def _record_on_node(
    recorder: Recorder, code: CodeCopy, torch_release: str, golden_digest: str, jobs: list[Job]
) -> tuple[dict[int, list[Kept]], dict[str, bytes]]:
    if _torch_release() != torch_release:
        raise ClusterError(f"it has torch {_torch_release()}, and a bundle has one version; install {torch_release}")
    if own_code_digest() != golden_digest:
        raise ClusterError("its golden has this version but other code, and could give other values; install this one")
    # Cases must not be reused when a reference plug-in is installed. The driver computed the recipes, and may have no
    # plug-in itself.
    if has_reference_plugins():
        jobs = [job._replace(recipe="") for job in jobs]
    kept: dict[int, list[Kept]] = {job.number: [] for job in jobs}
    with scratch_folder(scratch_path()) as journal, code.unpacked(journal / "code"):
        here = recorder._replace(options=replace(recorder.options, jobs=1), journal=journal)
        for job, one in record_here(jobs, here):
            if one:
                kept[job.number].append(one)
        return kept, {file.name: file.read_bytes() for file in journal.glob("*.journal")}
