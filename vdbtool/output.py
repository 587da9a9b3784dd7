"""Output files that appear whole, by rename, or not at all."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeAlias

from vdbtool.errors import UsageError, VdbtoolError

StrPath: TypeAlias = str | os.PathLike[str]
_MOST_LINKS = 8


def descriptor(path: StrPath) -> int | None:
    """The number of the open file that ``-``, ``/dev/stdout`` or ``/dev/fd/N`` stands for."""
    if path == "-":
        return 1
    name = os.path.abspath(path)
    for _ in range(_MOST_LINKS):
        if match := re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", name):
            return int(match[1])
        if not os.path.islink(name):
            break
        name = os.path.normpath(os.path.join(os.path.dirname(name), os.readlink(name)))
    return None


def is_stdout(path: StrPath) -> bool:
    return descriptor(path) == 1


def is_file(path: StrPath) -> bool:
    """Whether an output will be a file of its own, and not a pipe, a device or one left open."""
    return descriptor(path) is None and (os.path.isfile(path) or not os.path.exists(path))


def check_output(path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or is an input."""
    if os.path.isdir(path) or os.fspath(path).endswith(os.sep):
        raise UsageError(f"{path}: is a folder", "name a file to write")
    if path != "-" and not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise VdbtoolError(f"{path}: its folder does not exist", "create it first")
    with _writing(path), suppress(FileNotFoundError):
        if (number := descriptor(path)) is not None:
            os.write(number, b"")
        existing = os.stat(path if number is None else number)
        for source in inputs if stat.S_ISREG(existing.st_mode) else ():
            with suppress(OSError):
                if os.path.samestat(existing, os.stat(0 if source == "-" else source)):
                    cause = f"{path}: the output is also an input"
                    raise UsageError(cause, "choose another with -o")
    if is_file(path):
        _refuse_read_only(path)
        with _writing(path):
            open(trial := _partial_name(os.path.realpath(path)), "xb").close()
            os.unlink(trial)


@contextmanager
def open_output(path: StrPath) -> Iterator[BinaryIO]:
    """Open ``path`` for writing. ``-`` is stdout; a pipe or a device is written as it is."""
    with _writing(path):
        if path == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif is_file(path):
            _refuse_read_only(path)
            with _replacing(os.path.realpath(path)) as file:
                yield file
        else:  # opened anew by its name, /dev/stdout would lose its place, and >> its meaning
            number = descriptor(path)
            with open(path if number is None else os.dup(number), "wb") as file:
                yield file


@contextmanager
def temporary_space(folder: str | None = None) -> Iterator[None]:
    """In this block, a write that fails is to a temporary file in ``folder``, or the system's."""
    try:
        yield
    except OSError as error:
        import tempfile

        cause = f"cannot write temporary files: {error.strerror or error}"
        remedy = f"make room there, or choose another with {'`temp_dir=`' if folder else 'TMPDIR'}"
        raise VdbtoolError(f"{folder or tempfile.tempdir or 'TMPDIR'}: {cause}", remedy) from None


@contextmanager
def spooled(file: BinaryIO) -> Iterator[BinaryIO]:
    """A temporary file, which is copied to ``file`` when the block ends."""
    import shutil

    with temporary_file() as spool:
        with temporary_space():
            yield spool
            spool.seek(0)
        shutil.copyfileobj(spool, file)


@contextmanager
def temporary_file(folder: str | None = None, in_memory: int = 1) -> Iterator[BinaryIO]:
    """Its first ``in_memory`` bytes need no disk. Write to it within ``temporary_space``."""
    import tempfile

    spool: Any = tempfile.SpooledTemporaryFile(in_memory, dir=folder)  # noqa: SIM115
    try:
        yield spool
    finally:
        with suppress(OSError):  # after a write that failed, it would try to flush again
            spool.close()


@contextmanager
def _writing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "stdout" if path == "-" else path
        raise VdbtoolError(f"{name}: cannot write: {error.strerror or error}") from None


def _refuse_read_only(path: StrPath) -> None:
    """A rename would replace it all the same, and root may write to anything."""
    if os.path.isfile(path) and not (os.stat(path).st_mode & 0o222 and os.access(path, os.W_OK)):
        raise VdbtoolError(f"{path}: is read-only", "remove it, or choose another name")


def _partial_name(target: str) -> str:
    return os.path.join(os.path.dirname(target), f".vdbtool-{os.urandom(6).hex()}.part")


@contextmanager
def _replacing(target: str) -> Iterator[BinaryIO]:
    partial = _partial_name(target)
    try:
        with open(partial, "xb+") as file:
            yield file
        with suppress(FileNotFoundError):
            os.chmod(partial, os.stat(target).st_mode & 0o777)
        os.replace(partial, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)
