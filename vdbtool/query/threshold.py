"""Which of a grid's values are inside its surface."""

import math
from itertools import chain

import numpy as np

from vdbtool.errors import UsageError, VdbtoolError, warn
from vdbtool.grid.buffer import GridBuffer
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
    """None for a grid with no number in a voxel, whose surface is that of the active voxels.

    Outside a level set, the inside is the side of ``iso`` that inactive voxels are not on.
    """
    grid = walk.grid
    check_iso(iso)
    has_no_values = has_points(grid) or grid.grid_type in (*INDEX_TYPES, GridType.MASK)
    if has_no_values or grid.value_dtype.shape:
        if iso is not None:
            cause = f"`iso=` needs a number in each voxel, and its type is {label(grid.grid_type)}"
            remedy = "leave it out to mesh the active voxels"
            raise VdbtoolError(f"{grid.source}: {cause}", remedy)
        return None
    background = float(info_of(grid).background_value)
    is_fog = grid.grid_class == GridClass.FOG_VOLUME
    may_be_one = not is_fog and background > abs(iso or 0)
    if is_level_set(grid) or (may_be_one and _is_like_a_level_set(walk, background)):
        iso = iso or 0.0
        if is_level_set(grid):  # otherwise its values need not be in world units
            _warn_of_holes(grid, background, iso)
        return Threshold(iso, 1.0, math.nan)
    if iso is None:
        iso = _middle(*_active_range(walk))
    if is_fog or math.isnan(background):
        background = 0.0
    sign = 1.0 if background > iso else -1.0
    return Threshold(iso, sign, min(abs(background - iso), GREATEST_HEIGHT))


def _warn_of_holes(grid: GridBuffer, background: float, iso: float) -> None:
    """Both ends of a crossed edge must be in a level set's band, and one may be a voxel away."""
    size = grid.transform.voxel_size.max()
    if background < 1.001 * size:
        cause = f"its band has a half-width of only {background / size:.3g}, in voxels"
        warn(f"{grid.source}: {cause}, so the mesh may have holes; make it with 2 or more")
    elif abs(iso) > (room := background - size):
        cause = f"its band holds a whole surface only for `iso=` within ±{room:g}"
        warn(f"{grid.source}: {cause}, so this one may have holes")


def _middle(low: float, high: float) -> float:
    """Half way up a range of values, or half their value if they are all alike."""
    return 0.0 if low > high else high / 2 + (low / 2 if low < high else 0)


def _active_range(walk: Walk) -> tuple[float, float]:
    """The least and the greatest finite active value."""
    low, high = math.inf, -math.inf
    for cells in chain(walk.voxels(), walk.tiles()):
        values = cells.value.view(np.uint8) if cells.value.dtype == bool else cells.value
        least, greatest = walk.backend.measure.ranges(values, finite=True).tolist()
        low, high = min(low, least), max(high, greatest)
    return low, high


def _is_like_a_level_set(walk: Walk, background: float) -> bool:
    """Whether active values are within ± the background, and the least inactive one is minus it."""

    def any_below(value: float) -> bool:
        rule = Threshold(value, 1.0, math.nan)
        blocks = walk.backend.mesh.read_blocks(walk.grid, walk.leaves.origins, rule)
        return walk.backend.walk.bit_starts(blocks.inside & ~blocks.known)[1] > 0

    is_band = max(map(abs, _active_range(walk))) < 1.01 * background
    return is_band and any_below(-0.99 * background) and not any_below(-1.01 * background)
