"""NPY: one NumPy array, with a row or a record for each point. Nothing is ever unpickled."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from vdbtool.formats.clouds import limits, names, records
from vdbtool.formats.clouds.guess import guess_names, placeholders
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.planes import FieldPlane, PlaneReader
from vdbtool.formats.clouds.reader import FieldReader
from vdbtool.formats.stream import Stream

_WIDEST_ROW = 16  # an array with more columns than this, and no more rows, has a column a point


@dataclass(frozen=True)
class NpyArray:
    """An array whose header has been read, seen as ``count`` points."""

    stream: Stream
    dtype: np.dtype
    count: int
    width: int  #: items for each point
    planar: bool  #: stored column by column
    by_columns: bool  #: an image of points that runs down its columns, not along its rows

    @property
    def is_structured(self) -> bool:
        return self.dtype.names is not None

    def own_names(self, name: str) -> list[str]:
        if self.is_structured:
            return [field for field, _, _ in self._scalars()]
        names.check_field_count(self.stream, self.width)
        return names.components(name, self.width)

    def guessed_names(self) -> list[str]:
        if self.is_structured:
            return self.own_names("")
        names.check_field_count(self.stream, self.width)
        fields = placeholders(self.width)
        sample = self.reader(fields).sample(fields)
        with np.errstate(invalid="ignore"):
            values = np.array([sample[field] for field in fields], np.float64)
        return guess_names(self.stream, values.T)

    def reader(self, fields: Sequence[str | None]) -> FieldReader:
        """Making one consumes nothing, so it can be made again under better names."""
        if self.planar:
            return self._planes(fields)
        if self.is_structured:
            scalars = zip(fields, self._scalars(), strict=True)
            named = [(name, dtype, offset) for name, (_, dtype, offset) in scalars if name]
            record = records.record_dtype(named, self.dtype.itemsize)
        else:
            record = records.packed(fields, [_stored(self.dtype)] * self.width)
        return records.RecordReader(self.stream, "npy", record, self.count)

    def _planes(self, fields: Sequence[str | None]) -> FieldReader:
        size = self.dtype.itemsize
        whole = np.dtype([("point", np.void, size * self.width)])
        records.RecordReader(self.stream, "npy", whole, self.count)  # checks the file's size
        starts = (self.stream.position + index * self.count * size for index in range(self.width))
        named = ((name, start) for name, start in zip(fields, starts, strict=False) if name)
        planes = [FieldPlane(name, _stored(self.dtype), start, size) for name, start in named]
        return PlaneReader("npy", planes, self.count, self.stream.read_at)

    def _scalars(self) -> list[tuple[str, np.dtype, int]]:
        """The name, type and offset of each number in a record."""
        scalars: list[tuple[str, np.dtype, int]] = []
        for field, dtype, offset in records.layout(self.dtype):
            if _is_number(dtype.base):
                count = math.prod(dtype.shape)
                names.check_field_count(self.stream, len(scalars) + count)
                scalars += [
                    (name, _stored(dtype.base), offset + index * dtype.base.itemsize)
                    for index, name in enumerate(names.components(field, count))
                ]
        return scalars

    def warn_of_other_fields(self) -> None:
        if other := [n for n in self.dtype.names or () if not _is_number(self.dtype[n].base)]:
            self.stream.warn(f"left out the fields that are not numbers: {', '.join(other)}")


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    array = read_array(stream)
    if array is None:
        raise stream.fault("the array does not hold plain numbers", "save an n x 3 array of floats")
    return points_reader(array, options.columns)


def points_reader(array: NpyArray, columns: Sequence[str] | None) -> FieldReader:
    own = array.guessed_names() if columns is None else array.own_names("column")
    array.warn_of_other_fields()
    return array.reader(names.field_names(array.stream, own, columns))


def read_array(stream: Stream) -> NpyArray | None:
    """Read a header. None stands for an array of objects, strings or the like."""
    shape, fortran_order, dtype = _read_header(stream)
    if dtype.hasobject or not (_is_number(dtype) or dtype.names):
        return None
    if dtype.itemsize > limits.LINE_BYTES:
        raise stream.fault(f"records are over the limit of {limits.LINE_BYTES:,} bytes")
    if dtype.names or len(shape) < 2:
        return NpyArray(stream, dtype, math.prod(shape), 1, False, fortran_order and len(shape) > 1)
    if len(shape) == 2 and 3 <= shape[0] <= _WIDEST_ROW < shape[1]:
        shape, fortran_order = shape[::-1], not fortran_order
    if not shape[-1]:
        return None
    *image, width = shape
    planar = fortran_order and width > 1
    stream = stream.on_disk() if planar else stream
    by_columns = fortran_order and len(image) > 1
    return NpyArray(stream, dtype, math.prod(image), width, planar=planar, by_columns=by_columns)


def _read_header(stream: Stream) -> tuple[tuple[int, ...], bool, np.dtype]:
    file: Any = stream  # NumPy needs only ``read``
    prefix = stream.peek(12).ljust(12, b"\0")
    if prefix[6] > 1 and int.from_bytes(prefix[8:], "little") > limits.HEADER_BYTES:
        raise stream.fault(f"the header is over the limit of {limits.HEADER_BYTES:,} bytes")
    try:
        major, _ = npy_format.read_magic(file)
        read = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):  # about files saved by Python 2
            shape, fortran_order, dtype = read(file, max_header_size=limits.HEADER_BYTES)
        if min(shape, default=0) < 0:
            raise ValueError("negative shape")
    except (ValueError, TypeError, LookupError, SyntaxError, TokenError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:80]
        raise stream.fault(f"the NPY header is damaged ({cause})", "save it again") from None
    return shape, fortran_order, dtype


def _is_number(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def _stored(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype
