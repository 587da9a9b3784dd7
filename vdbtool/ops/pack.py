"""From a ``Volume`` to a grid: count the nodes, allocate once, and fill from the leaves up."""

from collections.abc import Callable, Mapping, Sequence

from vdbtool.arrays import put_bytes, view_rows
from vdbtool.grid.access import TILE_DEPTHS, Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import GridType
from vdbtool.grid.plan import GridPlan, NodeCounts
from vdbtool.grid.volume import GridInfo, Leaves, Parents, Tiles, Volume
from vdbtool.kernels.backend import Backend
from vdbtool.progress import ignore


def pack(
    volume: Volume, backend: Backend, check_size: Callable[[int], None] = ignore
) -> GridBuffer:
    """The grid of a volume that is on ``backend``. ``check_size`` may refuse its bytes."""
    grid = NewGrid(
        volume.info,
        volume.leaves,
        [column.array for column in volume.columns],
        backend,
        tiles=volume.tiles,
        value_count=volume.value_count,
        check_size=check_size,
    )
    for out, (_, rows) in zip(grid.rows, volume.columns, strict=True):
        if callable(rows):
            rows(out)
        else:
            out[...] = rows
    return grid.finish(volume)


class NewGrid:
    """A grid that is laid out and allocated. Fill its arrays' ``rows`` in place, and ``finish``."""

    def __init__(
        self,
        info: GridInfo,
        leaves: Leaves,
        arrays: Sequence[BlindArray],
        backend: Backend,
        *,
        tiles: Mapping[Depth, Tiles],
        value_count: int | None,
        check_size: Callable[[int], None],
    ) -> None:
        self._backend = backend
        found = None if tiles else leaves.parents
        self._parents = uppers, lowers = found or _parents(leaves, tiles, backend)
        depths = TILE_DEPTHS if tiles else ()
        active = [_count_active(tiles[depth], backend) if depth in tiles else 0 for depth in depths]
        self._plan = plan = GridPlan(
            info,
            NodeCounts(len(uppers), len(lowers), len(leaves.origins)),
            arrays,
            active=[leaves.voxel_count, *active],
            value_count=value_count,
            root_tiles=len(tiles[Depth.ROOT].origins) if Depth.ROOT in tiles else 0,
        )
        check_size(plan.size)
        self._data = backend.nodes.allocate(plan.size, zeroed=plan.leaf)
        self.rows = [view_rows(self._data, a.offset, a.stored, a.length) for a in plan.arrays]

    def finish(self, volume: Volume) -> GridBuffer:
        """Write the tree. ``volume`` has the leaves and tiles that were counted, and the values.

        A point grid is sound only if ``overflow()`` is then 0, and not a leaf's number of points.
        """
        plan, data = self._plan, self._data
        self.overflow = self._backend.nodes.write_tree(data, plan, self._parents, volume)
        for offset, patch in plan.patches():
            put_bytes(data, offset, patch)
        is_plain = volume.firsts is None and not volume.tiles
        return GridBuffer(data, as_built=is_plain and plan.info.grid_type == GridType.INDEX)


def _count_active(tiles: Tiles, backend: Backend) -> int:
    """CuPy's own ``sum`` takes seconds to compile."""
    return len(tiles.active) - int(backend.measure.histogram(tiles.active.view("u1"))[0])


def _parents(leaves: Leaves, tiles: Mapping[Depth, Tiles], backend: Backend) -> Parents:
    """The nodes that hold a leaf or a tile."""
    join = backend.xp.concatenate
    if Depth.LOWER in tiles:
        parents = backend.leaves.parents(join([leaves.origins, tiles[Depth.LOWER].origins]))
    else:
        parents = leaves.parents or backend.leaves.parents(leaves.origins)
    if Depth.UPPER not in tiles:
        return parents
    in_uppers = join([parents.lower, tiles[Depth.UPPER].origins])
    return Parents(backend.leaves.parents(in_uppers).upper, parents.lower)
