"""What commands say. Results go to stdout; everything else goes to stderr."""

import io
import json
import logging
import math
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from vdbtool.errors import UsageError, VdbtoolWarning
from vdbtool.output import check_output, is_stdout
from vdbtool.wording import printable

log = logging.getLogger("vdbtool")
_said: Counter[str] = Counter()
_MOST_ALIKE = 10


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        line = f"vdbtool: {prefix}{printable(with_flags(record.getMessage()))}"
        with suppress(OSError):  # the work matters more than a message that nobody can read
            if "tqdm" in sys.modules:  # write above any progress bar
                sys.modules["tqdm"].tqdm.write(line, file=sys.stderr)
            else:
                print(line, file=sys.stderr)


def with_flags(message: str) -> str:
    """A message of the library, with each option that it names as a flag."""

    def flag(option: re.Match[str]) -> str:
        value = f"'{option[2]}'" if " " in (option[2] or "") else option[2] or ""
        name = "channel" if option[1] == "channels" else option[1].replace("_", "-")
        return f"--{name} {value}".rstrip()

    return re.sub(r"`([a-z_]+)=(?:'([^'`]*)'|True)?`", flag, message)


def start() -> None:
    """Send the library's notices and warnings to stderr, a line each."""
    log.handlers, log.propagate = [_Stderr()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the locale's code page
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.simplefilter("default", VdbtoolWarning)
    warnings.showwarning = lambda message, *_, **__: _warn(str(message))


def _warn(message: str) -> None:
    """A survey may earn the same warning for each of a thousand files."""
    kind = re.sub(r"-?\d[\d.,e+-]*", "N", message.partition(": ")[2] or message)
    _said[kind] += 1
    if _said[kind] <= _MOST_ALIKE:
        log.warning("%s", message)


def finish() -> None:
    for kind, count in _said.items():
        if count > _MOST_ALIKE:
            log.warning("%s", f"{count - _MOST_ALIKE:,} more like this: {kind}")
    _said.clear()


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
    if is_stdout(output) and sys.stdout.isatty():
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
