"""Which of a grid's values are inside its surface."""

import math
from itertools import chain

import numpy as np

from vdbtool.errors import UsageError, VdbtoolError, warn
from vdbtool.grid.columns import is_level_set
from vdbtool.grid.layout import INDEX_TYPES, GridClass, GridType, label
from vdbtool.grid.values import has_points
from vdbtool.kernels.meshing import GREATEST_HEIGHT, Threshold
from vdbtool.kernels.walk import Walk
from vdbtool.ops.unpack import info_of


def check_iso(iso: float | None) -> None:
    if iso is not None and not math.isfinite(iso):
        raise UsageError(f"`iso=` must be a finite number, not {iso}")


def threshold_of(walk: Walk, iso: float | None) -> Threshold | None:
    """None for a grid with no number in a voxel, whose surface is that of the occupied voxels.

    Outside a level set, the inside is the side of ``iso`` that inactive voxels are not on.
    """
    grid = walk.grid
    check_iso(iso)
    if (
        has_points(grid)
        or grid.grid_type in (*INDEX_TYPES, GridType.MASK)
        or grid.value_dtype.shape
    ):
        if iso is not None:
            cause = f"`iso=` needs a number in each voxel, and its type is {label(grid.grid_type)}"
            raise VdbtoolError(
                f"{grid.source}: {cause}", "leave it out to mesh the occupied voxels"
            )
        return None
    background = float(info_of(grid).background_value)
    if is_level_set(grid):
        iso = iso or 0.0
        if iso and abs(iso) > (room := max(0, background - grid.transform.voxel_size.max())):
            cause = f"its band holds a whole surface only for `iso=` within ±{room:g}"
            warn(f"{grid.source}: {cause}, so this one may have holes")
        return Threshold(iso, 1.0, math.nan)
    if iso is None:
        iso = _middle(walk)
    if grid.grid_class == GridClass.FOG_VOLUME or math.isnan(background):
        background = 0.0
    elif background > iso and _has_inactive_inside(walk, iso):
        return Threshold(iso, 1.0, math.nan)  # a level set that does not say so
    sign = 1.0 if background > iso else -1.0
    return Threshold(iso, sign, min(abs(background - iso), GREATEST_HEIGHT))


def _middle(walk: Walk) -> float:
    """Half way up the finite active values, or half their value if they are all alike."""
    low, high = math.inf, -math.inf
    for cells in chain(walk.voxels(), walk.tiles()):
        values = cells.value.view(np.uint8) if cells.value.dtype == bool else cells.value
        least, greatest = walk.backend.measure.ranges(values, finite=True).tolist()
        low, high = min(low, least), max(high, greatest)
    return 0.0 if low > high else high / 2 + (low / 2 if low < high else 0)


def _has_inactive_inside(walk: Walk, iso: float) -> bool:
    """Whether an inactive voxel of a leaf is below ``iso``."""
    backend, rule = walk.backend, Threshold(iso, 1.0, math.nan)
    blocks = backend.mesh.read_blocks(walk.grid, walk.leaves.origins, rule)
    return backend.walk.bit_starts(blocks.inside & ~blocks.known)[1] > 0
