"""The entry point, and the one place where faults become messages and exit codes."""

import ctypes
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from types import FrameType

import typer

import vdbtool
from vdbtool.cli import console
from vdbtool.cli.options import flag
from vdbtool.errors import UsageError, VdbtoolError

#: Each is a module here with a ``command`` function, or an ``app`` of subcommands, and perhaps
#: ``SETTINGS`` for its context. They import the library only when run, so that help is instant.
COMMANDS = "build stats probe validate render slice export merge make bench devices".split()


class _Terminated(BaseException):
    """A signal to stop, raised so that partial files are removed on the way out."""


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


def run(arguments: Sequence[str]) -> int:
    """Run one command and give its exit code."""
    console.start()
    try:
        command = typer.main.get_command(make_app(arguments))
        code = command.main(list(arguments or ["--help"]), "vdbtool", standalone_mode=False)
        sys.stdout.flush()
        return code if isinstance(code, int) else 0
    except VdbtoolError as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        return _fail("out of memory; free some, or give a smaller input or a larger voxel size", 1)
    except BrokenPipeError:
        return _closed_pipe()
    except SystemExit as stop:  # typer turns a closed pipe into exit 1
        if isinstance(stop.__context__, BrokenPipeError):
            return _closed_pipe()
        raise
    except OSError as error:
        return _fail(
            f"{error.filename}: " * bool(error.filename) + (error.strerror or str(error)), 1
        )
    except _Terminated as stop:
        return _fail(f"stopped by {signal.Signals(stop.args[0]).name}", 128 + stop.args[0])
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer's usage errors have no public base class
            raise
        return _fail(f"{' '.join(error.format_message().split()).rstrip('.')}; see --help", 2)


def _fail(message: str, code: int) -> int:
    console.log.error("%s", message)
    return code


def _closed_pipe() -> int:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes stdout once more as it exits
    return 0


def _terminate(number: int, _frame: FrameType | None) -> None:
    raise _Terminated(number)


def _keep_freed_memory() -> None:
    """Have glibc keep freed arrays: 10 M points then build in 1.4 s on two cores, not 1.8."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        for setting, size in ((-3, 32 << 20), (-1, 64 << 20)):  # the mmap and trim thresholds
            ctypes.CDLL(None).mallopt(setting, size)


def main() -> None:
    _keep_freed_memory()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _terminate)
    sys.exit(run(sys.argv[1:]))
