"""Looks for a case's `raises.match` in an error's message, within a limit of time.

A pattern such as `(a+)+b` can make `re` backtrack for years. Only a signal can stop it, signals reach the main thread
alone, and replay judges in another thread. So a pattern that can backtrack is searched for in a small child process.
"""

import functools
import json
import re
import signal
import subprocess
import sys

from goldenstore.errors import GoldenError

MAX_SEARCH_SECONDS = 1
"""The limit for one search. It counts processor time, so a busy host gives the same answer as an idle one."""

_REPEAT_OR_CHOICE = re.compile(r"[*+?{|]")
_SEARCH = f"""
import json, re, signal, sys
pattern, message = json.load(sys.stdin)
signal.setitimer(signal.ITIMER_VIRTUAL, {MAX_SEARCH_SECONDS})
print(json.dumps(re.search(pattern, message) is not None))
"""


class SlowPattern(GoldenError):
    """A search took too long and was stopped, so it is unknown whether the error is the expected one."""


@functools.lru_cache(maxsize=256)
def is_found(pattern: str, message: str) -> bool:
    """Whether the message holds the pattern, as plain text or as a regular expression. Raises `SlowPattern`."""
    if pattern in message:
        return True
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError):  # It is plain text, such as a message with an open bracket.
        return False
    if not _REPEAT_OR_CHOICE.search(pattern):
        return compiled.search(message) is not None
    command = [sys.executable, "-I", "-S", "-W", "ignore", "-c", _SEARCH]
    search = subprocess.run(command, input=json.dumps([pattern, message]).encode(), stdout=subprocess.PIPE)
    if search.returncode == -signal.SIGVTALRM:
        raise SlowPattern(
            f"raises.match {pattern[:100]!r} backtracks past the limit of {MAX_SEARCH_SECONDS} s for one search; "
            "write it as plain text, or without a repeat inside a repeat"
        )
    search.check_returncode()
    return bool(json.loads(search.stdout))
