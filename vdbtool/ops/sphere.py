"""NanoVDB's two test spheres, with its topology and its values, bit for bit.

A voxel's distance d from the surface is taken in float32, in voxels. The band is |d| < half width.
Only blocks that the band crosses become nodes, so a fog sphere's inside is active tiles.

d never falls as a voxel moves away from the centre along an axis, so a block's nearest and farthest
voxels decide what it is, and voxels are evaluated only in leaves.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import pack_bits
from vdbtool.errors import TooLargeError, UsageError
from vdbtool.grid import layout
from vdbtool.grid.access import LEVELS, Depth
from vdbtool.grid.blind import encode_name
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, GridClass, GridType, Level
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import GridInfo, Leaves, Tiles, Volume
from vdbtool.kernels.device import CPU
from vdbtool.ops.pack import pack
from vdbtool.threads import blocks
from vdbtool.wording import byte_size

_BATCH_SLOTS = 1 << 19
_SMALLEST_RADIUS = 1.5  # in voxels; below it NanoVDB's sphere is empty
_EXACT_LIMIT = 2**24  # of whole numbers in float32


class _Sphere(NamedTuple):
    """Lengths are float32, and in voxels except for ``voxel_size``."""

    radius: np.float32
    center: np.ndarray
    half_width: np.float32
    voxel_size: np.float32
    fog: bool

    @property
    def background(self) -> np.float32:
        return self.half_width * self.voxel_size

    @property
    def outer_radius(self) -> float:
        return float(self.radius) + (0 if self.fog else float(self.half_width))

    def distances(self, origins: np.ndarray, level: Level) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest d in each slot of the nodes at ``origins``."""
        width, center = 1 << level.shift, self.center[:, None]
        low = origins[:, :, None] + np.arange(0, level.span, width)
        nearest = np.clip(np.rint(center), low, low + (width - 1)).astype(np.float32) - center
        if width == 1:
            return (d := self._distance(nearest)), d
        ends = [np.abs(end.astype(np.float32) - center) for end in (low, low + (width - 1))]
        return self._distance(nearest), self._distance(np.maximum(*ends))

    def classify(self, origins: np.ndarray, level: Level) -> tuple[np.ndarray, np.ndarray]:
        """(nodes, slots): which the band crosses, and which lie wholly within its inner edge."""
        least, greatest = self.distances(origins, level)
        inside = greatest <= -self.half_width
        return self.is_within(least) & ~inside, inside

    def is_within(self, d: np.ndarray) -> np.ndarray:
        """Whether d is on the inner side of the last voxels that can be active."""
        return d <= 0 if self.fog else d < self.half_width

    def tile_values(self, inside: np.ndarray) -> np.ndarray:
        return inside.astype(np.float32) if self.fog else np.where(inside, -1, 1) * self.background

    def _distance(self, offsets: np.ndarray) -> np.ndarray:
        x, y, z = (offsets * offsets).swapaxes(0, 1)
        squared = (x[:, :, None] + y[:, None, :])[..., None] + z[:, None, None, :]
        return (np.sqrt(squared) - self.radius).reshape(len(x), math.prod(squared.shape[1:]))


def make_sphere(
    radius: float,
    *,
    fog: bool,
    center: Sequence[float] = (0, 0, 0),
    voxel_size: float = 1.0,
    half_width: float = 3.0,
    name: str | None = None,
) -> GridBuffer:
    """A float grid on the host. ``radius`` and ``center`` are in world units."""
    sphere = _checked(radius, center, voxel_size, half_width, fog)
    name = name if name is not None else "density" if fog else "surface"
    encode_name(name)
    reach, tiles = sphere.outer_radius + 2, {}
    ranges = [range(int(c - reach) >> 12, (int(c + reach) >> 12) + 1) for c in sphere.center]
    origins = np.array(list(product(*ranges)), np.int32) << layout.TILE_SHIFT
    origins = origins[: None if sphere.radius >= _SMALLEST_RADIUS else 0]
    for depth in (Depth.ROOT, Depth.UPPER, Depth.LOWER):
        origins, tiles[depth] = _divide(sphere, origins, depth)
    masks, values = _voxels(sphere, origins)
    grid_class = GridClass.FOG_VOLUME if fog else GridClass.LEVEL_SET
    transform, background = Transform.aligned(voxel_size), sphere.background.tobytes()
    info = GridInfo(GridType.FLOAT, grid_class, name, transform, background, has_ranges=True)
    leaves = Leaves(origins, masks, *CPU.walk.bit_starts(masks))
    return pack(Volume(info, leaves, values, tiles=tiles), CPU, _check_memory)


def _checked(
    radius: float, center: Sequence[float], voxel_size: float, half_width: float, fog: bool
) -> _Sphere:
    if not 0 < radius < math.inf:
        raise UsageError(f"the radius must be a positive number, not {radius}")
    if not 1e-30 <= voxel_size <= 1e30:
        raise UsageError(f"the voxel size must be between 1e-30 and 1e30, not {voxel_size}")
    if not 1 <= half_width < math.inf:
        raise UsageError(f"the half width must be at least 1 voxel, not {half_width}")
    if not all((abs(c) + radius) / voxel_size + half_width < _EXACT_LIMIT for c in center):
        cause = f"the sphere must lie within {_EXACT_LIMIT:,} voxels of the origin"
        raise UsageError(cause, "use a larger voxel size")
    middle, real = np.divide(center, voxel_size).astype(np.float32), np.float32
    sphere = _Sphere(real(radius / voxel_size), middle, real(half_width), real(voxel_size), fog)
    inner_radius = max(0.0, float(sphere.radius) - half_width)
    band = 4 / 3 * math.pi * (sphere.outer_radius**3 - inner_radius**3)
    shell = 4 * math.pi * sphere.outer_radius**2 * LEAF.span
    _check_memory(max(band, shell) * 8)  # a float32 in the volume, and again in the grid
    return sphere


def _check_memory(size: float) -> None:
    if size > (free := CPU.free_memory()):
        cause = f"the sphere needs at least {byte_size(size)} and {byte_size(free)} is free"
        raise TooLargeError(cause, "use a smaller radius or a larger voxel size")


def _divide(sphere: _Sphere, origins: np.ndarray, depth: Depth) -> tuple[np.ndarray, Tiles]:
    """The origins of the children of some nodes, and their tiles. At the root, a node is a slot."""
    level, found = LEVELS.get(depth, Level("tile", 0, layout.TILE_SHIFT)), []
    for rows in blocks(len(origins), _BATCH_SLOTS // level.slots) or [slice(0)]:
        child, inside = sphere.classify(origins[rows], level)
        # Outside, fog is 0, which is not its background; but its root has no entry there.
        is_tile = ~child if sphere.fog and depth != Depth.ROOT else inside
        places = [np.nonzero(chosen) for chosen in (child, is_tile)]
        children, corners = (origins[rows][n] + level.slot_offset(s) for n, s in places)
        found.append((children, corners, inside[is_tile]))
    children, corners, inside = map(np.concatenate, zip(*found, strict=True))
    return children, Tiles(corners, inside & sphere.fog, sphere.tile_values(inside).astype("f4"))


def _voxels(sphere: _Sphere, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leaves' masks and values."""
    masks, values = np.empty((len(origins), 8), "u8"), np.empty((len(origins), LEAF.slots), "f4")
    for rows in blocks(len(origins), _BATCH_SLOTS // LEAF.slots):
        d, _ = sphere.distances(origins[rows], LEAF)
        inside = d <= -sphere.half_width
        band = sphere.is_within(d) & ~inside
        in_band = d * sphere.voxel_size * (1 / -sphere.background if sphere.fog else 1)
        masks[rows] = pack_bits(band | (inside & sphere.fog))
        values[rows] = np.where(band, in_band, sphere.tile_values(inside))
    return masks, values
