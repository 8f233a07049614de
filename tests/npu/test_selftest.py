"""`golden selftest` against the real torch_npu."""

import json

import pytest
import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.operators import Operators
from goldenstore.selftest.bench import Bench
from goldenstore.selftest.probes import cast_rounding, overflow
from tests.npu.test_device import npu
from tests.npu.test_replay import HOST_KERNELS, golden


def selftest(folder, *arguments, **environment):
    path = folder / "sent.json"
    finished = golden("selftest", "-k", "addmm/", "--json", path, *arguments, **environment)
    assert path.exists(), finished.stdout
    return finished, json.loads(path.read_text())


def test_a_healthy_card(tmp_path):
    finished, sent = selftest(tmp_path, *HOST_KERNELS, PRETEND_FORMATS="1")
    assert finished.returncode == 0, finished.stdout
    assert (sent["checks"][-1]["part"], sent["checks"][-1]["status"]) == ("npu:0", "ok")
    assert {probe["status"] for probe in sent["probes"]} == {"holds"}
    assert set(sent["summary"]) == {"passed"}
    assert sent["environment"]["soc"] == "Ascend910B"


def test_a_card_that_claims_to_saturate_and_has_no_bfloat16():
    """The stand-in computes on the CPU, whatever chip it pretends to be."""
    with npu() as device:
        device._family, device._saturates = "Ascend310P", True
        bench = Bench(device, Operators())
        assert overflow(torch.float16, bench) == (False, "saturates", "gives infinity")
        for probe in (overflow, cast_rounding):
            with pytest.raises(Unsupported, match="Ascend310P has no bfloat16"):
                probe(torch.bfloat16, bench)


def test_a_host_without_cann_still_has_a_file_to_send(tmp_path):
    finished, sent = selftest(tmp_path, LD_LIBRARY_PATH="")
    assert finished.returncode == 2
    assert "CANN's libraries were not found" in sent["checks"][-1]["detail"]
    assert not sent["complete"]
