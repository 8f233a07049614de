"""The `golden` command line.

Each subcommand is a module of this package that defines `command` and is listed in `COMMANDS`. A module is imported
only when its command runs. None imports torch at the top, so that `--help` and usage errors come back at once. This is
the only package that turns results and errors into an exit status.
"""

import contextlib
import importlib
import io
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

import click

import goldenstore
from goldenstore.cli.typed_urls import hide_urls
from goldenstore.errors import GoldenError, Unsupported
from goldenstore.plugins import did_you_mean

COMMANDS = (
    "record",
    "capture",
    "replay",
    "ls",
    "show",
    "verify",
    "diff",
    "report",
    "shrink",
    "repro",
    "merge",
    "push",
    "pull",
    "check",
    "generate",
    "ops",
    "export",
    "judge",
    "schema",
    "doctor",
    "selftest",
)

AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"
USERS_AUTOLOAD = os.environ.get(AUTOLOAD)
"""The user's own value of that variable. `main` overwrites it, and `capture` restores it for the program it runs."""

USAGE_STATUS = 2
INTERRUPTED_STATUS = 130

_WORDS = "golden.words"
"""The key in click's `Context.meta` under which the words of the command line are kept."""


class Refusal(click.ClickException):
    """Ends a command with a message and exit status 2, which means that there is no verdict on the kernels."""

    exit_code = USAGE_STATUS

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


def without_secrets(message: str) -> str:
    """Takes the credentials out of each URL that a message repeats. A URL may be typed in the place of any value."""
    ctx = click.get_current_context(silent=True)
    return hide_urls(message, ctx.meta.get(_WORDS, ()) if ctx else ())


@contextlib.contextmanager
def _usage_errors_without_secrets(ctx: click.Context) -> Iterator[None]:
    """Removes credentials from click's own usage errors, which quote any unexpected word, such as a second URL."""
    try:
        yield
    except click.UsageError as error:
        message = hide_urls(error.format_message(), ctx.meta[_WORDS])
        if message == error.format_message():
            raise
        raise click.UsageError(message, error.ctx) from None


class _Commands(click.Group):
    """Imports each subcommand on demand, and turns the errors that golden expects into messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return importlib.import_module(f"{__name__}.{cmd_name}").command
        if not ctx.resilient_parsing:
            ctx.fail(f"no such command '{cmd_name}'{did_you_mean(cmd_name, COMMANDS)}")
        return None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_WORDS] = tuple(args)
        with _usage_errors_without_secrets(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _usage_errors_without_secrets(ctx):
                return super().invoke(ctx)
        except (GoldenError, Unsupported) as error:
            raise Refusal(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise Refusal(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED_STATUS)


@click.group(
    "golden", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(goldenstore.__version__, prog_name="golden")
def golden() -> None:
    """Record CPU references on any machine, and replay them on Ascend NPUs.

    \b
      golden record builtin:addmm -o addmm.h5
      golden replay addmm.h5                  # on the NPU host
      golden replay addmm.h5 --device cpu     # a self-check, anywhere
    """


def main() -> None:
    """The entry point of the `golden` program."""
    # torch imports torch_npu by itself if it is installed, and that fails on a host without CANN. Turn this off, so
    # that only the NPU device loads torch_npu.
    os.environ[AUTOLOAD] = "0"
    # Treat SIGTERM like Ctrl-C, so that a job which is cancelled still writes its report.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An id may hold a character that the terminal's encoding lacks. Print it as an escape instead of failing.
        sys.stdout.reconfigure(errors="backslashreplace")
    golden(prog_name="golden")
