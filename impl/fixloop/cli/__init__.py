"""The `fixloop` command. Each of COMMANDS is a module here with a `command`.

Subcommands import the product inside their function, which keeps `--help` fast.
"""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from fixloop.errors import InputError

COMMANDS = (
    "run",
    "size",
    "validate",
    "diff",
    "conform",
    "export",
    "verify",
    "check",
    "gate",
    "feedback",
)


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise _BadInput(f"{place}{error.strerror or error}") from None
        except KeyboardInterrupt as stop:
            click.echo(" ".join(["Interrupted.", *getattr(stop, "__notes__", ())]), err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fixloop")
def main() -> None:
    """Simulate and verify fixed-point online learning, bit for bit.

    Exit status is 0 for done, 1 for a failed check and 2 for bad input.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack η
    # Commands make few cycles, and looking for them among the libraries' objects takes long.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
