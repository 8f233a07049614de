"""What the commands say when a bundle of modules and a program do not go together. None of these starts a program."""

import pytest
import torch

from tests.goldenstore.modules.ports import record
from tests.support import golden, write


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    record(folder / "model.h5", torch.nn.ReLU(), lambda model: model(torch.ones(2)))
    write(folder / "run.py", "raise SystemExit('this must not run')")
    return folder


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("replay model.h5 --device cpu", "golden replay model.h5 -- SCRIPT.py"),
        ("replay --device cpu -- model.h5", "golden replay model.h5 -- SCRIPT.py"),
        ("replay model.h5 --module-map run.py", "--module-map needs a program"),
        ("replay model.h5 --repeat 2 -- run.py", "--repeat does not apply with a program"),
        ("replay model.h5 model.h5 -- run.py", "against one bundle"),
        ("replay model.h5 -- walk.py", "walk.py: no such script"),
        ("replay model.h5 -k mlp -- run.py", "mlp"),
    ],
)
def test_a_mistake_is_refused_before_the_program_runs(folder, monkeypatch, words, message):
    monkeypatch.chdir(folder)
    done = golden(*words.split())
    assert done.exit_code == 2 and message in done.output
