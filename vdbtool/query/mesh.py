"""The surface in a grid, as triangles that share their vertices."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.errors import TooLargeError, VdbtoolError
from vdbtool.grid.access import TILE_DEPTHS, Depth, SlotKind
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import is_color, named_arrays, value_name
from vdbtool.grid.layout import INDEX_TYPES, INT32_MAX, LEAF, GridType
from vdbtool.grid.values import has_points
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.meshing import Threshold
from vdbtool.kernels.walk import Cells, Walk
from vdbtool.ops.bounds import check_reach
from vdbtool.ops.budget import no_room
from vdbtool.ops.morphology import exposed_blocks
from vdbtool.ops.regions import Region, with_full
from vdbtool.query.threshold import threshold_of
from vdbtool.wording import byte_size, some_of

_SMALLER = "crop or coarsen the grid first"
_BLOCK_BYTES, _HEIGHT_BYTES = 2400, 4 * LEAF.slots  # a block's masks, cases, ranks and neighbours
_VERTEX_BYTES, _TRIANGLE_BYTES = 24 + 12 + 8, 12 + 8  # with the GPU's lists of their bits
_LOOKUP_BYTES = 12 + 16  # for a vertex to find its voxel's row


class Mesh(NamedTuple):
    """Triangles in world space. The arrays are where the grid is."""

    vertices: Array  #: (n, 3) float64
    triangles: Array  #: (m, 3) int32: rows of ``vertices``, anticlockwise from outside
    normals: Array  #: (n, 3) float32, of length 1 and pointing outward
    channels: Mapping[str, Array]  #: by name, a row for each vertex: that of the voxel inside it
    iso: float | None  #: the value that the surface has, or None for that of the active voxels


class _Channel(NamedTuple):
    dtype: np.dtype
    read: Callable[[Array], Array]  #: at (n, 3) active voxels


def find_mesh(
    grid: GridBuffer, backend: Backend, iso: float | None = None, channels: Sequence[str] = ()
) -> Mesh:
    """The surface where the values cross ``iso``, with these channels and the grid's colours."""
    walk, stage = Walk(grid, backend, sort_root=True), backend.mesh
    grid, transform = walk.grid, grid.transform
    grid.check_keys()
    mirrored = _is_mirrored(grid)
    readers = _chosen_channels(grid, channels, backend)
    threshold = threshold_of(walk, iso)

    origins = _near_blocks(walk, threshold)
    size = len(origins) * (_BLOCK_BYTES + _HEIGHT_BYTES * bool(threshold))
    _check_room(grid, "finding the surface", size, backend)
    around = backend.adjacent.cells_around({Depth.LEAF: origins}, origins, Depth.LOWER)
    blocks = stage.read_blocks(grid, origins, threshold)
    cubes = stage.find_cubes(blocks, around)

    count = cubes.edges.total
    if count > INT32_MAX:
        cause = f"the mesh would have {count:,} vertices, over the limit of {INT32_MAX:,}"
        raise TooLargeError(f"{grid.source}: {cause}", _SMALLER)
    each = _VERTEX_BYTES + sum(_LOOKUP_BYTES + c.dtype.itemsize for c in readers.values())
    size = count * each + cubes.triangles.total * _TRIANGLE_BYTES
    _check_room(grid, f"a mesh of {count:,} vertices", size, backend)
    vertices = stage.place_vertices(blocks, origins, around, cubes.edges, transform, bool(readers))
    triangles = stage.connect(cubes, around, mirrored)
    rows = {name: channel.read(vertices.voxels) for name, channel in readers.items()}
    iso = threshold.iso if threshold else None
    return Mesh(vertices.positions, triangles, vertices.normals, rows, iso)


def _is_mirrored(grid: GridBuffer) -> bool:
    """Vertices come from the matrix and normals from its inverse, so the two must agree."""
    matrix, inverse = grid.transform.matrix, grid.transform.inverse
    with np.errstate(all="ignore"):
        if not np.abs(inverse @ matrix - np.eye(3)).max() < 1e-3:
            raise grid.fault("its transform and the inverse of that do not agree")
    return bool(np.linalg.slogdet(matrix)[0] < 0)


def _near_blocks(walk: Walk, threshold: Threshold | None) -> Array:
    """The origins of the blocks that hold a corner of any cube that the surface may cross.

    Each crossed edge has an active voxel at its inside end: a leaf's, or one on a tile's face.
    """
    backend, leaves, tiles = walk.backend, walk.leaves, {}
    for depth in TILE_DEPTHS:
        if len(cells := Cells(walk, walk.slots(depth, SlotKind.ACTIVE))):
            origins = cells.ijk
            if threshold:
                heights = (backend.table.to_doubles(cells.value) - threshold.iso) * threshold.sign
                origins = origins[heights < 0]
            if len(origins):
                tiles[depth] = origins
    solid = Region(leaves, tiles)
    check_reach(walk.grid, solid, lambda low, high: (low - 1, high + 1), "crop it first", backend)
    if tiles:
        faces = _least_faces(tiles)
        each = _VERTEX_BYTES + 2 * _TRIANGLE_BYTES + 2 * _BLOCK_BYTES // LEAF.span**2
        _check_room(walk.grid, f"the {faces:,} or more faces of its tiles", faces * each, backend)
        leaves = with_full(leaves, exposed_blocks(solid, backend), backend)
    return backend.leaves.dilate(leaves, 3).origins


def _least_faces(tiles: Mapping[Depth, Array]) -> int:
    """Of voxels, on the surface of large tiles: each column of them has two ends."""
    faces = [0]
    for depth in tiles.keys() - {Depth.LOWER}:
        origins = to_host(tiles[depth])
        columns = sum(len(np.unique(np.delete(origins, axis, 1), axis=0)) for axis in range(3))
        faces.append(2 * columns * depth.span**2)
    return max(faces)


def _check_room(grid: GridBuffer, what: str, size: int, backend: Backend) -> None:
    if not backend.has_room(size):
        raise no_room(f"{grid.source}: {what}", byte_size(size), backend, _SMALLER)


def color_channel(grid: GridBuffer) -> str | None:
    """The name of the grid's colours, if it has any."""
    if grid.grid_type == GridType.RGBA8:
        return value_name(grid)
    return next((name for name, array in named_arrays(grid).items() if is_color(array)), None)


def _chosen_channels(
    grid: GridBuffer, names: Sequence[str], backend: Backend
) -> dict[str, _Channel]:
    """A point grid's attributes are those of each voxel's first point."""
    lookup = backend.lookup

    def values(voxels: Array) -> Array:
        return lookup.lookup(grid, voxels).value

    def counts(voxels: Array) -> Array:
        return lookup.points_in(grid, voxels)[1].astype(np.uint32)

    def rows(array: BlindArray, voxels: Array) -> Array:
        index = lookup.points_in(grid, voxels)[0] if has_points(grid) else values(voxels)
        return lookup.take_rows(grid, array, index)

    known = {name: _Channel(a.dtype, partial(rows, a)) for name, a in named_arrays(grid).items()}
    if has_points(grid):
        known.setdefault("count", _Channel(np.dtype(np.uint32), counts))
    elif grid.grid_type not in (*INDEX_TYPES, GridType.MASK):
        known[value_name(grid)] = _Channel(grid.value_dtype, values)
    for name in names:
        if name not in known:
            remedy = f"it has {some_of([*map(repr, known)]) or 'none'}"
            raise VdbtoolError(f"{grid.source}: has no channel {name!r}", remedy)
    color = color_channel(grid)
    return {name: known[name] for name in ([] if color is None else [color]) + [*names]}
