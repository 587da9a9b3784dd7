"""The commands, and the one place where faults become messages and exit codes."""

import errno
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

import typer

import vdbtool
from vdbtool.cli import console
from vdbtool.cli.options import flag
from vdbtool.errors import UsageError, VdbtoolError

#: Each is a module here with a ``command`` function, or an ``app`` of subcommands, and perhaps
#: ``SETTINGS`` for its context. They import the library only when run, so that help is instant.
COMMANDS = "build stats probe validate render slice export merge make bench devices".split()


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vdbtool {vdbtool.__version__}")
        raise typer.Exit


def _root(version: bool = flag("--version", "Show the version.", callback=_print_version)) -> None:
    """Turn point clouds into sparse NanoVDB grids on the GPU, and inspect them.

    \b
    vdbtool build samples/knot.ply -o knot.nvdb && vdbtool stats knot.nvdb
    """


def make_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """The application, with only the command that ``arguments`` name, if they name one."""
    app = typer.Typer(
        callback=_root,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module = import_module(f"vdbtool.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name, context_settings=getattr(module, "SETTINGS", None))(module.command)
    return app


def run(arguments: Sequence[str], stopping: Callable[[], object] = bool) -> int:
    """Run one command and give its exit code. Once ``stopping``, no fault is worth a message."""
    console.start()
    try:
        command = typer.main.get_command(make_app(arguments))
        code = command.main(list(arguments or ["--help"]), "vdbtool", standalone_mode=False)
        console.finish()
        sys.stdout.flush()
        return code if isinstance(code, int) else 0
    except (Exception, SystemExit) as error:
        if stopping() or (outcome := _outcome(error)) is None:
            raise
    message, code = outcome
    if message:
        console.log.error("%s", message)
    return code


def _outcome(error: BaseException) -> tuple[str, int] | None:
    """The message and the exit code for a fault, or None for a bug."""
    if isinstance(error, VdbtoolError):
        return str(error), 2 if isinstance(error, UsageError) else 1
    if isinstance(error, MemoryError):
        return "out of memory; free some, or give a smaller input or a larger voxel size", 1
    if isinstance(error.__context__ if isinstance(error, SystemExit) else error, BrokenPipeError):
        return "", 0  # typer would turn a closed pipe into exit 1
    if isinstance(error, OSError):
        name = "stdout" if error.errno == errno.EBADF else error.filename
        return f"{name}: " * bool(name) + (error.strerror or str(error)), 1
    if hasattr(error, "format_message"):  # typer's usage errors have no public base class
        return f"{' '.join(error.format_message().split()).rstrip('.')}; see --help", 2
    return None
