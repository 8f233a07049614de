"""The `golden` command. Each subcommand is a module of this package with a `command`, and none imports torch itself."""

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
)

AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"
USERS_AUTOLOAD = os.environ.get(AUTOLOAD)
"""As it was before `main`, for the programs that `capture` runs."""

USAGE_STATUS = 2
INTERRUPTED_STATUS = 130


_WORDS = "golden.words"


class Refusal(click.ClickException):
    exit_code = USAGE_STATUS

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


def without_secrets(message: str) -> str:
    """Takes the credentials out of each URL that a message repeats. A URL may be typed in the place of any value."""
    ctx = click.get_current_context(silent=True)
    return hide_urls(message, ctx.meta.get(_WORDS, ()) if ctx else ())


@contextlib.contextmanager
def _usage_errors_without_secrets(ctx: click.Context) -> Iterator[None]:
    """click quotes the word that it cannot place, such as a second URL."""
    try:
        yield
    except click.UsageError as error:
        message = hide_urls(error.format_message(), ctx.meta[_WORDS])
        if message == error.format_message():
            raise
        raise click.UsageError(message, error.ctx) from None


class _Commands(click.Group):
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
    # Only the NPU device may load torch_npu: without CANN, its autoload makes `import torch` fail.
    os.environ[AUTOLOAD] = "0"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a character of an id.
    golden(prog_name="golden")
