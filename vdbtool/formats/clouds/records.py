"""Binary records of one size: the body of most PLY, PCD and NPY files, and all of KITTI's."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate

import numpy as np

from vdbtool.arrays import ceil_div
from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.stream import BLOCK_BYTES, Stream
from vdbtool.kernels.records import RecordField, Records

_BATCH_BYTES = 1 << 22  # small enough to stay in the cache while it is taken apart
_SAMPLE_PLACES = 16
TAIL_BYTES = 1 << 13

#: Judges the first ``TAIL_BYTES`` after the last record, given them and their offset.
TailCheck = Callable[[bytes, int], None]


def packed(names: Sequence[str | None], dtypes: Sequence[np.dtype]) -> np.dtype:
    """A record of fields that follow each other with no gaps. Unnamed ones are padding."""
    *offsets, size = accumulate((dtype.itemsize for dtype in dtypes), initial=0)
    fields = zip(names, dtypes, offsets, strict=True)
    return record_dtype([field for field in fields if field[0] is not None], size)


def record_dtype(fields: Sequence[tuple], size: int) -> np.dtype:
    """A record of ``size`` bytes, from the name, type and offset of each field."""
    names, formats, offsets = ([field[part] for field in fields] for part in range(3))
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def layout(record: np.dtype) -> list[tuple[str, np.dtype, int]]:
    """The name, type and offset of each field: the inverse of ``record_dtype``."""
    assert record.names is not None and record.fields is not None
    return [(name, record[name], record.fields[name][1]) for name in record.names]


def batch_points(record_size: int) -> int:
    """The most records of this size that one batch may hold."""
    return max(1, _BATCH_BYTES // record_size)


def native_fields(record: np.dtype) -> dict[str, np.dtype]:
    return {name: record[name].newbyteorder("=") for name in record.names or ()}


def record_fields(record: np.dtype) -> dict[str, RecordField]:
    return {name: RecordField(t.newbyteorder("="), (at,)) for name, t, at in layout(record)}


class RecordReader(FieldReader):
    """``declared`` records from the stream's position on, or with None as many as there are.

    ``end`` is the offset at which something else begins in a plain file.
    """

    def __init__(
        self,
        stream: Stream,
        format: str,
        record: np.dtype,
        declared: int | None,
        *,
        noun: str = "points",
        end: int | None = None,
        check_tail: TailCheck | None = None,
    ) -> None:
        self.format, self.fields = format, native_fields(record)
        self._stream, self._record, self._declared, self._noun = stream, record, declared, noun
        self._check_tail = check_tail or self._refuse_more
        self._start, self._end = stream.position, end or stream.size
        if self._end is not None and record.itemsize:
            self.count = self._check_size(self._end - self._start)
            last = self._start + self.count * record.itemsize
            self._check_tail(stream.read_at(last, min(TAIL_BYTES, self._end - last)), last)

    def sample(self, names: Collection[str]) -> Fields:
        size = self._record.itemsize
        if self.count is None:
            data = self._stream.peek(4 * BLOCK_BYTES)
            count = len(data) // size
            return np.frombuffer(data, self._record, min(count, self._declared or count))
        step = max(1, ceil_div(self.count, _SAMPLE_PLACES))
        most = min(step, max(1, BLOCK_BYTES // 8 // size))
        pieces = (
            self._stream.read_at(self._start + first * size, min(most, self.count - first) * size)
            for first in range(0, self.count, step)
        )
        return np.frombuffer(b"".join(pieces), self._record)

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        record_size = self._record.itemsize
        step = min(size, batch_points(record_size))
        total = self._declared if self.count is None else self.count
        done = 0
        while done != total:
            count = step if total is None else min(step, total - done)
            data = self._stream.read_array(count * record_size)
            done += len(data) // record_size
            if len(data) < count * record_size:
                total = self._check_size(self._stream.position - self._start)
                if done != total or self.count is not None:
                    raise self._stream.fault("the file shrank while it was being read")
            yield data.view(self._record)
        if self.count is None:
            self._check_tail(self._stream.peek(TAIL_BYTES), self._stream.position)

    def records(self, names: Collection[str]) -> Records | None:
        orders = {dtype.str[0] for _, dtype, _ in layout(self._record)} - {"|"}
        if len(orders) > 1 or self._stream.path is None or self.count is None:
            return None
        place = self._stream.path, self._start, self.count, self._record.itemsize
        return Records(*place, big_endian=orders == {">"}, columns=record_fields(self._record))

    def _check_size(self, found: int) -> int:
        """The number of records, given that the body is ``found`` bytes long."""
        size = self._record.itemsize
        if self._declared is None:
            if found % size:
                cause = f"{found:,} bytes is not a whole number of {size}-byte points"
                remedy = "if it is not truncated, name each float32 field with `columns=`"
                raise self._stream.fault(cause, remedy)
            return found // size
        if found < self._declared * size:
            there = f"{found // size:,} {'complete' if found % size else 'found'}"
            sizes = f"{self._declared * size:,} bytes expected, {found:,} found"
            declared = f"{self._declared:,} {self._noun} declared"
            raise self._stream.truncated(f"{declared}, {there} ({sizes})")
        return self._declared

    def _refuse_more(self, tail: bytes, offset: int) -> None:
        declared = f"{self._declared or 0:,} {self._noun}"
        refuse_more(self._stream, declared, self._record.itemsize, tail, offset)


def refuse_more(stream: Stream, declared: str, record_size: int, tail: bytes, offset: int) -> None:
    """Padding may follow the last record: zeros up to a page's end, or a line end."""
    if not tail.strip(b"\0\r\n\x1a "):
        return
    if len(tail) >= record_size:
        cause = f"{declared} declared, but more data follows at byte {offset:,}"
        raise stream.fault(cause, "correct the count in the header")
    stream.warn(f"ignored {len(tail):,} stray bytes at byte {offset:,}, after the {declared}")
