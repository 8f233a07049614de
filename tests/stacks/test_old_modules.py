"""Modules are recorded and replayed on Python 3.10 with torch 2.1, and bundles pass between that stack and this."""

import os
import subprocess

import pytest
import torch

from tests.goldenstore.modules.ports import decoding, record, replay, tiny_lm, training
from tests.support import ROOT

ON_THE_OLD_STACK = """
import sys, torch
from tests.goldenstore.modules.ports import blamed, decoding, record, replay, tiny_lm, training

port = tiny_lm()
port.load_state_dict(torch.load(sys.argv[1] + "/weights.pt"))
assert replay(sys.argv[1] + "/new.h5", port, decoding, both=True).summary == {"passed": 84}
record(sys.argv[1] + "/old.h5", port, training)
port.layers[1].norm2.epsilon = 0.1
assert blamed(replay(sys.argv[1] + "/new.h5", port, decoding)) == {"layers.1.norm2"}
"""


def test_modules_are_judged_across_the_two_stacks(tmp_path):
    python = os.environ.get("GOLDEN_OLD_PYTHON") or pytest.skip("needs an old stack: `make test-stacks` installs it")
    record(tmp_path / "new.h5", model := tiny_lm(), decoding)
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    done = subprocess.run([python, "-c", ON_THE_OLD_STACK, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    assert replay(tmp_path / "old.h5", model, training).summary == {"passed": 55}
