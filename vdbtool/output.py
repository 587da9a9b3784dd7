"""Output files that appear whole, by rename, or not at all."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeAlias

from vdbtool.errors import UsageError, VdbtoolError

StrPath: TypeAlias = str | os.PathLike[str]


def check_output(path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or is an input."""
    if path == "-":
        return
    if os.path.isdir(path):
        raise UsageError(f"{path}: is a folder", "name a file to write")
    if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise VdbtoolError(f"{path}: its folder does not exist", "create it first")
    if not os.path.isfile(path):
        return
    existing = os.stat(path)
    for source in inputs:
        with suppress(OSError):
            if os.path.samestat(existing, os.fstat(0) if source == "-" else os.stat(source)):
                raise UsageError(f"{path}: the output is also an input", "choose another with -o")


@contextmanager
def open_output(path: StrPath) -> Iterator[BinaryIO]:
    """Open ``path`` for writing. ``-`` is stdout; a pipe or a device is written as it is."""
    try:
        if path == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as file:
                yield file
        else:
            with _replacing(os.path.realpath(path)) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "stdout" if path == "-" else path
        raise VdbtoolError(f"{name}: cannot write: {error.strerror or error}") from None


@contextmanager
def _replacing(target: str) -> Iterator[BinaryIO]:
    partial = os.path.join(os.path.dirname(target), f".vdbtool-{os.urandom(6).hex()}.part")
    try:
        with open(partial, "xb+") as file:
            yield file
        with suppress(FileNotFoundError):
            os.chmod(partial, os.stat(target).st_mode & 0o777)
        os.replace(partial, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)
