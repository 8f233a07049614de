"""Starts the program that `golden capture` observes, in a process of its own that keeps the user's terminal."""

import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from goldenstore.errors import UsageError
from goldenstore.recorders.capture import entry

_SITECUSTOMIZE = """\
import pathlib, runpy
runpy.run_path({entry!r})["start_in_child"](pathlib.Path({spool!r}), {prefix!r})
"""


def program_words(command: Sequence[str]) -> list[str]:
    """Checks the user's command, and returns it as `SCRIPT ARGS` or `-m MODULE ARGS`, with no `python` in front."""
    words = list(command)
    if len(words) > 1 and re.fullmatch(r"python[\d.]*", words[0]):
        del words[0]
    if not Path(words[0]).is_file() and (installed := shutil.which(words[0])) and _is_python_script(Path(installed)):
        words[0] = installed  # A command that pip installed, such as `torchrun`.
    if not (words[1:] if words[0] == "-m" else Path(words[0]).is_file()):
        raise UsageError(f"{words[0]}: no such script. Put SCRIPT.py or -m MODULE after --, then its arguments.")
    return words


def _is_python_script(path: Path) -> bool:
    with path.open("rb") as file:
        # pip starts a script through `sh` when the path of Python is too long for the first line.
        return re.match(rb"#!.*python|#!/bin/sh\n'''exec' .*python", file.read(4096)) is not None


def program_name(words: Sequence[str]) -> str:
    return words[1] if words[0] == "-m" else Path(words[0]).stem


def run_observed(words: Sequence[str], spool: Path, environment: Mapping[str, str]) -> int:
    """Runs the program as the settings in the folder `spool` say. Returns its exit status as a shell would give it."""
    (spool / entry.STARTUP).mkdir()
    startup = _SITECUSTOMIZE.format(entry=entry.__file__, spool=str(spool), prefix=sys.prefix)
    (spool / entry.STARTUP / "sitecustomize.py").write_text(startup, encoding="utf-8")
    command = [sys.executable, entry.__file__, str(spool), *words]
    with subprocess.Popen(command, env=environment, close_fds=False) as program:
        # The terminal sends Ctrl-C to the program too. What it called until then is still recorded.
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        terminate = signal.signal(signal.SIGTERM, lambda *_: program.terminate())
        try:
            status = program.wait()
        finally:
            signal.signal(signal.SIGINT, interrupt)
            signal.signal(signal.SIGTERM, terminate)
    return status if status >= 0 else 128 - status
