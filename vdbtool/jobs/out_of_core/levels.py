"""A grid's levels in its file. Those above the leaves are written a few nodes at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.grid.layout import Level, node_layout
from vdbtool.grid.order import first_children
from vdbtool.grid.volume import Branches, Extents, GridInfo
from vdbtool.jobs.out_of_core.spill import Stored, reserve
from vdbtool.kernels.device import CPU
from vdbtool.progress import Advance
from vdbtool.threads import map_in_threads, thread_count

_GROUP_BYTES = 4 << 20
_CHILDREN_AT_ONCE = 1 << 16  # more than any node has


class StoredLevel(NamedTuple):
    """Consecutive nodes of one level, and the boxes and ranges that they hand to the next."""

    level: Level
    nodes: Stored
    extents: Stored

    def part(self, rows: slice) -> "StoredLevel":
        return StoredLevel(self.level, self.nodes[rows], self.extents[rows])

    def write(self, nodes: Array, extents: Extents) -> None:
        self.nodes.write(nodes)
        ends = (to_host(a).reshape(len(a), -1).view("u1") for a in extents[1:] if a is not None)
        self.extents.write(np.hstack([*ends]))

    def read_extents(self) -> Extents:
        found = self.extents.read()
        ranges = found["range"] if "range" in (found.dtype.names or ()) else None
        return Extents(found["box"][:, 0] & -self.level.span, found["box"], ranges)


def new_level(
    grid: Stored, info: GridInfo, folder: str, level: Level, at: int, count: int
) -> StoredLevel:
    """``count`` nodes from byte ``at`` of the ``grid``."""
    dtypes = node_layout(info.grid_type)
    extent = np.dtype([("box", "(2,3)i4"), *[("range", dtypes.value, 2)] * info.has_ranges])
    nodes = grid[at:].view(getattr(dtypes, level.name), count)
    return StoredLevel(level, nodes, reserve(folder, extent, count))


def write_level(
    info: GridInfo, parents: StoredLevel, children: StoredLevel, advance: Advance
) -> None:
    """Write ``parents`` from the extents of their children, which are not themselves read."""

    def write(group: tuple[StoredLevel, ...]) -> int:
        (level, nodes, _), below = group[0], group[1].read_extents()
        origins = below.origins[first_children(below.origins, level)] & -level.span
        out = np.zeros(len(nodes) * nodes.dtype.itemsize, np.uint8)
        first_child = group[1].nodes.offset - nodes.offset
        extents = CPU.nodes.write_nodes(
            out, info, Branches(level, origins, below, None, first_child)
        )
        group[0].write(out, extents)
        return len(out)

    with map_in_threads(write, _groups(parents, children), thread_count()) as sizes:
        for size in sizes:
            advance(size)


def _groups(parents: StoredLevel, children: StoredLevel) -> Iterator[tuple[StoredLevel, ...]]:
    """A few consecutive nodes, and their children."""
    node, child, most = 0, 0, _GROUP_BYTES // parents.nodes.dtype.itemsize
    while child < len(children.nodes):
        origins = children.part(slice(child, child + _CHILDREN_AT_ONCE)).read_extents().origins
        starts = (child + first_children(origins, parents.level)).tolist()
        if child + len(origins) == len(children.nodes):  # otherwise the last node may have more
            starts.append(len(children.nodes))
        count = len(starts) - 1
        for first, last in pairwise([*range(0, count, most), count]):
            own, below = slice(node + first, node + last), slice(starts[first], starts[last])
            yield parents.part(own), children.part(below)
        node, child = node + count, starts[-1]
