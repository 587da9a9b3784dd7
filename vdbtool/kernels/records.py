"""A run of fixed-size records in a file, which a back end reads and unpacks into columns."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from vdbtool.arrays import Array, ceil_div
from vdbtool.errors import VdbtoolError
from vdbtool.progress import Advance
from vdbtool.threads import blocks, thread_count

PIECE_BYTES = 8 << 20  # of a grid, on its way to a file
_LEAST_STAGE = 1 << 20  # bytes that are worth a thread
_TURN_BYTES = 32 << 20  # at most, since a thread cannot be stopped during its turn


class RecordField(NamedTuple):
    """A number or a vector that each record holds, and the type in which it is wanted."""

    dtype: np.dtype  #: of a row, so a vector's has a shape
    offsets: tuple[int, ...]  #: of each number in a record
    mask: int = 0  #: a uint8's bits, if it shares its byte
    #: For float64 that is stored as little-endian int32: each number's scale, and then its offset.
    scaling: tuple[tuple[float, float], ...] = ()


class Decompressor(NamedTuple):
    """The source of compressed records, which can be had only in order."""

    fill: Callable[[np.ndarray], None]  #: puts the next records in a byte array
    step: int  #: the records that it is best asked for at a time


class Records(NamedTuple):
    """Where records lie in a plain file that is known to hold them all."""

    path: str
    offset: int
    length: int  #: in records
    size: int
    big_endian: bool
    columns: Mapping[str, RecordField]
    withheld: RecordField | None = None  #: a bit that is counted, and not kept
    decompressor: Decompressor | None = None

    def pieces(
        self, rows: slice, buffer: np.ndarray, progress: Advance
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Some records, as many at a time as fit in a byte ``buffer``, and which rows they are."""
        step = len(buffer) // self.size
        with open(self.path, "rb") as file:
            file.seek(self.offset + rows.start * self.size)
            for start in range(rows.start, rows.stop, step):
                stop = min(start + step, rows.stop)
                raw = buffer[: (stop - start) * self.size]
                if self.decompressor:  # it reads the file itself, and reports that
                    self.decompressor.fill(raw)
                elif file.readinto(raw.data) == len(raw):
                    progress(len(raw))
                else:
                    raise VdbtoolError(f"{self.path}: truncated while it was being read")
                yield slice(start, stop), raw

    def stretches(self, stage_bytes: int) -> tuple[list[slice], int]:
        """The rows for each turn of a thread, and its buffer's size.

        That is at most ``stage_bytes``, unless a decompressor needs more to use every core.
        """
        if self.decompressor:
            step = max(1, min(self.length, self.decompressor.step))
            return [slice(0, self.length)], step * self.size
        if 0 < self.length * self.size <= stage_bytes:  # starting threads would take longer
            return [slice(0, self.length)], self.length * self.size
        least = min(self.length, _LEAST_STAGE // self.size)
        share = max(ceil_div(self.length, thread_count()), least)
        step = max(1, min(stage_bytes // self.size, share))
        turn = max(step, min(share, _TURN_BYTES // self.size))
        return blocks(self.length, turn), step * self.size


class TransferStage(Protocol):
    def read_records(self, run: Records, out: Mapping[str, Array], progress: Advance) -> int: ...
    def upload(self, rows: np.ndarray, out: Array) -> None: ...
    def pieces(self, data: Array) -> Iterator[np.ndarray]: ...
