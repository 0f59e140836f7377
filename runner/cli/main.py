"""The entry point: finds a command without importing the others, and turns errors into exit statuses."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import NoReturn

import click

from prereg.protocol.errors import PreregError, UsageError, disk_errors
from prereg.runner.cli.output import say, say_json

_PASSES_BEFORE_A_FULL_COLLECTION = 1_000
# In the order that `--help` lists them. Each module has a function with the command's name.
_MODULE_OF_COMMAND = {
    "demo": "demo",
    "init": "planning",
    "develop": "developing",
    "trials": "developing",
    "rehearse": "running",
    "freeze": "planning",
    "verify": "status",
    "run": "running",
    "decide": "deciding",
    "interim": "running",
    "amend": "planning",
    "explore": "running",
    "status": "status",
    "stamp": "planning",
    "audit": "auditing",
    "reproduce": "reproducing",
    "export": "exporting",
    "inspect": "inspecting",
    "schema": "planning",
}


class _LazyCommands(click.Group):
    """Imports a command's module only when that command is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF_COMMAND)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF_COMMAND:
            return None
        module = import_module(f"{__package__}.{_MODULE_OF_COMMAND[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command


@click.group(cls=_LazyCommands)
@click.version_option(package_name="prereg-backtest")
def prereg() -> None:
    """Commit to a backtest before seeing its result, run exactly that, and let a stranger check it."""


def main() -> None:
    """Run the command in `sys.argv`, and exit. An expected failure prints a message, and never a traceback."""
    _collect_less_garbage()
    # A terminal's encoding may lack a character of a title or a symbol.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with disk_errors():
            exit_status = prereg(standalone_mode=False)
        sys.exit(exit_status)
    except PreregError as error:
        _fail(error)
    except click.ClickException as error:
        _say_json_if_asked(UsageError(error.format_message()))
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        _fail(PreregError("Interrupted.", "`prereg status` shows what was recorded."))
    except MemoryError:
        _fail(PreregError("This machine ran out of memory.", "Use fewer --jobs, or run one --panel at a time."))


def _collect_less_garbage() -> None:
    """Spare the searches through every imported library's objects, which are a tenth of a short command's time.

    Python makes a few while the libraries load, and more as it exits. Young objects are collected as often as ever.
    """
    young, older, oldest = gc.get_threshold()
    gc.set_threshold(young, older, max(oldest, _PASSES_BEFORE_A_FULL_COLLECTION))
    atexit.register(gc.freeze)


def _say_json_if_asked(error: PreregError) -> None:
    """Print the error as JSON. This reads `sys.argv`, since the error may be that the options could not be parsed."""
    if "--json" in sys.argv:
        say_json({"error": error.category, "message": error.message, "remedy": error.remedy})


def _fail(error: PreregError) -> NoReturn:
    """Print the error, and exit with its status."""
    _say_json_if_asked(error)
    say(f"error: {error}", err=True)
    sys.exit(error.exit_status)
