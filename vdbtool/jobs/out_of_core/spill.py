"""Arrays in files, and the temporary folder that holds them.

Nothing is mapped: mapped pages count as resident memory, and on a full disk they are a signal.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from vdbtool.arrays import Array, row_dtype
from vdbtool.errors import VdbtoolError
from vdbtool.kernels.device import backend_of
from vdbtool.output import is_file
from vdbtool.wording import byte_size

_REMOVERS = 16


@dataclass(frozen=True, slots=True)
class Stored:
    """Rows in a file. Slicing reads nothing. Threads and processes may use one at the same time."""

    path: str
    offset: int
    dtype: np.dtype  #: of a row, so a vector's has a shape
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice) -> "Stored":
        start, stop, _ = rows.indices(self.length)
        offset = self.offset + start * self.dtype.itemsize
        return Stored(self.path, offset, self.dtype, max(stop - start, 0))

    def read(self, *_: Any, **__: Any) -> np.ndarray:
        return read_joined([self])

    __array__ = read

    @property
    def nbytes(self) -> int:
        return self.length * self.dtype.itemsize

    def view(self, dtype: np.dtype, length: int) -> "Stored":
        """Rows of another type, from the same place."""
        return Stored(self.path, self.offset, dtype, length)

    def write(self, rows: Array) -> None:
        """Fill the first bytes. The file must exist, so a late task cannot bring it back."""
        assert rows.nbytes <= self.nbytes
        with open(self.path, "wb", opener=lambda path, _: os.open(path, _EXISTING)) as file:
            file.seek(self.offset)
            _write(file, rows)


_EXISTING = os.O_WRONLY | getattr(os, "O_BINARY", 0)


def read_joined(parts: Sequence[Stored]) -> np.ndarray:
    """The rows of all ``parts``, end to end."""
    rows = np.empty(sum(map(len, parts)), parts[0].dtype)
    start = 0
    for part in filter(len, parts):
        place = rows[start : start + len(part)].ravel().view(np.uint8)
        with open(part.path, "rb") as file:
            file.seek(part.offset)
            if file.readinto(place.data) != len(place):
                raise VdbtoolError(f"{part.path}: this temporary file was cut short while in use")
        start += len(part)
    return rows


@contextmanager
def spill_file(folder: str) -> Iterator[Callable[[Array], Stored]]:
    """Gives a function that adds an array to the end of a new file."""

    def add(rows: Array) -> Stored:
        stored = Stored(file.name, file.tell(), row_dtype(rows), len(rows))
        _write(file, rows)
        return stored

    with open(_new_path(folder), "xb") as file:
        yield add


def reserve(folder: str, dtype: np.dtype, length: int) -> Stored:
    """Rows of zeros in a new file."""
    with open(_new_path(folder), "xb") as file:
        file.truncate(length * dtype.itemsize)
    return Stored(file.name, 0, dtype, length)


def discard(arrays: Iterable[Stored]) -> None:
    """Remove the files that hold these arrays."""
    for path in {array.path for array in arrays}:
        os.unlink(path)


@contextmanager
def discarding() -> Iterator[Callable[[Stored], object]]:
    """Gives a function that removes an array's file in the background, by the end of the block.

    While the disk is busy, removing large files can take longer than the work that waits for it.
    A file that cannot be removed is left to ``spill_folder``.
    """
    with ThreadPoolExecutor(_REMOVERS) as pool:
        yield lambda array: pool.submit(os.unlink, array.path)


@contextmanager
def spill_folder(parent: str, setting: str = "--temp-dir") -> Iterator[str]:
    """A private folder in ``parent``, which is removed however the block ends."""
    folder = os.path.join(os.path.abspath(parent), f".vdbtool-{os.urandom(6).hex()}.spill")
    try:
        os.mkdir(folder, 0o700)
        yield folder
    except BrokenPipeError:
        raise
    except OSError as error:
        if error.filename and not str(error.filename).startswith(folder):
            raise
        cause = f"{parent}: cannot write temporary files: {error.strerror or error}"
        raise VdbtoolError(cause, f"make room there, or choose another with {setting}") from None
    finally:
        with suppress(OSError):  # once it is renamed, no task that is still running can add to it
            os.rename(folder, f"{folder}-done")
            folder = f"{folder}-done"
        shutil.rmtree(folder, ignore_errors=True)


def default_parent(output: str) -> str:
    """Beside the output, since the system's temporary folder may itself be in memory."""
    if is_file(output):
        return os.path.dirname(os.path.realpath(output))
    return os.getcwd() if os.access(".", os.W_OK) else tempfile.gettempdir()


def check_room(folder: str, size: int, what: str, remedy: str) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        cause = f"{what} would take {byte_size(size)}, and the disk has {byte_size(free)} free"
        raise VdbtoolError(cause, remedy)


def _new_path(folder: str) -> str:
    """A task that runs again gets a file of its own."""
    return os.path.join(folder, os.urandom(8).hex())


def _write(file: BinaryIO, rows: Array) -> None:
    for piece in backend_of(rows).transfer.pieces(rows.ravel().view(np.uint8)):
        file.write(piece.data)
