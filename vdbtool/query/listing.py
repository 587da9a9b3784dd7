"""A row for each node or active tile of a grid, as batches of named columns on the host."""

from collections.abc import Iterator

import numpy as np

from vdbtool.arrays import to_host
from vdbtool.grid.access import Depth, SlotKind
from vdbtool.grid.layout import label
from vdbtool.kernels.walk import Walk
from vdbtool.query.measures import count_points, sum_up
from vdbtool.threads import blocks

_ROWS = 1 << 16
_PLURALS = {Depth.LEAF: "leaves", Depth.LOWER: "lower", Depth.UPPER: "upper"}


def list_nodes(walk: Walk, depth: Depth) -> Iterator[dict[str, np.ndarray]]:
    """Leaves, lower nodes or root tiles, with totals over all that lies below each."""
    totals = {"active_voxels": np.diff(walk.leaves.starts)}
    if points := count_points(walk):
        totals["points"] = points.per_leaf
    for below, above in ((Depth(level), Depth(level + 1)) for level in range(depth)):
        totals = {name: sum_up(walk, counts, below) for name, counts in totals.items()}
        totals = {_PLURALS[below]: np.diff(walk.starts(above, SlotKind.CHILD)), **totals}
        totals["active_voxels"] += np.diff(walk.starts(above, SlotKind.ACTIVE)) * above.span**3
    columns = {"ijk": walk.nodes(depth).origins, **totals}
    for rows in blocks(max(1, len(columns["ijk"])), _ROWS):
        yield {name: to_host(column[rows]) for name, column in columns.items()}


def list_active_tiles(walk: Walk) -> Iterator[dict[str, np.ndarray]]:
    """``level`` is that of the node that holds the tile. The first batch is empty."""
    yield {"ijk": np.empty((0, 3)), **dict.fromkeys(("level", "size", "value"), np.empty(0))}
    for tiles in walk.tiles(_ROWS):
        level, size = np.full(len(tiles), label(tiles.depth)), np.full(len(tiles), tiles.span)
        yield dict(ijk=to_host(tiles.ijk), level=level, size=size, value=to_host(tiles.value))
