"""A row for each node or active tile of a grid, as batches of named columns."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import label
from vdbtool.kernels.walk import Walk
from vdbtool.query.measures import count_points, sum_up

Columns: TypeAlias = dict[str, np.ndarray]

_ROWS = 1 << 16
_PLURALS = {Depth.LEAF: "leaves", Depth.LOWER: "lower", Depth.UPPER: "upper"}


def list_nodes(grid: GridBuffer, depth: Depth) -> Iterator[Columns]:
    """Leaves, lower nodes or root tiles, with totals over all that lies below each."""
    walk = Walk(grid)
    totals = {"active_voxels": walk.active_counts(Depth.LEAF)}
    if points := count_points(walk):
        totals["points"] = points.per_leaf
    for below in map(Depth, range(depth)):
        totals = {_PLURALS[below]: np.ones_like(walk.nodes(below).parent), **totals}
        totals = {name: sum_up(walk, values, below) for name, values in totals.items()}
        for tiles in walk.cells(Depth(below + 1)):
            np.add.at(totals["active_voxels"], tiles.owner, tiles.span**3)
    columns = {"ijk": walk.origins(depth), **totals}
    for start in range(0, max(1, len(columns["ijk"])), _ROWS):
        yield {name: column[start : start + _ROWS] for name, column in columns.items()}


def list_active_tiles(grid: GridBuffer) -> Iterator[Columns]:
    """``level`` is that of the node that holds the tile. The first batch is empty."""
    yield {"ijk": np.empty((0, 3), np.int32)} | dict.fromkeys(
        ("level", "size", "value"), np.empty(0)
    )
    for tiles in Walk(grid).tiles(_ROWS):
        yield {
            "ijk": tiles.ijk,
            "level": np.full(len(tiles), label(tiles.depth)),
            "size": np.full(len(tiles), tiles.span),
            "value": tiles.value,
        }
