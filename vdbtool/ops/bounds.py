"""Where a region lies, and whether a result of it would leave int32."""

from collections.abc import Callable

import numpy as np

from vdbtool.errors import VdbtoolError
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, UPPER, root_origin
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.walk import leaf_boxes
from vdbtool.ops.regions import Region

#: From the least and the greatest index along an axis to those of a result.
Reach = Callable[[int, int], tuple[int, int]]


def index_box(region: Region, backend: Backend) -> np.ndarray:
    """(2, 3) int64: the least and the greatest active voxel. With none, least > greatest."""
    least, greatest = backend.measure.ranges(leaf_boxes(region.leaves, backend).reshape(-1, 6))
    low, high = least[:3], greatest[3:]
    for depth, origins in region.tiles.items():
        least, greatest = backend.measure.ranges(origins)
        low, high = np.minimum(low, least), np.maximum(high, greatest + (depth.span - 1))
    return np.array([low, high], np.int64)


def check_reach(
    grid: GridBuffer, region: Region, reach: Reach, remedy: str, backend: Backend
) -> None:
    """Refuse a result that leaves int32. The root's table nearly always settles it."""
    if not may_leave(grid, reach):
        return
    for axis, (low, high) in zip("ijk", index_box(region, backend).T.tolist(), strict=True):
        if low <= high and (index := _beyond(*reach(low, high))) is not None:
            cause = f"the result would reach {axis} = {index:,}, beyond the 32-bit range (±2.1e+09)"
            raise VdbtoolError(f"{grid.source}: {cause}", remedy)


def may_leave(grid: GridBuffer, reach: Reach) -> bool:
    """Whether a result would leave int32 if every entry of the root's table were full."""
    origins = root_origin(grid.root_table["key"])
    loose = int(origins.min(initial=0)), int(origins.max(initial=0)) + UPPER.span - 1
    return _beyond(*reach(*loose)) is not None


def _beyond(low: int, high: int) -> int | None:
    return high if high > INT32_MAX else low if low < INT32_MIN else None
