"""Binary data stored field by field: compressed PCD, and NPY in column order."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.clouds.records import batch_points

_SAMPLE_POINTS = 1 << 14
ReadAt = Callable[[int, int], bytes | memoryview]


class FieldPlane(NamedTuple):
    """One field's values for every point."""

    name: str
    dtype: np.dtype
    offset: int
    stride: int


class PlaneReader(FieldReader):
    """``count`` points, in planes that ``read(offset, size)`` is known to hold in full."""

    def __init__(self, format: str, planes: Sequence[FieldPlane], count: int, read: ReadAt) -> None:
        self.format, self._planes, self._read = format, planes, read
        self.fields = {plane.name: plane.dtype.newbyteorder("=") for plane in planes}
        self.count = self._count = count

    def sample(self, names: Collection[str]) -> Fields:
        return self._batch(names, 0, min(self._count, _SAMPLE_POINTS))

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        step = min(size, batch_points(sum(plane.dtype.itemsize for plane in self._planes)))
        for first in range(0, self._count, step):
            yield self._batch(names, first, min(step, self._count - first))

    def _batch(self, names: Collection[str], first: int, count: int) -> Fields:
        return {p.name: self._values(p, first, count) for p in self._planes if p.name in names}

    def _values(self, plane: FieldPlane, first: int, count: int) -> np.ndarray:
        if not count:
            return np.empty(0, plane.dtype)
        data = self._read(plane.offset + first * plane.stride, count * plane.stride)
        return np.ndarray(count, plane.dtype, data, strides=plane.stride)
