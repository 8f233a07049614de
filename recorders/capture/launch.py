"""Starts the program that `golden capture` observes, in a process of its own that keeps the user's terminal."""

import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from goldenstore.errors import UsageError
from goldenstore.recorders.capture.spool import Caps


def program_words(command: Sequence[str]) -> list[str]:
    """Checks the user's command, and returns it as `SCRIPT ARGS` or `-m MODULE ARGS`, with no `python` in front."""
    words = list(command)
    if len(words) > 1 and re.fullmatch(r"python[\d.]*", words[0]):
        del words[0]
    if not (words[1:] if words[0] == "-m" else Path(words[0]).is_file()):
        raise UsageError(f"{words[0]}: no such script. Put SCRIPT.py or -m MODULE after --, then its arguments.")
    return words


def program_name(words: Sequence[str]) -> str:
    return words[1] if words[0] == "-m" else Path(words[0]).stem


def run_observed(words: Sequence[str], spool: Path, caps: Caps, environment: Mapping[str, str]) -> int:
    """Runs the program, saving its calls in the folder `spool`. Returns its exit status as a shell would give it."""
    entry = Path(__file__).with_name("entry.py")
    command = [sys.executable, str(entry), str(spool), program_name(words), *map(str, caps), *words]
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
