"""Parts of a cloud, joined into one without holding it twice."""

from collections.abc import MutableSequence
from dataclasses import replace

from vdbtool.arrays import Array
from vdbtool.builder.cloud import PointCloud, take_points
from vdbtool.kernels.backend import Backend


class CloudBuffer:
    """Room for points that arrive in parts, with the columns of ``like``.

    If their ``count`` is known, the columns are allocated once, and no part is copied.
    """

    def __init__(self, like: PointCloud, backend: Backend, count: int | None) -> None:
        self._like, self._backend, self._count = like, backend, count
        self._parts = [] if count is None else [_allocate(like, count, backend)]
        self.length = 0

    def extend(self, length: int) -> PointCloud:
        """The next ``length`` points, for the caller to fill in."""
        self.length += length
        if self._count is not None:
            return take_points(self._parts[0], slice(self.length - length, self.length))
        self._parts.append(_allocate(self._like, length, self._backend))
        return self._parts[-1]

    def drain(self) -> PointCloud:
        """The points so far, which the buffer then no longer holds."""
        assert self._count in (None, self.length)
        self.length = 0
        return drain(self._parts or [_allocate(self._like, 0, self._backend)], self._backend)


def drain(parts: MutableSequence[PointCloud], backend: Backend) -> PointCloud:
    """Join the parts, and let go of each as it is copied."""
    if len(parts) == 1:
        return parts.pop()
    end = sum(map(len, parts))
    whole = _allocate(parts[0], end, backend)
    while parts:
        part = parts.pop()
        rows, end = slice(end - len(part), end), end - len(part)
        whole.xyz[rows] = part.xyz
        for name, column in part.attributes.items():
            whole.attributes[name][rows] = column
    return whole


def _allocate(like: PointCloud, count: int, backend: Backend) -> PointCloud:
    def empty(column: Array) -> Array:
        return backend.xp.empty((count, *column.shape[1:]), column.dtype)

    attributes = {name: empty(column) for name, column in like.attributes.items()}
    return replace(like, xyz=empty(like.xyz), attributes=attributes)
