"""NanoVDB's two test spheres, with its topology and its values, bit for bit.

A voxel's distance d from the surface is taken in float32, in voxels. The band is |d| < half width.
Only blocks that the band crosses become nodes, so a fog sphere's inside is active tiles.

d never falls as a voxel moves away from the centre along an axis, so a block's nearest and farthest
voxels decide what it is, and voxels are evaluated only in leaves.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from vdbtool.errors import TooLargeError, UsageError
from vdbtool.grid import layout
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import HEADER, LEAF, LOWER, UPPER, GridClass, GridFlag, GridType, Level
from vdbtool.grid.plan import (
    BlindPlan,
    NodeCounts,
    TreePlan,
    make_header,
    plan_tree,
    stored_world_box,
)
from vdbtool.grid.transform import Transform
from vdbtool.kernels.device import free_host_memory
from vdbtool.kernels.walk import Walk, voxels_covered
from vdbtool.query.bounds import active_boxes, value_ranges
from vdbtool.wording import byte_size

_NODES = layout.node_layout(GridType.FLOAT)
_BATCH_SLOTS = 1 << 19
_SMALLEST_RADIUS = 1.5  # in voxels; below it NanoVDB's sphere is empty
_EXACT_LIMIT = 2**24  # of whole numbers in float32


class _Slots(NamedTuple):
    """(nodes, slots) masks."""

    child: np.ndarray
    inside: np.ndarray  #: wholly within the inner edge of the band


@dataclass(frozen=True)
class _Sphere:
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

    def classify(self, origins: np.ndarray, level: Level) -> _Slots:
        least, greatest = self.distances(origins, level)
        inside = greatest <= -self.half_width
        return _Slots(self.is_within(least) & ~inside, inside)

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
    entries, is_child = _root_entries(sphere)
    origins = {UPPER: entries[is_child]}
    origins[LOWER] = _child_origins(sphere, origins[UPPER], UPPER)
    origins[LEAF] = _child_origins(sphere, origins[LOWER], LOWER)
    counts = NodeCounts(*map(len, origins.values()))
    plan = plan_tree(GridType.FLOAT, counts, len(entries) - counts.upper)
    _check_memory(plan.end)

    data = np.zeros(plan.end, np.uint8)
    data[: HEADER.itemsize].view(HEADER)[0] = _header(plan, sphere, voxel_size, name)
    grid = GridBuffer(data, "sphere")
    _write_root(grid, sphere, plan, entries, is_child)
    _write_internal(grid, sphere, origins[UPPER], UPPER, LOWER)
    _write_internal(grid, sphere, origins[LOWER], LOWER, LEAF)
    _write_leaves(grid, sphere, origins[LEAF])
    _write_summaries(grid)
    return grid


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
        raise UsageError(
            f"the sphere must lie within {_EXACT_LIMIT:,} voxels of the origin; "
            "use a larger voxel size"
        )
    in_voxels = np.array([radius / voxel_size, *(c / voxel_size for c in center)], np.float32)
    sphere = _Sphere(
        in_voxels[0], in_voxels[1:], np.float32(half_width), np.float32(voxel_size), fog
    )
    inner_radius = max(0.0, float(sphere.radius) - half_width)
    band = 4 / 3 * math.pi * (sphere.outer_radius**3 - inner_radius**3)
    shell = 4 * math.pi * sphere.outer_radius**2 * LEAF.span
    _check_memory(max(band, shell) / LEAF.slots * _NODES.leaf.itemsize)
    return sphere


def _check_memory(size: float) -> None:
    if size > (free := free_host_memory()):
        raise TooLargeError(
            f"the sphere needs at least {byte_size(size)} and {byte_size(free)} is free; "
            "use a smaller radius or a larger voxel size"
        )


def _root_entries(sphere: _Sphere) -> tuple[np.ndarray, np.ndarray]:
    """The origins of the root's tiles in table order, and which of them have an upper node."""
    reach = sphere.outer_radius + 2
    tiles = [range(int(c - reach) >> 12, (int(c + reach) >> 12) + 1) for c in sphere.center]
    origins = np.array(list(product(*tiles))) << layout.TILE_SHIFT
    child, inside = sphere.classify(origins, Level("tile", 0, layout.TILE_SHIFT))
    kept = (child | inside)[:, 0] & (sphere.radius >= _SMALLEST_RADIUS)
    return origins[kept], child[kept, 0]


def _batches(count: int, level: Level) -> Iterator[slice]:
    step = _BATCH_SLOTS // level.slots
    return (slice(start, start + step) for start in range(0, count, step))


def _child_origins(sphere: _Sphere, origins: np.ndarray, level: Level) -> np.ndarray:
    children = [origins[:0]]
    for rows in _batches(len(origins), level):
        parent, slot = np.nonzero(sphere.classify(origins[rows], level).child)
        children.append(origins[rows][parent] + level.slot_offset(slot))
    return np.concatenate(children)


def _header(plan: TreePlan, sphere: _Sphere, voxel_size: float, name: str | None) -> np.ndarray:
    header = make_header(
        plan,
        BlindPlan(plan.end, [], {}),
        name=name if name is not None else "density" if sphere.fog else "surface",
        grid_class=GridClass.FOG_VOLUME if sphere.fog else GridClass.LEVEL_SET,
        transform=Transform.uniform(voxel_size),
        active_voxels=0,
    )
    header["grid_size"], header["blind_count"] = plan.end, 0  # there is nothing to note
    header["flags"] |= int(GridFlag.MIN_MAX)
    return header


def _write_root(
    grid: GridBuffer, sphere: _Sphere, plan: TreePlan, entries: np.ndarray, is_child: np.ndarray
) -> None:
    grid.root["table_size"], grid.root["background"] = len(entries), sphere.background
    table, uppers = grid.root_table, np.arange(plan.upper, plan.lower, _NODES.upper.itemsize)
    table["key"] = layout.root_key(entries)
    table["child"][is_child] = uppers - plan.root
    table["active"] = ~is_child & sphere.fog
    table["value"][~is_child] = sphere.tile_values(np.array(True))


def _packed(mask: np.ndarray) -> np.ndarray:
    return np.packbits(mask, axis=1, bitorder="little").view("<u8")


def _write_internal(
    grid: GridBuffer, sphere: _Sphere, origins: np.ndarray, level: Level, below: Level
) -> None:
    nodes, child_bytes = grid.nodes(level.name), getattr(_NODES, below.name).itemsize
    next_child = grid.start(below.name)
    for rows in _batches(len(origins), level):
        batch, (child, inside) = nodes[rows], sphere.classify(origins[rows], level)
        batch["child_mask"], batch["tile_mask"] = _packed(child), _packed(inside & sphere.fog)
        batch["table"]["value"] = sphere.tile_values(inside)
        parent, slot = np.nonzero(child)
        parent_offsets = grid.start(level.name) + (rows.start + parent) * nodes.itemsize
        child_offsets = next_child + np.arange(len(slot)) * child_bytes
        batch["table"]["child"][parent, slot] = child_offsets - parent_offsets
        next_child += len(slot) * child_bytes


def _write_leaves(grid: GridBuffer, sphere: _Sphere, origins: np.ndarray) -> None:
    leaves = grid.nodes("leaf")
    for rows in _batches(len(origins), LEAF):
        d, _ = sphere.distances(origins[rows], LEAF)
        inside = d <= -sphere.half_width
        band = sphere.is_within(d) & ~inside
        values = d * sphere.voxel_size * (1 / -sphere.background if sphere.fog else 1)
        leaves["mask"][rows] = _packed(band | (inside & sphere.fog))
        leaves["values"][rows] = np.where(band, values, sphere.tile_values(inside))


def _write_summaries(grid: GridBuffer) -> None:
    """Boxes, value ranges and counts, from the nodes as they now stand."""
    walk = Walk(grid)
    boxes, ranges = active_boxes(walk), value_ranges(walk)
    for depth in (Depth.LEAF, Depth.LOWER, Depth.UPPER):
        nodes, box = grid.nodes(layout.label(depth)), boxes[depth]
        nodes["flags"] = layout.NODE_HAS_BOX
        nodes["min"], nodes["max"] = ranges[depth].T
        if depth == Depth.LEAF:
            nodes["box_min"], nodes["box_extent"] = box[:, 0], box[:, 1] - box[:, 0]
        else:
            nodes["box"] = box
    root, header, active = grid.root, grid.header, walk.active_totals()
    root["box"] = boxes[Depth.ROOT][0]
    root["min"], root["max"] = ranges[Depth.ROOT][0] if any(active) else [root["background"]] * 2
    header["world_box"] = stored_world_box(grid.transform, root["box"])
    header["tile_counts"] = active[1:]
    header["active_voxels"] = voxels_covered(active)
