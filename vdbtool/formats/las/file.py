"""A header and batches of records into a LAS file, or compressed on all cores into a LAZ file."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, cast

import laspy
import lazrs
import numpy as np

from vdbtool.formats.table import seekable
from vdbtool.threads import core_count

_CHUNK_POINTS = 50_000  # lazrs gives each core one such chunk at a time
_MOST_WAITING = 256 << 20  # bytes of records that wait to be compressed


def write_records(
    file: BinaryIO,
    header: laspy.LasHeader,
    batches: Iterable[np.ndarray],
    *,
    compress: bool,
    only_first_returns: bool,
) -> None:
    """The whole file. ``header`` states the points' box already.

    laspy's ``write_points`` would search the records for it on one core, while the others wait.
    """
    with _writer(file, header, compress) as writer:
        written = writer.header  # a copy, whose totals have been reset
        written.mins, written.maxs = header.mins, header.maxs
        for records in _in_chunks(batches) if compress else batches:
            points = laspy.PackedPointRecord(records, header.point_format)
            counts = (
                [0, len(points)] if only_first_returns else np.bincount(points["return_number"])
            )
            written.number_of_points_by_return[: len(counts) - 1] += np.array(counts[1:], np.uint64)
            written.point_count += len(points)
            writer.point_writer.write_points(points)


def _in_chunks(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same records, enough at a time to keep every core busy. Each lot lasts until the next."""
    lot, filled = np.empty(0, np.uint8), 0
    for batch in batches:
        if not len(lot):
            chunk = _CHUNK_POINTS * batch.itemsize
            lot = np.empty(chunk * max(1, min(2 * core_count(), _MOST_WAITING // chunk)), np.uint8)
        rest = batch.view(np.uint8)
        while len(rest):
            taken, rest = np.split(rest, [len(lot) - filled])
            lot[filled : filled + len(taken)] = taken
            if not (filled := (filled + len(taken)) % len(lot)):
                yield lot.view(batch.dtype)
    if filled:
        yield lot[:filled].view(batch.dtype)


@contextmanager
def _writer(file: BinaryIO, header: laspy.LasHeader, compress: bool) -> Iterator[laspy.LasWriter]:
    """lazrs hides why a write failed, and once stopped it cannot be closed."""
    with seekable(file) as out:
        watched = _Watched(out)
        try:
            writer = laspy.LasWriter(cast(BinaryIO, watched), header, compress, closefd=False)
            yield writer
            writer.close()
        except lazrs.LazrsError as error:
            raise watched.error or error from None


class _Watched:
    """A file that remembers the error of a call."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, getattr(self._file, name))

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError as error:
            self.error = error
            raise
