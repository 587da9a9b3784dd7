"""Parts of a cloud, joined into one without holding it twice."""

from collections.abc import MutableSequence
from dataclasses import replace

import numpy as np

from vdbtool.arrays import Array, DTypes
from vdbtool.builder.cloud import PointCloud, take_points
from vdbtool.formats.las.notes import LasNotes
from vdbtool.kernels.backend import Backend


class CloudBuffer:
    """Room for points that arrive in parts, with the columns of ``like``.

    If their ``count`` is known, the columns are allocated once, and no part is copied.
    """

    def __init__(self, like: PointCloud, backend: Backend, count: int | None) -> None:
        self._like, self._backend, self._count = like, backend, count
        self._parts = [] if count is None else [allocate(like, count, backend)]
        self.length, self.names = 0, [*like.attributes]

    def append(self, part: PointCloud) -> None:
        """Take a part as it is, or convert it. It may have other attributes too."""
        convert, like = self._backend.asarray, self._like
        columns = {n: convert(part.attributes[n], c.dtype) for n, c in like.attributes.items()}
        self._parts.append(replace(like, xyz=convert(part.xyz, like.xyz.dtype), attributes=columns))
        self.length += len(part)

    def extend(self, length: int) -> PointCloud:
        """The next ``length`` points, for the caller to fill in."""
        self.length += length
        if self._count is not None:
            return take_points(self._parts[0], slice(self.length - length, self.length))
        self._parts.append(allocate(self._like, length, self._backend))
        return self._parts[-1]

    def drain(self) -> PointCloud:
        """The points so far, which the buffer then no longer holds."""
        assert self._count in (None, self.length)
        self.length = 0
        return join_parts(self._parts or [allocate(self._like, 0, self._backend)], self._backend)


def join_parts(parts: MutableSequence[PointCloud], backend: Backend) -> PointCloud:
    """Join the parts, and let go of each as it is copied."""
    if len(parts) == 1:
        return parts.pop()
    end = sum(map(len, parts))
    whole = allocate(parts[0], end, backend)
    while parts:
        part = parts.pop()
        rows, end = slice(end - len(part), end), end - len(part)
        whole.xyz[rows] = part.xyz
        for name, column in part.attributes.items():
            whole.attributes[name][rows] = column
    return whole


def empty_cloud(
    position_dtype: np.dtype, dtypes: DTypes, crs: str | None = None, las: LasNotes | None = None
) -> PointCloud:
    columns = {name: np.empty(0, dtype) for name, dtype in dtypes.items()}
    return PointCloud(np.empty((0, 3), position_dtype), columns, crs, las or {})


def allocate(like: PointCloud, count: int, backend: Backend) -> PointCloud:
    """Room for ``count`` points with the same columns."""

    def empty(column: Array) -> Array:
        return backend.xp.empty((count, *column.shape[1:]), column.dtype)

    attributes = {name: empty(column) for name, column in like.attributes.items()}
    return replace(like, xyz=empty(like.xyz), attributes=attributes)
