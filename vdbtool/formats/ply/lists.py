"""Binary PLY elements whose records vary in size, because they hold lists."""

import struct
from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np

from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.clouds.records import TAIL_BYTES, TailCheck, native_fields
from vdbtool.formats.ply.header import Element
from vdbtool.formats.stream import BLOCK_BYTES, Stream

_LENGTH_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}  # unsigned: a negative length is a huge one


class ListReader(FieldReader):
    """Vertices with their lists cut out, which leaves records of one size."""

    format = "ply"

    def __init__(self, stream: Stream, element: Element, record: np.dtype, tail: TailCheck) -> None:
        self.fields = native_fields(record)
        self._stream, self._record, self._check_tail = stream, record, tail
        self._batches = (scalars.reshape(-1).view(record) for scalars in walk(stream, element))
        self._sampled: list[np.ndarray] = []

    def sample(self, names: Collection[str]) -> Fields:
        self._sampled = self._sampled or [next(self._batches, np.empty(0, self._record))]
        return self._sampled[0]

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        yield from chain(self._sampled, self._batches)
        self._check_tail(self._stream.peek(TAIL_BYTES), self._stream.position)


def walk(stream: Stream, element: Element) -> Iterator[np.ndarray]:
    """Consume an element, and yield the bytes of its scalars, a row for each record."""
    layout = _Layout(element)
    done = 0
    while done < element.count:
        data = stream.peek(BLOCK_BYTES)
        starts, size = layout.locate(data, element.count - done)
        if not size:
            at = f"{element.name} {done + 1:,} of {element.count:,}, at byte {stream.position:,},"
            if len(data) < BLOCK_BYTES:
                raise stream.truncated(f"{at} is incomplete")
            raise stream.fault(f"{at} has lists over the limit of {BLOCK_BYTES:,} bytes")
        stream.skip(size)
        done += len(starts)
        yield layout.gather(data, starts)


class _Layout:
    """A record as runs of scalars, each but the last followed by a list."""

    def __init__(self, element: Element) -> None:
        self._runs = [0]
        self._lists: list[tuple[struct.Struct, int]] = []
        for prop in element.properties:
            if (length := prop.length_dtype) is None:
                self._runs[-1] += prop.dtype.itemsize
            else:
                code = length.str[0].replace("|", "<") + _LENGTH_CODES[length.itemsize]
                self._lists.append((struct.Struct(code), prop.dtype.itemsize))
                self._runs.append(0)

    def locate(self, data: bytes, most: int) -> tuple[np.ndarray, int]:
        """Where each run starts in up to ``most`` whole records, and where the last one ends."""
        first, size = self._follow(data, 1)
        if not size:
            return first, 0
        # Lists are mostly all of one length, as in a mesh of triangles.
        count = min(most, len(data) // size)
        records = np.frombuffer(data, np.uint8, count * size).reshape(count, size)
        lengths = [
            records[:, start + run : start + run + length.size]
            for start, run, (length, _) in zip(first[0], self._runs, self._lists, strict=False)
        ]
        if all((column == column[0]).all() for column in lengths):
            return first + size * np.arange(count)[:, None], count * size
        return self._follow(data, most)

    def gather(self, data: bytes, starts: np.ndarray) -> np.ndarray:
        offsets = [starts[:, [i]] + np.arange(run) for i, run in enumerate(self._runs)]
        return np.frombuffer(data, np.uint8)[np.hstack(offsets)]

    def _follow(self, data: bytes, most: int) -> tuple[np.ndarray, int]:
        """Record by record, since each length tells where the next one is."""
        starts = []
        count = end = 0
        while count < most:
            at = end
            for run, (length, item_size) in zip(self._runs, self._lists, strict=False):
                starts.append(at)
                at += run + length.size
                if at <= len(data):
                    at += length.unpack_from(data, at - length.size)[0] * item_size
            starts.append(at)
            at += self._runs[-1]
            if at > len(data):
                break
            count, end = count + 1, at
        width = len(self._runs)
        return np.array(starts[: count * width], np.intp).reshape(count, width), end
