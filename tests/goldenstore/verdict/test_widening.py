import json

import pytest
import torch

from goldenstore.errors import SourceError
from goldenstore.verdict.widening import Widening, load_widenings
from tests.support import golden, record_call, replay_case, write, write_bundle

TERMS = torch.linspace(-3, 3, 500)


def slightly_high(x):
    """Four float16 ULP or so above the true value."""
    return (x.float().exp() * 1.003).to(x.dtype)


@pytest.mark.parametrize(
    ("entries", "status"),
    [
        ([], "failed"),
        ([("torch.exp", ("float16",), 50)], "passed"),
        ([("torch.*", (), 50)], "passed"),
        ([("torch.exp", ("bfloat16",), 50)], "failed"),
        ([("torch.exp2", (), 50)], "failed"),
        ([("torch.exp", (), 1.01), ("*", (), 50)], "failed"),
    ],
)
def test_only_the_first_fitting_entry_widens(entries, status):
    widenings = tuple(Widening(*entry, "") for entry in entries)
    assert replay_case(record_call("torch.exp", TERMS.half()), slightly_high, widenings=widenings).status == status


def test_exact_outputs_stay_exact():
    result = replay_case(
        record_call("torch.clone", TERMS), lambda x: x * 1.0000002, widenings=(Widening("*", (), 1e6, ""),)
    )
    assert (result.status, "widened" in result.tags) == ("failed", False)


def test_the_report_says_what_was_widened(tmp_path):
    recordings = [record_call("torch.exp", TERMS.to(x), case_id=str(x)) for x in (torch.float16, torch.float32)]
    bundle = write_bundle(tmp_path / "exp.h5", recordings)
    kernel = write(tmp_path / "kernel.py", "def exp(x):\n    return (x.float().exp() * 1.003).to(x.dtype)\n")
    site = write(tmp_path / "site.yaml", "widen:\n  - {op: torch.exp, dtype: fp16, factor: 50, reason: table lookup}\n")
    words = ["--device", "cpu", "--kernel", f"torch.exp={kernel}:exp", "--widen", site, "--json", tmp_path / "r.json"]
    printed = golden("replay", bundle, *words).output
    half, single = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert (half["status"], single["status"]) == ("passed", "failed")
    assert half["notes"]["widened"] == "budget widened: torch.exp float16 x50 (table lookup)"
    assert half["notes"]["widened"] in printed
    assert f"--widen {site}" in single["rerun"]
    refused = golden("replay", bundle, *words, "--standard", "atb")
    assert (refused.exit_code, "calibrated standard alone" in refused.output) == (2, True)


def test_a_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "site.yaml"
    path.write_bytes("\ufeffWiden:\r\n- OP: torch.mm\r\n  Dtype: [Half, BF16]\r\n  factor: 1e1\r\n-\r\n".encode())
    assert load_widenings(path) == (Widening("torch.mm", ("float16", "bfloat16"), 10, ""),)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{op: torch.mm, factr: 2}", "line 2: unknown key 'factr'; did you mean 'factor'"),
        ("{op: torch.mm}", "line 2: 'factor' must be a number"),
        ("{op: torch.mm, factor: 0.5}", "'factor' must be a number from 1"),
        ("{op: torch.mm, factor: .inf}", "'factor' must be a number from 1"),
        ("{op: torch.mm, factor: .nan}", "'factor' must be a number from 1"),
        ("{factor: 2}", "'op' must name an operator"),
        ("{op: torch.mm, factor: 2, dtype: flaot16}", "did you mean 'float16'"),
        ("{op: torch.mm, factor: 2, dtype: int8}", "int8 outputs are exact"),
        ("torch.mm", "entry 1 is not a mapping"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, entry, message):
    with pytest.raises(SourceError, match=message):
        load_widenings(write(tmp_path / "site.yaml", f"widen:\n  - {entry}\n"))
