"""Records and self-checks a seeded sample of real ATK and TTK files, for a test and for the benchmark."""

import random
import tarfile
from typing import NamedTuple

from goldenstore import replay_bundle
from goldenstore.model.result import PASSING_STATUSES, Result
from goldenstore.recorders.drafting.draft import Plan, SourceOptions
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.recording import record_plans
from goldenstore.recorders.sources.cann.drafting import EQUIVALENT_TAG
from goldenstore.recorders.sources.cann.plans import plan_of, read_cases
from goldenstore.recorders.sources.cann.table import operator_map
from goldenstore.recorders.sources.listing import expand_source

TARGETS = {"ATK": 0.75, "TTK": 0.5}


class Outcome(NamedTuple):
    tool: str
    id: str
    status: str
    reason: str
    is_equivalent: bool

    @property
    def passes(self):
        return self.status in PASSING_STATUSES


def unpacked(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return folder


def sampled_outcomes(folder, scratch, sample, seed=0, every=1, most_bytes=16 << 20):
    """What became of `sample` cases from every `every`th file. A case that cannot be read counts as a small one."""
    source, plans, tools = SourceOptions(seed, folder=folder), [], {}
    entries = operator_map(())
    for kind, file, _ in list(expand_source(str(folder)))[::every]:
        cases = [x for x in read_cases(file, source) if isinstance(x, Result) or x.input_bytes <= most_bytes]
        chooser = random.Random(f"{seed} {cases[0].id}" if cases else 0)
        for case in chooser.sample(cases, min(sample, len(cases))):
            plans.append(Plan.without_case(case) if isinstance(case, Result) else plan_of(case, entries, source))
            tools[case.id] = "TTK" if kind == "ttk" else "ATK"
    bundle = scratch / "sample.h5"
    # A few cases make a vast output of a small input. They count as skipped.
    options = RecordOptions(source, max_case_bytes=8 * most_bytes, timeout=600)
    results = {result.id: result for result in record_plans(plans, ["sample"], bundle, options).cases}
    results |= {result.id: result for result in replay_bundle(bundle, device="cpu").cases}
    return [Outcome(tools[x.id], x.id, x.status, x.reason, EQUIVALENT_TAG in x.tags) for x in results.values()]
