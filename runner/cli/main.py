"""The entry point: finds a command without importing the others, and turns errors into exit statuses."""

import io
import sys
from importlib import import_module

import click

from prereg.protocol.errors import PreregError, UsageError, disk_errors
from prereg.runner.cli.output import say, say_json

_MODULE_OF_COMMAND = {
    "demo": "demo",
    "init": "planning",
    "rehearse": "running",
    "freeze": "planning",
    "verify": "status",
    "run": "running",
    "amend": "planning",
    "explore": "running",
    "status": "status",
    "stamp": "planning",
    "audit": "auditing",
    "reproduce": "auditing",
    "export": "exporting",
    "inspect": "inspecting",
    "schema": "planning",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF_COMMAND)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF_COMMAND:
            return None
        command: click.Command = getattr(import_module(f"{__package__}.{_MODULE_OF_COMMAND[cmd_name]}"), cmd_name)
        return command


@click.group(cls=_Commands)
@click.version_option(package_name="prereg-backtest")
def prereg() -> None:
    """Commit to a backtest before seeing its result, run exactly that, and let a stranger check it."""


def main() -> None:
    """Run one command."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with disk_errors():
            status = prereg(standalone_mode=False)
        sys.exit(status)
    except PreregError as error:
        _fail(error)
    except click.ClickException as error:
        _say_as_json(UsageError(error.format_message()))
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        _fail(PreregError("Interrupted.", "`prereg status` shows what was recorded."))
    except MemoryError:
        _fail(PreregError("This machine ran out of memory.", "Use fewer --jobs, or run one --panel at a time."))


def _say_as_json(error: PreregError) -> None:
    if "--json" in sys.argv:
        say_json({"error": error.category, "message": error.message, "remedy": error.remedy})


def _fail(error: PreregError) -> None:
    _say_as_json(error)
    say(f"error: {error}", err=True)
    sys.exit(error.exit_status)
