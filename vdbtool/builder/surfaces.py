"""A level set or fog from points: find the leaves near the balls, from large cells down.

Points are sorted into cells as wide as a ball reaches, so a cell's candidates are in the 27 around
it. Each cell then keeps only those that may matter to it, and is halved until it is a leaf. A cell
that is wholly inside becomes tiles at once, so the work follows the band and not the volume.
"""

import math
from typing import Any

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.builder.balls import Particles, as_balls, usable_particles
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.enclosed import enclosed_tiles
from vdbtool.builder.limits import finite_bounds, out_of_range
from vdbtool.builder.options import DEFAULT_NAMES, BuildOptions
from vdbtool.builder.voxels import Voxels
from vdbtool.grid.access import STENCIL, TILE_DEPTHS, Depth, Nodes, Slots
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INT32_MAX, LEAF, GridClass, GridType
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import GridInfo, Leaves, Tiles, Volume
from vdbtool.kernels.backend import Backend, VoxelRangeError
from vdbtool.kernels.balls import Balls, CellSet, Shape
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.pack import pack
from vdbtool.ops.regions import distinct
from vdbtool.progress import Lap

_LEAF_BYTES = 2 * 4 * LEAF.slots  # its values, before and after they are put in order
_CELL_BYTES = 128  # while it is narrowed, besides its lists
_TILE_BYTES = 128  # while tiles are put in order

#: The origins of tiles that are inside, in no order.
_Insides = dict[Depth, list[Array]]


def build_surface(
    cloud: PointCloud,
    options: BuildOptions,
    transform: Transform,
    backend: Backend,
    memory_limit: int | None,
    lap: Lap,
) -> tuple[GridBuffer, Voxels]:
    """Also gives the cells that the points were sorted into, which have counted them."""
    remedy = "use a larger voxel size or a smaller `radius=`"
    budget = MemoryBudget(backend, GridType.FLOAT, memory_limit, remedy)
    particles = usable_particles(cloud, options, transform, backend)
    budget.check_least(_LEAF_BYTES * _least_leaves(particles))
    homes, span = _sort_into_cells(particles, options, transform, backend, budget)
    balls = as_balls(particles, homes.order, transform, backend)
    lap("sort")

    insides: _Insides = {depth: [] for depth in TILE_DEPTHS}
    cells = _cells_around(homes, span, backend, budget)
    while True:
        cells, inside = backend.balls.narrow(balls, cells, budget.check_least)
        _add_tiles(insides, inside, cells.span, backend, budget)
        if cells.span == LEAF.span:
            break
        budget.check_least(_LEAF_BYTES * _leaves_within(cells, particles))
        cells = _halved(cells, backend, budget)
    lap("leaves")

    budget.check_least(_LEAF_BYTES * len(cells.origins))
    leaves, values, inside = _fill_leaves(balls, cells, backend)
    if balls.shape == Shape.SHEET:
        ends = to_host(values[:, : LEAF.span : LEAF.span - 1]) < 0
        found = enclosed_tiles(to_host(leaves.origins), ends, budget.check_least)
        insides = {depth: [backend.asarray(origins)] for depth, origins in found.items()}
    else:
        _add_tiles(insides, inside, LEAF.span, backend, budget)
    lap("voxels")

    info = _info(options, cloud, balls, transform, homes.kept)
    volume = Volume(info, leaves, values, tiles=_tiles(insides, -balls.background, backend))
    grid = pack(volume, backend, budget.check_size)
    lap("nodes")
    return grid, homes


def _least_leaves(particles: Particles) -> int:
    """Those that the largest ball alone would work on. A union of balls has no fewer."""
    outer = particles.largest + particles.half_width
    inner = max(outer - max(2 * particles.half_width, LEAF.span), 0)
    inner *= particles.shape == Shape.SKIN
    shell = 4 / 3 * math.pi * (outer - inner) * (outer**2 + outer * inner + inner**2)
    return int(shell / LEAF.slots) if len(particles.xyz) else 0


def _leaves_within(cells: CellSet, particles: Particles) -> int:
    """A low estimate of the leaves that some cells will give, so that a refusal comes early."""
    side, radius = cells.span // LEAF.span, particles.smallest
    if particles.shape == Shape.SKIN:  # which is nearly flat in a cell much smaller than a ball
        return len(cells.origins) * side**2 // 4 if 2 * cells.span <= radius else 0
    # Balls that were wider by a cell's diagonal would cover the cells.
    return int(len(cells.origins) * (side * radius / (radius + math.sqrt(3) * cells.span)) ** 3)


def _sort_into_cells(
    particles: Particles,
    options: BuildOptions,
    transform: Transform,
    backend: Backend,
    budget: MemoryBudget,
) -> tuple[Voxels, int]:
    """The cells that hold points, as the voxels of a coarser grid, and their span."""
    span = 1 << math.ceil(math.log2(max(particles.reach, LEAF.span)))
    if (bounds := finite_bounds(particles.xyz, backend)) is not None:
        with np.errstate(over="ignore"):
            farthest = np.abs(transform.to_index(bounds)).max()
        if farthest > INT32_MAX + 1:
            raise out_of_range(particles.xyz, transform, backend)
        if farthest > INT32_MAX - 2 * span:
            cause = "the points' radii reach the end of the 32-bit range of voxel indices"
            raise VoxelRangeError(cause, "build with an `origin=` near the points")
    size = float(transform.matrix[0, 0])
    coarse = Transform.aligned(size * span, (transform.origin + size * (span - 1) / 2).tolist())
    return Voxels(particles.xyz, coarse, backend, check=budget.check_nodes, options=options), span


def _cells_around(homes: Voxels, span: int, backend: Backend, budget: MemoryBudget) -> CellSet:
    """Each cell that holds points or is beside one that does, with the lists of all 27."""
    xp, near = backend.xp, backend.leaves.dilate(homes.leaves, 3)
    budget.check_least(near.voxel_count * (_CELL_BYTES + 16 * len(STENCIL)))
    around = backend.adjacent.cells_around({Depth.LEAF: near.origins}, near.origins, Depth.LOWER)
    rows = backend.adjacent.neighbor_rows(near, around, STENCIL)
    home_of = xp.full(near.voxel_count + 1, -1, np.int64)  # the last is for a row of -1
    home_of[:-1] = backend.leaves.voxel_map(near, homes.leaves)
    positions = backend.walk.list_bits(near.masks, (near.starts, near.voxel_count))
    ijk = backend.walk.origins_at(Slots(Depth.LEAF, Nodes(near.starts, near.origins), positions))
    starts = homes.starts.astype(np.int64)
    return CellSet(span, ijk * np.int32(span), home_of.take(rows), starts[:-1], starts[1:], None)


def _halved(cells: CellSet, backend: Backend, budget: MemoryBudget) -> CellSet:
    budget.check_least(8 * _CELL_BYTES * len(cells.origins))
    origins = _divided(cells.origins, cells.span, cells.span // 2, backend)
    return cells._replace(
        span=cells.span // 2, origins=origins, lists=cells.lists.repeat(8, axis=0)
    )


def _divided(origins: Array, span: int, part: int, backend: Backend) -> Array:
    offsets = np.indices((span // part,) * 3).reshape(3, -1).T * part
    return (origins[:, None] + backend.asarray(offsets, np.int32)).reshape(-1, 3)


def _add_tiles(
    insides: _Insides, origins: Array, span: int, backend: Backend, budget: MemoryBudget
) -> None:
    """Cells that are inside, as the largest tiles that they divide into."""
    if len(origins):
        depth = max(depth for depth in TILE_DEPTHS if depth.span <= span)
        budget.check_least(_TILE_BYTES * len(origins) * (span // depth.span) ** 3)
        insides[depth].append(_divided(origins, span, depth.span, backend))


def _fill_leaves(balls: Balls, cells: CellSet, backend: Backend) -> tuple[Leaves, Array, Array]:
    """The leaves with active voxels and their values; and those that balls cover between them."""
    xp, (masks, values) = backend.xp, backend.balls.fill_leaves(balls, cells)
    leaves = backend.leaves.unite(cells.origins, masks)
    places = backend.leaves.find(leaves.origins, cells.origins)
    order = xp.empty(len(leaves.origins) + 1, np.uint32)  # the last is for a place of -1
    order[places] = xp.arange(len(places), dtype=np.uint32)
    inside = cells.origins[:0]
    if balls.shape == Shape.SKIN and balls.largest > balls.half_width:
        inside = cells.origins[(places < 0) & (values[:, 0] < 0)]
    return leaves, backend.rows.gather(values, order[:-1]), inside


def _tiles(insides: _Insides, value: np.float32, backend: Backend) -> dict[Depth, Tiles]:
    xp, tiles = backend.xp, {}
    for depth, parts in insides.items():
        if count := sum(map(len, parts)):
            ordered = distinct(xp.concatenate(parts), backend)
            values = xp.full(count, value, np.float32)
            tiles[depth] = Tiles(ordered, xp.zeros(count, bool), values)
    return tiles


def _info(
    options: BuildOptions, cloud: PointCloud, balls: Balls, transform: Transform, points: int
) -> GridInfo:
    name = DEFAULT_NAMES[options.type] if options.name is None else options.name
    grid_class = GridClass.FOG_VOLUME if balls.shape == Shape.FOG else GridClass.LEVEL_SET
    notes: dict[str, Any] = {"crs": cloud.crs} if cloud.crs else {}
    notes |= {"surface": options.type, "points": points}
    background = balls.background.tobytes()
    return GridInfo(GridType.FLOAT, grid_class, name, transform, background, notes, has_ranges=True)
