"""Number a grid's connected components."""

import numpy as np

from vdbtool.errors import VdbtoolError
from vdbtool.grid.access import Depth
from vdbtool.grid.blind import new_array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import BlindClass, GridType
from vdbtool.grid.volume import Column
from vdbtool.kernels.adjacency import MAX_LABELED_ROWS
from vdbtool.kernels.backend import Backend
from vdbtool.ops.adjacency import cells_around
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.fields import as_index, pack_field, unpack_field
from vdbtool.ops.neighborhoods import axes_of

_ROW_BYTES = 20  # a parent, a root and a size while they are found, and then the two channels
_SMALLER = "filter or coarsen the grid first"


def label(grid: GridBuffer, backend: Backend, neighbors: int = 26) -> GridBuffer:
    """An index grid with the channels ``component`` and ``component_size``.

    Components are numbered from 1 in the order of their first rows, in which tiles come last.
    Sizes are uint32, or int64 in a grid with more voxels than that holds.
    """
    axes, xp = axes_of(neighbors), backend.xp
    field = as_index(unpack_field(grid, backend), backend)
    leaves, tiles = field.region.leaves, sorted(field.region.tiles.items())
    if (count := field.region.row_count) > MAX_LABELED_ROWS:
        limit = f"at most {MAX_LABELED_ROWS - 1:,} can be labelled"
        raise VdbtoolError(
            f"{grid.source}: has {count - 1:,} voxels and tiles, and {limit}", _SMALLER
        )
    MemoryBudget(backend, GridType.INDEX, remedy=_SMALLER).check_least(_ROW_BYTES * count)
    cubes = [(Depth.LOWER, leaves.origins), *tiles]
    tables = [cells_around(field.region, origins, depth, backend) for depth, origins in cubes]
    tile_sizes = np.array([d.span**3 for d, _ in tiles], "i8").repeat([len(t) for _, t in tiles])
    numbers, sizes = backend.adjacent.components(
        leaves, xp.concatenate(tables) if tiles else tables[0], backend.asarray(tile_sizes), axes
    )
    size_type = np.dtype("u4" if leaves.voxel_count + int(tile_sizes.sum()) < 2**32 else "i8")
    columns = {column.array.name: column for column in field.columns}
    for name, dtype, reduce, rows in (
        ("component", numbers.dtype, "mode", numbers),
        ("component_size", size_type, "max", sizes),
    ):
        columns[name] = Column(new_array(name, dtype, 0, BlindClass.CHANNEL, reduce=reduce), rows)
    return pack_field(field._replace(columns=[*columns.values()]), backend, _SMALLER)
