"""The `envbuild` program, and the one place where a failure becomes text and an exit code."""

import errno
import importlib
import os
import sys
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

import envbuild
from envbuild.cli.help import GroupedCommands, GroupedOptions
from envbuild.cli.output import error_json, print_error, print_json, remember_lock_changes
from envbuild.cli.progress import Display
from envbuild.cli.stopping import stopping_on_signals
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import listening

app = typer.Typer(
    cls=GroupedCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

# The modules of `commands`. `help.py` groups them, and has an example of each.
_COMMAND_MODULES = (
    "make list_ check lock render bundle verify audit smoke run publish init scan port doctor cache"
    " export schema add remove why download compile"
)


def _add_commands() -> None:
    for name in _COMMAND_MODULES.split():
        module = importlib.import_module(f"envbuild.cli.commands.{name}")
        app.command(name.rstrip("_"), cls=GroupedOptions)(module.command)


_add_commands()


def _show_version(asked: bool) -> None:
    if asked:
        print(f"envbuild {envbuild.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Build CUDA and PyTorch environments that are locked, compiled and tested."""


def run() -> None:
    """Run the command that the command line names, show its progress, and report its failure."""
    display = Display()
    try:
        with stopping_on_signals(), listening(display), listening(remember_lock_changes):
            try:
                _run_command()
            finally:
                display.close()
    except EnvbuildError as error:
        _fail(error)
    except OSError as error:
        _fail(_explain_os_error(error))


def _run_command() -> None:
    try:
        app(prog_name="envbuild")
    except SystemExit as stop:
        # typer has shown a usage error by now, but only as text.
        usage_error = stop.__context__
        if usage_error is not None and hasattr(usage_error, "format_message"):
            cause = usage_error.format_message()
            _print_as_json_if_asked(InputError(cause, "See `envbuild COMMAND --help`."))
        sys.stdout.flush()
        raise


def _explain_os_error(error: OSError) -> EnvbuildError:
    """Turn an error of the system into one with a place and a fix."""
    where = Location(error.filename) if isinstance(error.filename, str) else None
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        fix = "Free some space (`envbuild cache prune --all`), or move ENVBUILD_CACHE or --out."
        return EnvbuildError("the disk is full", fix, where)
    return EnvbuildError(error.strerror or str(error), "Fix that, and try again.", where)


def _fail(error: EnvbuildError) -> NoReturn:
    """Print an error, and exit with its code."""
    if os.environ.get("ENVBUILD_TRACEBACK"):
        raise error
    with suppress(OSError):  # the fault may be that nothing can be printed
        print_error(error)
        _print_as_json_if_asked(error)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(error.exit_code)


def _print_as_json_if_asked(error: EnvbuildError) -> None:
    own_words = sys.argv
    if "--" in own_words:  # what follows is the user's command for `run`
        own_words = own_words[: own_words.index("--")]
    if "--json" in own_words:
        print_json(error_json(error))
