"""From a ``Volume`` to a grid: count the nodes, allocate once, and fill from the leaves up."""

from collections.abc import Callable

from vdbtool.arrays import put_bytes, view_rows
from vdbtool.grid.access import LEVELS, Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.plan import GridPlan, NodeCounts
from vdbtool.grid.volume import Branches, Parents, Volume
from vdbtool.kernels.backend import Backend
from vdbtool.progress import ignore


def pack(
    volume: Volume, backend: Backend, check_size: Callable[[int], None] = ignore
) -> GridBuffer:
    """The grid of a volume that is on ``backend``. ``check_size`` may refuse its bytes."""
    info, leaves, tiles = volume.info, volume.leaves, volume.tiles
    uppers, lowers = _parents(volume, backend)
    depths = Depth.LOWER, Depth.UPPER, Depth.ROOT
    active_tiles = [int(tiles[depth].active.sum()) if depth in tiles else 0 for depth in depths]
    plan = GridPlan(
        info,
        NodeCounts(len(uppers), len(lowers), len(leaves.origins)),
        [column.array for column in volume.columns],
        active=[leaves.voxel_count, *active_tiles],
        value_count=volume.value_count,
        root_tiles=len(tiles[Depth.ROOT].origins) if Depth.ROOT in tiles else 0,
    )
    check_size(plan.size)
    data = backend.nodes.allocate(plan.size, cleared=plan.leaf)

    extents = backend.nodes.write_leaves(data[plan.leaf : plan.tree_end], volume)
    for depth, origins, out in (
        (Depth.LOWER, lowers, data[plan.lower : plan.leaf]),
        (Depth.UPPER, uppers, data[plan.upper : plan.lower]),
    ):
        branches = Branches(LEVELS[depth], origins, extents, tiles.get(depth), first_child=len(out))
        extents = backend.nodes.write_nodes(out, info, branches)
    for array, (_, rows) in zip(plan.arrays, volume.columns, strict=True):
        out = view_rows(data, array.offset, array.stored, array.length)
        if callable(rows):
            rows(out)
        else:
            out[...] = rows
    # On a GPU, the host works these out while the kernels above are still running.
    backend.nodes.write_root(data[: plan.upper], info, plan.head(), extents, tiles.get(Depth.ROOT))
    for offset, patch in plan.patches():
        put_bytes(data, offset, patch)
    return GridBuffer(data)


def _parents(volume: Volume, backend: Backend) -> Parents:
    """The nodes that hold a leaf or a tile."""
    leaves, tiles, join = volume.leaves, volume.tiles, backend.xp.concatenate
    if Depth.LOWER in tiles:
        parents = backend.leaves.parents(join([leaves.origins, tiles[Depth.LOWER].origins]))
    else:
        parents = leaves.parents or backend.leaves.parents(leaves.origins)
    if Depth.UPPER not in tiles:
        return parents
    in_uppers = join([parents.lower, tiles[Depth.UPPER].origins])
    return Parents(backend.leaves.parents(in_uppers).upper, parents.lower)
