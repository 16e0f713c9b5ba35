"""The entry point: gathers the commands, and turns errors and signals into exit statuses."""

import errno
import importlib
import inspect
import io
import os
import pkgutil
import signal
import sys
from itertools import takewhile
from typing import Annotated, NoReturn

import typer
from typer.main import get_command_name
from typer.models import CommandInfo

from harness.cli import commands
from harness.cli.options import PANELS
from harness.cli.output import Exit, print_json, say, tell
from harness.signals import on_ending_signals
from nightowl_base.errors import InfraError, InputError
from nightowl_base.secrets import without_credentials
from nightowl_base.wording import printable


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"nightowl {version('nightowl')}")
        raise typer.Exit


def build_app(command: str | None = None) -> typer.Typer:
    """With that one command if there is such a one, since each costs start-up time; else all."""
    app = typer.Typer(name="nightowl", no_args_is_help=True, pretty_exceptions_enable=False)

    @app.callback()
    def nightowl(
        version: Annotated[
            bool,
            typer.Option(
                "--version", callback=_show_version, is_eager=True, help="Show the version."
            ),
        ] = False,
    ) -> None:
        """Nightly correctness checks for LLM inference engines, and hunts for their flakes."""

    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [name for name in names if name.removesuffix("_") == command] or names:
        importlib.import_module(f"{commands.__name__}.{name}").register(app)
    app.registered_commands.sort(key=lambda info: _panel_position(info.rich_help_panel))
    if command == "--help":
        for info in app.registered_commands:
            _drop_options(info)
    return app


def _panel_position(panel: str | None) -> int:
    return PANELS.index(panel) if panel in PANELS else len(PANELS)


def _drop_options(info: CommandInfo) -> None:
    """The list of commands shows none of their options, which are most of its cost."""
    if info.callback:
        info.name = info.name or get_command_name(info.callback.__name__)
        info.help = info.help or inspect.getdoc(info.callback)
        info.callback = lambda: None


def _fail(message: str, status: Exit) -> NoReturn:
    tell(f"error: {message}")
    if "--json" in takewhile(lambda argument: argument != "--", sys.argv):
        print_json({"error": printable(without_credentials(message))})
    sys.exit(status)


def main() -> None:
    # A cancelled CI job or a closed terminal cleans up and saves, as Ctrl-C does.
    on_ending_signals(signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else None)()
    except InputError as error:
        _fail(str(error), Exit.BAD_INPUT)
    except InfraError as error:
        _fail(str(error), Exit.INCOMPLETE)
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
    except UnicodeEncodeError as error:
        _fail(f"{error.object[:80]!r} is not valid UTF-8", Exit.BAD_INPUT)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            place = f" at {error.filename}" if error.filename else ""
            _fail(f"the disk is full{place}; free some space and run again", Exit.INCOMPLETE)
        if error.filename is None or error.errno is None:
            raise
        _fail(f"{error.filename}: {os.strerror(error.errno)}", Exit.BAD_INPUT)
