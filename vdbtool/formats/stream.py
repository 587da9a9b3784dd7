"""The bytes of a file or a pipe, with look-ahead. The one place that decompresses and decodes."""

import codecs
import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, cast

import numpy as np

from vdbtool.errors import VdbtoolError, warn
from vdbtool.output import temporary_space
from vdbtool.progress import Advance, ignore
from vdbtool.wording import printable

BLOCK_BYTES = 1 << 20
LFS_POINTER = b"version https://git-lfs"


class Stream:
    """Bytes in order. ``source`` is what messages call them.

    ``path`` and ``size`` are set for a *plain* file: one that holds on disk the very bytes that
    are read here. ``cleanup`` closes whatever a format opens on top.
    """

    def __init__(self, source: str, reader: Any, cleanup: ExitStack) -> None:
        self.source, self.cleanup, self._reader = source, cleanup, reader
        self.path: str | None = None
        self.size: int | None = None
        self.position, self._ahead = 0, b""

    def fault(self, cause: str, remedy: str | None = None) -> VdbtoolError:
        return VdbtoolError(printable(f"{self.source}: {cause}"), remedy)

    def truncated(self, cause: str) -> VdbtoolError:
        return self.fault(f"truncated: {cause}", "copy it again")

    def warn(self, message: str) -> None:
        warn(printable(f"{self.source}: {message}"))

    def peek(self, count: int) -> bytes:
        """The next ``count`` bytes, or fewer at the end."""
        if len(self._ahead) < count:
            with self._reading():
                self._ahead += self._reader.read(count - len(self._ahead))
        return self._ahead[:count]

    def read(self, count: int) -> bytes:
        data = self.peek(count)
        self._ahead = self._ahead[count:]
        self.position += len(data)
        return data

    def read_some(self, most: int = BLOCK_BYTES) -> bytes:
        """The bytes that have arrived. It waits only if there are none."""
        with self._reading():
            self._ahead = self._ahead or self._reader.read1(most)
        return self.read(min(most, len(self._ahead)))

    def read_declared(self, count: int) -> bytearray:
        """Like ``read``, for a count that a file claims: memory grows only with what is there."""
        data = bytearray()
        while piece := self.read(min(BLOCK_BYTES, count - len(data))):
            data += piece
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
        with self._reading(), open(self.path, "rb") as file:
            file.seek(min(offset, self.size))
            return file.read(count)

    def on_disk(self) -> "Stream":
        """The rest as a plain file, copying it if need be, for formats that are not sequential."""
        if self.path is not None:
            return self
        import tempfile

        with temporary_space():
            folder = self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vdbtool-"))
            with open(os.path.join(folder, "copy"), "wb") as copy:
                copy.writelines(iter(self.read_some, b""))
        stream = self.cleanup.enter_context(open_stream(copy.name))
        stream.source = self.source
        return stream

    def file(self) -> BinaryIO:
        """A plain file from its first byte, for a library to seek in. Do not read here again."""
        self._reader.seek(0)
        return self._reader

    def decompressed(self) -> "Stream":
        """With gzip, xz, bz2 or zstd undone."""
        from xopen import xopen

        packed = cast(BinaryIO, _Pieces(iter(self.read_some, b""), self.peek))
        unpacked = xopen(packed, "rb", threads=0)
        return self if unpacked is packed else Stream(self.source, unpacked, self.cleanup)

    def decoded(self, encoding: str = "utf-8") -> "Stream":
        """As UTF-8. A byte order mark outranks ``encoding``, and what is no text stays as it is."""
        with self._reading():
            if encoding == "utf-8" and b"".join(_recoded([head := self.peek(4)], encoding)) == head:
                return self
        text = _Pieces(_recoded(iter(self.read_some, b""), encoding))
        return Stream(self.source, io.BufferedReader(text), self.cleanup)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (VdbtoolError, MemoryError, CancelledError):
            raise
        except EOFError:
            raise self.truncated("the compressed data ends early") from None
        except UnicodeError as error:
            raise self.fault(f"undecodable text ({error})", "check `text_encoding=`") from None
        except Exception as error:  # each decompressor has errors of its own
            if cause := getattr(error, "strerror", None):
                raise self.fault(cause) from None
            raise self.fault(f"damaged data ({error})", "copy it again") from None


def _recoded(pieces: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    from webencodings import Encoding, iter_decode

    fallback = Encoding(encoding, codecs.lookup(encoding))
    for text in iter_decode(pieces, fallback, "surrogateescape")[0]:
        yield text.encode(errors="surrogateescape")


def plain_name(name: str) -> str:
    """A file's name without the ending of its compression."""
    return re.sub(r"(?i)\.(gz|xz|bz2|zstd?)$", "", name)


@contextmanager
def open_stream(path: str, progress: Advance = ignore) -> Iterator[Stream]:
    """Open a file, a named pipe or, for ``-``, standard input."""
    source = "stdin" if path == "-" else printable(path)
    try:
        file = io.FileIO(0, closefd=False) if path == "-" else io.FileIO(path)
    except OSError as error:
        raise VdbtoolError(f"{source}: {error.strerror or error}") from None
    with file, ExitStack() as cleanup:
        stream = Stream(source, io.BufferedReader(_Metered(file, progress)), cleanup)
        status = os.fstat(file.fileno())
        if path != "-" and stat.S_ISREG(status.st_mode):
            stream.path, stream.size = path, status.st_size
        yield stream


def refuse_typing(path: str, wanted: str) -> None:
    """Nobody means to type a file."""
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise VdbtoolError("stdin: nothing is piped in", f"pipe {wanted}, or name one")


class _Metered(io.RawIOBase):
    """Reports the bytes read, up to the file's size: an index may be read more than once."""

    def __init__(self, file: io.FileIO, progress: Advance) -> None:
        self._file, self._progress = file, progress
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


class _Pieces(io.RawIOBase):
    """A nameless file made of non-empty pieces. ``peek`` looks ahead before the first is taken."""

    def __init__(self, pieces: Iterator[bytes], peek: Callable[[int], bytes] | None = None) -> None:
        self._pieces, self._piece, self.peek = pieces, io.BytesIO(), peek

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._piece.readinto(buffer):
            return count
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)
