"""The compressed points of LAZ and COPC, unpacked on every core by lazrs."""

import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import laspy
import lazrs
import numpy as np

from vdbtool.errors import VdbtoolError
from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.clouds.records import native_fields, record_fields
from vdbtool.formats.stream import Stream
from vdbtool.kernels.records import Decompressor, Records
from vdbtool.threads import thread_count

_SAMPLE_BYTES = 1 << 21
_BATCH_BYTES = 1 << 25  # some twenty of the usual chunks
_PARALLEL_CHUNK_BYTES = 1 << 27  # the parallel decompressor holds whole chunks in memory

# The LASzip record: it begins with the compressor, and ends with the items that make up a point.
_UNCHUNKED, _LAYERED = b"\x01\x00", b"\x03\x00"
_CHUNK_SIZE, _ITEMS = slice(12, 16), slice(34, None)
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}  # by type of item; extra bytes have a layer each

#: What to select for each standard field of point formats 6 to 10. Any other is a waveform's.
_SELECTIONS = {
    **dict.fromkeys(("X", "Y", "bit_fields"), lazrs.SELECTIVE_DECOMPRESS_XY_RETURNS_CHANNEL),
    "Z": lazrs.SELECTIVE_DECOMPRESS_Z,
    "classification": lazrs.SELECTIVE_DECOMPRESS_CLASSIFICATION,
    "classification_flags": lazrs.SELECTIVE_DECOMPRESS_FLAGS,
    "intensity": lazrs.SELECTIVE_DECOMPRESS_INTENSITY,
    "scan_angle": lazrs.SELECTIVE_DECOMPRESS_SCAN_ANGLE,
    "user_data": lazrs.SELECTIVE_DECOMPRESS_USER_DATA,
    "point_source_id": lazrs.SELECTIVE_DECOMPRESS_POINT_SOURCE_ID,
    "gps_time": lazrs.SELECTIVE_DECOMPRESS_GPS_TIME,
    **dict.fromkeys(("red", "green", "blue"), lazrs.SELECTIVE_DECOMPRESS_RGB),
    "nir": lazrs.SELECTIVE_DECOMPRESS_NIR,
}


class LazReader(FieldReader):
    """LAS records, as the file held them before it was compressed.

    Point formats from 6 on are compressed in layers. Only those that hold the named fields are
    unpacked, so the other fields mean nothing.
    """

    format = "laz"

    def __init__(self, stream: Stream, header: laspy.LasHeader) -> None:
        self._stream, self._point_format = stream, header.point_format
        self._start, self._declared = header.offset_to_point_data, header.point_count
        self._record = header.point_format.dtype()
        self._done, self._sampled = 0, np.empty(0, np.uint8)
        self._settings, self._step = b"", _BATCH_BYTES // self._record.itemsize
        self.fields = native_fields(self._record)
        self.tail = b""  #: the table of chunks, whose size is not stated, and a little more
        if self._declared or (stream.size or 0) > self._start:
            with self._unpacking():
                self._prepare(_settings(header))
                self._begin(lazrs.SELECTIVE_DECOMPRESS_ALL)
        if self._declared <= (stream.size or 0):  # no real point packs into less than a byte
            self.count = self._declared

    def sample(self, names: Collection[str]) -> Fields:
        if not self._done:
            self._sampled = self._read(min(_SAMPLE_BYTES // self._record.itemsize, self._declared))
        return self._sampled.view(self._record)

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        self._select(names)
        for first in range(0, self._declared, self._step):
            yield self._read(min(self._step, self._declared - first)).view(self._record)

    def records(self, names: Collection[str]) -> Records | None:
        if self._stream.path is None or self.count is None:
            return None
        self._select(names)
        place = self._stream.path, self._start, self.count, self._record.itemsize
        source, columns = Decompressor(self._fill, self._step), record_fields(self._record)
        return Records(*place, big_endian=False, columns=columns, decompressor=source)

    def _read(self, count: int) -> np.ndarray:
        self._fill(data := np.empty(count * self._record.itemsize, np.uint8))
        return data

    def _fill(self, data: np.ndarray) -> None:
        """Put the next records in a byte array, beginning with those of the sample."""
        early, self._sampled = np.split(self._sampled, [len(data)])
        data[: len(early)] = early
        if len(late := data[len(early) :]):
            with self._unpacking():
                self._decompressor.decompress_many(late)
            self._done += len(late) // self._record.itemsize

    def _select(self, names: Collection[str]) -> None:
        """Leave out the layers that hold none of these fields, unless all is unpacked already."""
        if not self._settings.startswith(_LAYERED) or self._done == self._declared:
            return
        extra = self._point_format.extra_dimension_names
        known = _SELECTIONS | dict.fromkeys(extra, lazrs.SELECTIVE_DECOMPRESS_ALL_EXTRA_BYTES)
        with self._unpacking():
            self._begin(sum({known.get(n, lazrs.SELECTIVE_DECOMPRESS_WAVEPACKET) for n in names}))

    def _begin(self, layers: int) -> None:
        """Start from the first point."""
        decompressor = lazrs.ParLasZipDecompressor if self._parallel else lazrs.LasZipDecompressor
        selection = lazrs.DecompressionSelection(layers)
        self._decompressor = decompressor(self._points(), self._settings, selection)
        self._done, self._sampled = 0, self._sampled[:0]

    def _prepare(self, settings: bytes) -> None:
        """Check the LASzip record and the chunks, and decide how to unpack them."""
        if lazrs.LazVlr(settings).item_size() != self._record.itemsize:
            raise ValueError("the LASzip record does not match the point format")
        if settings.startswith(_UNCHUNKED):
            # One long chunk, and lazrs panics unless it is told the length.
            patched = bytearray(settings)
            patched[_CHUNK_SIZE] = struct.pack("<I", min(self._declared, 2**32 - 2))
            self._settings, self._parallel = bytes(patched), False
            return
        largest = self._check_chunks(settings)
        self._settings = settings
        self._parallel = largest * self._record.itemsize <= _PARALLEL_CHUNK_BYTES
        if 0 < (turn := largest * thread_count()) <= self._step:
            self._step -= self._step % turn  # so that no core waits while others do one more chunk

    def _points(self) -> Any:
        file = self._stream.file()
        file.seek(self._start)
        return file

    def _check_chunks(self, settings: bytes) -> int:
        """Hold the declared count against the chunks, and return the most that one may hold."""
        layout = lazrs.LazVlr(settings)
        table = self._chunk_table(layout)
        chunks = [(points, size) for points, size in table if size >= self._record.itemsize]
        least = most = sum(points for points, _ in chunks)
        if settings.startswith(_LAYERED):
            least = most = sum(self._layered_counts(settings, table))
        elif chunks and not layout.uses_variable_size_chunks():
            least = most - chunks[-1][0] + 1  # nothing says how full the last one is
        if not least <= self._declared <= most:
            found = f"{most:,}" if least == most else f"{least:,} to {most:,}"
            cause = f"{self._declared:,} points declared, {found} found"
            raise self._stream.fault(cause, "correct the header's count")
        return max((points for points, _ in table), default=0)

    def _chunk_table(self, layout: lazrs.LazVlr) -> list[tuple[int, int]]:
        """The points and bytes of each chunk. lazrs allocates what it reads, so check first."""
        room = self._chunk_table_offset() - self._start
        count = self._integer(self._start + room + 4, 4)
        if (count - 1) * self._record.itemsize > room:
            raise ValueError(f"{count:,} chunks cannot fit in {room:,} bytes")
        self.tail = self._stream.read_at(self._start + room, min(16 * count + 64, _SAMPLE_BYTES))
        table = lazrs.read_chunk_table(self._points(), layout)
        if sum(size for _, size in table) > room:
            raise ValueError("the chunks are larger than the file")
        return table

    def _layered_counts(self, settings: bytes, table: list[tuple[int, int]]) -> Iterator[int]:
        """A chunk is its first point, its count, the size of each layer, and then the layers."""
        items = struct.iter_unpack("<3H", settings[_ITEMS])
        words = struct.Struct(f"<I{sum(_LAYERS.get(kind, size) for kind, size, _ in items)}I")
        offset = self._start + 8
        for points, size in table:
            if size > self._record.itemsize + words.size:
                data = self._stream.read_at(offset + self._record.itemsize, words.size)
                count, *layers = words.unpack(data)
                if sum(layers) > size or count > points:
                    raise ValueError(f"the chunk at byte {offset:,} holds more than the table says")
                yield count
            offset += size

    def _integer(self, offset: int, size: int) -> int:
        return int.from_bytes(self._stream.read_at(offset, size), "little")

    def _chunk_table_offset(self) -> int:
        size = self._stream.size or 0
        offset = self._integer(self._start, 8)
        if offset == 2**64 - 1:  # written to a pipe, so the offset comes last
            offset = self._integer(size - 8, 8)
        if not self._start + 8 <= offset <= size - 8:
            cause = f"the table of chunks should be at byte {offset:,}, but the file has {size:,}"
            raise self._stream.truncated(cause)
        return offset

    @contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # a panic in Rust is not an Exception
            panic = type(error).__name__ == "PanicException"
            if isinstance(error, VdbtoolError) or not (panic or isinstance(error, Exception)):
                raise
            raise self._stream.fault(
                f"the compressed points are corrupt, or fewer than the {self._declared:,} "
                f"declared, after point {self._done:,} ({error})",
                "copy the file again",
            ) from None


def _settings(header: laspy.LasHeader) -> bytes:
    records = header.vlrs.get("LasZipVlr")
    if not records:
        raise ValueError("there is no LASzip record")
    return records[0].record_data
