"""What lies beside each leaf, tile or voxel of a grid."""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.walk import Walk
from vdbtool.ops.budget import no_room
from vdbtool.ops.neighborhoods import axes_of, offsets_of
from vdbtool.ops.regions import Region
from vdbtool.wording import byte_size


def neighbor_rows(grid: GridBuffer, backend: Backend, neighbors: int = 26) -> Array:
    """(voxels, neighbors) int64: each neighbour's row in ``Walk.coordinates``, or -1.

    The offsets are in lexicographic order. A voxel of a tile has no row.
    """
    offsets, grid = offsets_of(axes_of(neighbors)), grid.moved(backend.asarray)
    if grid.as_built:
        leaves = backend.leaves.as_built(grid)
        around = cells_around(Region(leaves, {}), leaves.origins, Depth.LOWER, backend)
    else:  # its root's table may be in another order
        leaves, ordered = Walk(grid, backend).leaves, Walk(grid, backend, sort_root=True).leaves
        grid.check_keys()
        numbers = backend.xp.full(len(leaves.origins) + 1, -1, np.int32)
        places = backend.leaves.find(ordered.origins, leaves.origins)
        numbers[places] = backend.xp.arange(len(places), dtype=np.int32)
        around = numbers[cells_around(Region(ordered, {}), leaves.origins, Depth.LOWER, backend)]
    if not backend.has_room(size := 8 * len(offsets) * leaves.voxel_count):
        raise no_room("the neighbours' rows", byte_size(size), backend, "filter the grid first")
    return backend.adjacent.neighbor_rows(leaves, around, offsets)


def cells_around(region: Region, origins: Array, depth: Depth, backend: Backend) -> Array:
    """(n, 27): the region's leaf or tile over each cube beside cubes the size of a tile."""
    cells = {Depth.LEAF: region.leaves.origins, **region.tiles}
    return backend.adjacent.cells_around(cells, origins, depth)
