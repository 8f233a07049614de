"""The options that decide how a case is run and judged. Commands, the API and pytest all take these, by these names."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from goldenstore.errors import UsageError
from goldenstore.recorders.references import all_references
from goldenstore.replay.atb.routes import ROUTES
from goldenstore.replay.options import ReplayOptions
from goldenstore.verdict import STANDARDS
from goldenstore.verdict.judging import Judging
from goldenstore.verdict.widening import load_widenings


def judging(
    standards: Sequence[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    widen: str | os.PathLike[str] | None = None,
) -> Judging:
    for name in standards:
        STANDARDS.require(name)
    if not all(tolerance is None or 0 <= tolerance < math.inf for tolerance in (rtol, atol)):
        raise UsageError("--rtol and --atol take a finite number, zero or more")
    asked = Judging(tuple(standards), rtol, atol)
    if widen is None:
        return asked
    if "calibrated" not in asked.names:
        raise UsageError("--widen applies to the calibrated standard alone; add --standard calibrated or leave it out")
    return Judging(tuple(standards), rtol, atol, os.fspath(widen), load_widenings(Path(widen)))


def replay_options(
    judging: Judging,
    *,
    device: str,
    device_defaults: bool,
    atb_route: str | None,
    kernels: Mapping[str, str],
    imports: Sequence[str],
    compile: bool,
    compile_backend: str | None,
    repeat: int,
    timeout: float,
) -> ReplayOptions:
    if atb_route and atb_route not in ROUTES:
        raise UsageError(f"--atb-route is one of {', '.join(ROUTES)}, not '{atb_route}'")
    if not all(isinstance(target, str) for target in kernels.values()):
        raise UsageError("kernels run in a worker process, so name each one as 'FILE.py:FUNC'")
    if not (repeat >= 1 and timeout > 0):
        raise UsageError("--repeat and --timeout take a number above zero")
    usual_backend = "torchair" if "npu" in device.lower() else "inductor"
    return ReplayOptions(
        device=device,
        device_defaults=device_defaults,
        atb_route=atb_route or "",
        judging=judging,
        kernels=dict(kernels),
        imports=tuple(imports),
        references=all_references,
        compile=compile_backend or (usual_backend if compile else None),
        repeat=repeat,
        timeout=timeout,
    )
