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
from vdbtool.formats.clouds.records import native_fields
from vdbtool.formats.stream import Stream

_SAMPLE_BYTES = 1 << 21
_BATCH_BYTES = 1 << 25  # some twenty of the usual chunks, so that every core has one
_PARALLEL_CHUNK_BYTES = 1 << 27  # the parallel decompressor holds whole chunks in memory

# The LASzip record: it begins with the compressor, and ends with the items that make up a point.
_UNCHUNKED, _LAYERED = b"\x01\x00", b"\x03\x00"
_CHUNK_SIZE, _ITEMS = slice(12, 16), slice(34, None)
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}  # by type of item; extra bytes have a layer each


class LazReader(FieldReader):
    """LAS records, as the file held them before it was compressed."""

    format = "laz"

    def __init__(self, stream: Stream, header: laspy.LasHeader) -> None:
        self._stream, self._record = stream, header.point_format.dtype()
        self._start, self._declared = header.offset_to_point_data, header.point_count
        self._done, self._sampled = 0, np.empty(0, self._record)
        self.fields = native_fields(self._record)
        self.tail = b""  #: the table of chunks, whose size is not stated, and a little more
        if self._declared or (stream.size or 0) > self._start:
            with self._unpacking():
                self._decompressor = self._open(_settings(header))
        if self._declared <= (stream.size or 0):  # no real point packs into less than a byte
            self.count = self._declared

    def sample(self, names: Collection[str]) -> Fields:
        if not self._done:
            self._sampled = self._read(_SAMPLE_BYTES)
        return self._sampled

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        yield self._sampled
        while self._done < self._declared:
            yield self._read(_BATCH_BYTES)

    def _read(self, most_bytes: int) -> np.ndarray:
        count = min(most_bytes // self._record.itemsize, self._declared - self._done)
        data = np.empty(count * self._record.itemsize, np.uint8)
        if count:
            with self._unpacking():
                self._decompressor.decompress_many(data)
        self._done += count
        return data.view(self._record)

    def _open(self, settings: bytes) -> Any:
        if lazrs.LazVlr(settings).item_size() != self._record.itemsize:
            raise ValueError("the LASzip record does not match the point format")
        if settings.startswith(_UNCHUNKED):
            # One long chunk, and lazrs panics unless it is told the length.
            patched = bytearray(settings)
            patched[_CHUNK_SIZE] = struct.pack("<I", min(self._declared, 2**32 - 2))
            settings, parallel = bytes(patched), False
        else:
            largest = self._check_chunks(settings)
            parallel = largest * self._record.itemsize <= _PARALLEL_CHUNK_BYTES
        decompressor = lazrs.ParLasZipDecompressor if parallel else lazrs.LasZipDecompressor
        return decompressor(self._points(), settings)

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
