"""`replay_bundle`, which is `golden replay` as a Python function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from goldenstore.api.outcome import concluded, errors_without_credentials
from goldenstore.model.result import Report
from goldenstore.model.selection import with_exclusions
from goldenstore.options.kinds import Name, one_or_more
from goldenstore.recorders.references import all_references
from goldenstore.remote.opening import local_copies
from goldenstore.replay.engine import replay
from goldenstore.replay.known_failures.waivers import load_waivers
from goldenstore.replay.options import ReplayOptions


@errors_without_credentials()
def replay_bundle(
    bundles: Name | Sequence[Name],
    *,
    select: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    device: str = ReplayOptions.device,
    device_defaults: bool = False,
    atb_route: str | None = None,
    kernels: Mapping[str, str] | None = None,
    imports: Name | Sequence[Name] = (),
    compile: bool = False,
    compile_backend: str | None = None,
    repeat: int = ReplayOptions.repeat,
    timeout: float = ReplayOptions.timeout,
    standards: str | Sequence[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    widen: Name | None = None,
    soc: str | None = None,
    waivers: Name | None = None,
) -> Report:
    """Runs the cases of bundles on a device and judges their outputs, as `golden replay` does.

    Args:
        bundles: The path or URL of a bundle, or several.
        select: Replays only the cases whose id contains one of these texts, as `-k` does. Each must match a case.
        exclude: Leaves out the cases whose id contains one of these texts, as `--exclude` does.
        device: `npu:N`, `npu:0,npu:1`, `npu:all`, `cuda`, `paddle:PLACE`, or `cpu` for a self-check.
        device_defaults: Leaves HF32 and the other precision settings as the host has them, instead of pinning them.
        atb_route: How an NPU runs ATB cases: `test-library`, `torch_atb` or `torch_npu`. By default, the first of
            those that the host has.
        kernels: Your functions to run in the place of operators, such as `{"torch.addmm": "mine.py:addmm"}`. They are
            named and not passed, since they run in a worker process.
        imports: Modules or `.py` files that each worker imports first, so that they can register operators.
        compile: Runs each step through `torch.compile`.
        compile_backend: The backend to compile with, which implies `compile`. By default, `torchair` on an NPU and
            `inductor` elsewhere.
        repeat: How often to run each case. A case whose runs disagree is `flaky`.
        timeout: The seconds after which a case counts as `crashed`.
        standards: The pass rule, or several, of which the first decides. By default, `calibrated`.
        rtol: Judges by this fixed relative tolerance instead.
        atol: Judges by this fixed absolute tolerance instead.
        widen: A YAML file that widens the calibrated budget for some operators and dtypes.
        soc: The Ascend chip, such as `Ascend950`, whose documented arithmetic is allowed for. By default, that of the
            NPU, with which it must agree. It affects neither a case's `requires` nor the waivers.
        waivers: A YAML file of known failures, which are then `waived` and not bad.

    Returns:
        A report with one result for each case. A case that fails is in `report.bad()`, and does not raise.

    Raises:
        GoldenError: An argument, a bundle or the device cannot be used, the run was cut short, or every case was
            skipped.

    Example:
        report = goldenstore.replay_bundle("addmm.golden.h5", device="cpu", select="float16")
        for result in report.bad():
            print(result.id, result.reason)
    """
    # This comes first, while `locals()` holds just the arguments, so that each declared option is passed on by name.
    asked = ReplayOptions.from_user(locals(), all_references)
    patterns = with_exclusions(one_or_more(select), one_or_more(exclude))
    asked = replace(asked, patterns=patterns, waivers=load_waivers(Path(waivers)) if waivers else ())
    with local_copies(one_or_more(bundles), asked.patterns) as names:
        return concluded(replay(list(names), replace(asked, names=names)))
