"""What commands say. Results go to stdout; everything else goes to stderr."""

import io
import json
import logging
import math
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from vdbtool.errors import UsageError, VdbtoolWarning
from vdbtool.output import check_output
from vdbtool.wording import printable

log = logging.getLogger("vdbtool")


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        line = f"vdbtool: {prefix}{printable(with_flags(record.getMessage()))}"
        if "tqdm" in sys.modules:  # write above any progress bar
            sys.modules["tqdm"].tqdm.write(line, file=sys.stderr)
        else:
            print(line, file=sys.stderr)


def with_flags(message: str) -> str:
    """A message of the library, with each option that it names as a flag."""

    def flag(option: re.Match[str]) -> str:
        return f"--{option[1].replace('_', '-')} {option[2] or ''}".rstrip()

    return re.sub(r"`([a-z_]+)=(?:'([^'`]*)'|True)?`", flag, message)


def start() -> None:
    """Send the library's notices and warnings to stderr, a line each."""
    log.handlers, log.propagate = [_Stderr()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the locale's code page
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.simplefilter("default", VdbtoolWarning)
    warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)


def be_quiet(quiet: bool) -> bool:
    if quiet:
        log.setLevel(logging.ERROR)
    return quiet


def print_json(value: Any, file: TextIO | None = None) -> None:
    """One line of strict JSON, in which NaN and infinities are null."""
    print(json.dumps(_finite(value), allow_nan=False), file=file)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_binary_output(output: str, inputs: Iterable[str] = ()) -> None:
    if output == "-" and sys.stdout.isatty():
        raise UsageError("will not write binary data to a terminal", "name a file with -o, or pipe")
    check_output(output, inputs)


@contextmanager
def progress(label: str, total: float | None, unit: str = "B") -> Iterator[Callable[[float], Any]]:
    """Yield a function that advances a bar, which shows only on a terminal and for slow work."""
    if not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit=unit, unit_scale=True, leave=False, delay=0.5) as bar:
        yield bar.update
