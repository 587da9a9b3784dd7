"""From points to leaves, and then from each point to its voxel."""

from functools import cache, cached_property

from vdbtool.arrays import Array
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.gpu.compiler import Defines
from vdbtool.kernels.gpu.launch import cache_bytes, compile_together
from vdbtool.kernels.gpu.numbers import Ranks, is_scattered
from vdbtool.kernels.gpu.search import Search, device_points
from vdbtool.kernels.program import Deferred

_ALWAYS_ASKED = 1 << 24  # points; a build of more will want to know whether they are scattered


class Voxelizer(Search):
    def __init__(self, xyz: Array, transform: Transform, deferred: Deferred | None = None) -> None:
        points, self._deferred = device_points(xyz, transform, deferred), deferred
        _compile(tuple(points.defines.items()))
        super().__init__(points)

    def find_voxels(self) -> Leaves:
        self._leaves = super().find_voxels()
        return self._leaves

    def misses_cache(self, size: int) -> bool:
        return size > cache_bytes() and self._is_scattered

    def number_points(self) -> Array:
        if self._points.length >= _ALWAYS_ASKED:
            _ = self._jumps  # while the ranks are there
        numbers = self._ranks.number_points()
        del self._ranks  # a sort follows, and needs the memory
        return numbers

    def count_points(self) -> Array:
        return self._ranks.count_points(self.misses_cache)

    @cached_property
    def _is_scattered(self) -> bool:
        return is_scattered(self._jumps)

    @cached_property
    def _jumps(self) -> Array:
        return self._ranks.count_jumps()

    @cached_property
    def _ranks(self) -> Ranks:
        return Ranks(self._points, self.levels(), self._leaves, self.counts)


@cache
def _compile(defines: Defines) -> None:
    """The files that nearly every build needs."""
    compile_together(("tree", defines), ("nodes", (("VALUE", "u64"), ("WIDTH", 1))))
