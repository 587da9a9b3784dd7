"""The bytes of a file or a pipe, with look-ahead, and with gzip and UTF-16 undone."""

import codecs
import io
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from vdbtool.errors import VdbtoolError, warn
from vdbtool.wording import printable

BLOCK_BYTES = 1 << 20


class Stream:
    """Bytes in order. A read comes up short only at the end.

    ``path`` and ``size`` are set for a *plain* file: one that holds on disk the very bytes that
    are read here. ``cleanup`` closes whatever a format opens on top, and ``errors`` are what
    ``reader`` raises on damaged data.
    """

    def __init__(
        self, name: str, reader: Any, cleanup: ExitStack, errors: tuple[type[Exception], ...] = ()
    ) -> None:
        self.name = name
        self.cleanup = cleanup
        self.path: Path | None = None
        self.size: int | None = None
        self.position = 0
        self._reader = reader
        self._errors: tuple[type[Exception], ...] = (OSError, zlib.error, *errors)
        self._ahead = b""

    def fault(self, message: str) -> VdbtoolError:
        return VdbtoolError(printable(f"{self.name}: {message}"))

    def warn(self, message: str) -> None:
        warn(printable(f"{self.name}: {message}"))

    def peek(self, count: int) -> bytes:
        if len(self._ahead) < count:
            with self._reading():
                self._ahead += self._reader.read(count - len(self._ahead))
        return self._ahead[:count]

    def read(self, count: int) -> bytes:
        data = self.peek(count)
        self._ahead = self._ahead[count:]
        self.position += len(data)
        return data

    def read_array(self, count: int) -> np.ndarray:
        """Like ``read``, but straight into a new array."""
        array = np.empty(count, np.uint8)
        early = self.read(min(count, len(self._ahead)))
        array[: len(early)] = np.frombuffer(early, np.uint8)
        with self._reading():
            late = self._reader.readinto(array[len(early) :].data)
        self.position += late
        return array[: len(early) + late]

    def skip(self, count: int) -> int:
        """Pass over ``count`` bytes, and say how many there were."""
        left = count
        while left and (block := self.read(min(left, BLOCK_BYTES))):
            left -= len(block)
        return count - left

    def read_at(self, offset: int, count: int) -> bytes:
        """Bytes from anywhere in a plain file. The position stays where it is."""
        assert self.path is not None and self.size is not None
        with self._reading(), self.path.open("rb") as file:
            file.seek(min(offset, self.size))
            return file.read(count)

    def on_disk(self) -> "Stream":
        """The rest as a plain file, copying it if need be, for formats that are not sequential."""
        if self.path is not None:
            return self
        import tempfile

        with self._reading():
            folder = self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vdbtool-"))
            path = Path(folder, "cloud")
            with path.open("wb") as copy:
                copy.writelines(self._blocks())
        stream = self.cleanup.enter_context(open_stream(str(path)))
        stream.name = self.name
        return stream

    def file(self) -> BinaryIO:
        """A plain file from its first byte, for a library to seek in. Do not read here again."""
        self._reader.seek(0)
        return self._reader

    def gunzipped(self) -> "Stream":
        if self.peek(3) != b"\x1f\x8b\x08":
            return self
        import gzip

        compressed: Any = self  # GzipFile needs only ``read``
        return Stream(self.name, gzip.GzipFile(fileobj=compressed, mode="rb"), self.cleanup)

    def in_utf8(self) -> "Stream":
        """Drop a byte order mark, and recode the text if the mark says UTF-16."""
        if self.peek(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            recoded = (
                text.encode() for text in codecs.iterdecode(self._blocks(), "utf-16", "replace")
            )
            return Stream(self.name, io.BufferedReader(_Joined(recoded)), self.cleanup)
        if self.peek(3) == codecs.BOM_UTF8:
            self.skip(3)
        return self

    def _blocks(self) -> Iterator[bytes]:
        while block := self.read(BLOCK_BYTES):
            yield block

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            raise self.fault("truncated: the compressed data ends early; copy it again") from None
        except self._errors as error:
            cause = getattr(error, "strerror", None) or f"damaged data ({error}); copy it again"
            raise self.fault(cause) from None


@contextmanager
def open_stream(path: str, progress: Callable[[int], None] | None = None) -> Iterator[Stream]:
    """Open a file, a named pipe or, for ``-``, standard input."""
    name = "stdin" if path == "-" else printable(path)
    with ExitStack() as cleanup:
        file = cleanup.enter_context(_open(path, name))
        metered = _Metered(file, progress or (lambda _: None))
        stream = Stream(name, io.BufferedReader(metered), cleanup)
        status = os.fstat(file.fileno())
        if path != "-" and stat.S_ISREG(status.st_mode):
            stream.path, stream.size = Path(path), status.st_size
        yield stream


def _open(path: str, name: str) -> io.FileIO:
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise VdbtoolError("stdin: nothing is piped in; pipe a point file, or name one")
    try:
        return io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
    except OSError as error:
        raise VdbtoolError(f"{name}: {(error.strerror or str(error)).lower()}") from None


class _Metered(io.RawIOBase):
    """Reports the bytes read, up to the file's size: an index may be read more than once."""

    def __init__(self, file: io.FileIO, progress: Callable[[int], None]) -> None:
        self._file = file
        self._progress = progress
        self._unreported = os.fstat(file.fileno()).st_size if file.seekable() else sys.maxsize

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer) or 0
        if step := min(count, self._unreported):
            self._unreported -= step
            self._progress(step)
        return count


class _Joined(io.RawIOBase):
    """A file made of non-empty blocks."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._block.readinto(buffer):
            return count
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)
