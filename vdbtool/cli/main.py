"""The entry point: it readies the process, and only then imports anything that is slow."""

import os
import signal
import sys
from contextlib import suppress

from vdbtool.cli.tuning import skip_teardown, tune_process


class _Terminated(BaseException):
    """A signal to stop, raised so that partial files are removed on the way out."""


def main() -> None:
    received: list[int] = []
    set_exit_code = skip_teardown()

    def terminate(number: int, _frame: object) -> None:
        received.append(number)
        raise _Terminated

    stops = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP")]
    caught = [number for number in stops if number and signal.getsignal(number) != signal.SIG_IGN]
    try:
        try:
            for number in caught:
                signal.signal(number, terminate)
            _replace_closed_streams()
            tune_process()
            from vdbtool.cli.app import run

            code = run(sys.argv[1:], stopping=lambda: received)
        finally:
            for number in caught:
                signal.signal(number, signal.SIG_DFL)
    except BaseException:  # a library may have turned _Terminated into an error of its own
        if not received:
            raise
        code = 128 + received[0]
        with suppress(OSError):
            os.write(2, f"vdbtool: stopped by {signal.Signals(received[0]).name}\n".encode())
    _drop_what_cannot_be_written()
    set_exit_code(code)
    sys.exit(code)


def _replace_closed_streams() -> None:
    """Otherwise the next file to be opened would take a closed one's number, and its output.

    Messages to a closed stderr are dropped. A result for a closed stdout is an error.
    """
    for name, mode in (("stdin", os.O_RDONLY), ("stdout", os.O_RDONLY), ("stderr", os.O_WRONLY)):
        if getattr(sys, name) is None:
            number = os.open(os.devnull, mode)  # the lowest that is free
            os.set_inheritable(number, True)
            if name != "stdin":
                setattr(sys, name, os.fdopen(number, "w", errors="replace", closefd=False))


def _drop_what_cannot_be_written() -> None:
    """Python flushes both streams once more as it exits, and would complain."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
