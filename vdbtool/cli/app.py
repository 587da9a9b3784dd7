"""The commands, and the one place where faults become messages and exit codes."""

import errno
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

import vdbtool
from vdbtool.cli import console
from vdbtool.cli.options import flag
from vdbtool.errors import UsageError, VdbtoolError

#: The commands, as help lists them. Each is a module here with a ``command`` function, or an
#: ``app`` of subcommands, and perhaps ``SETTINGS`` for its context. They import the library only
#: when run, so that help is instant.
GROUPS = {
    "Make a grid": ["build", "merge", "make"],
    "Grid to grid": ["dilate", "erode", "coarsen", "refine", "filter", "combine", "label"],
    "Ask about it": ["stats", "probe", "raycast", "nearest", "validate"],
    "Draw it, or hand it on": ["render", "slice", "raster", "mesh", "export"],
    "This machine": ["devices", "bench"],
}
COMMANDS = [name for names in GROUPS.values() for name in names]


class _Listing(TyperGroup):
    """Lists commands with the whole first sentence of their help, which typer would cut short."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))

        def write(names: Iterable[str]) -> None:
            helps = {name: self.commands[name].get_short_help_str(sys.maxsize) for name in names}
            formatter.write_dl([(name.ljust(width), text) for name, text in helps.items()])

        with formatter.section("Commands"):
            if ctx.parent:
                write(self.commands)
                return
            for title, names in GROUPS.items():
                formatter.write_heading(title)
                with formatter.indentation():
                    write(names)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vdbtool {vdbtool.__version__}")
        raise typer.Exit


def _root(version: bool = flag("--version", "Show the version.", callback=_print_version)) -> None:
    """Turn point clouds into sparse NanoVDB grids, maps and meshes on the GPU, and query them.

    \b
    vdbtool build samples/knot.ply -o knot.nvdb && vdbtool stats knot.nvdb
    """


def make_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """The application, with only the command that ``arguments`` name, if they name one."""
    app = typer.Typer(
        cls=_Listing,
        callback=_root,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module = import_module(f"vdbtool.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, cls=_Listing)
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
