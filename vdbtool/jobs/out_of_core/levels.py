"""The levels above the leaves, written a bounded group of nodes at a time."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from vdbtool.grid.layout import Level
from vdbtool.jobs.out_of_core.spill import Stored
from vdbtool.kernels.cpu.masks import run_heads
from vdbtool.kernels.cpu.nodes import write_internal
from vdbtool.threads import map_in_threads, thread_count

_GROUP_BYTES = 4 << 20
_CHILDREN_AT_ONCE = 1 << 16  # more than any node has


def write_level(
    level: Level,
    nodes: Stored,
    children: Stored,
    child_boxes: Stored,
    boxes: Stored,
    advance: Callable[[int], object],
) -> None:
    """Fill ``nodes`` and their ``boxes``. The children themselves are not read."""

    def write(group: tuple[slice, slice]) -> int:
        own, below = group
        made = np.zeros(own.stop - own.start, nodes.dtype)
        distance = children[below].offset - nodes[own].offset
        write_internal(made, level, child_boxes[below].read(), distance, children.dtype.itemsize)
        nodes[own].write(made)
        boxes[own].write(made["box"])
        return made.nbytes

    groups = _groups(level, child_boxes, _GROUP_BYTES // nodes.dtype.itemsize)
    with map_in_threads(write, groups, thread_count()) as sizes:
        for size in sizes:
            advance(size)


def _groups(level: Level, child_boxes: Stored, most: int) -> Iterator[tuple[slice, slice]]:
    """Up to ``most`` consecutive nodes, and their children."""
    node = child = 0
    while child < len(child_boxes):
        corners = child_boxes[child : child + _CHILDREN_AT_ONCE].read()[:, 0]
        x, y, z = (corners[:, axis] >> level.bits + level.shift for axis in range(3))
        starts = child + np.flatnonzero(run_heads(x) | run_heads(y) | run_heads(z))
        if child + len(corners) == len(child_boxes):  # otherwise the last node may have more
            starts = np.append(starts, len(child_boxes))
        count = len(starts) - 1
        for first, last in pairwise([*range(0, count, most), count]):
            yield slice(node + first, node + last), slice(int(starts[first]), int(starts[last]))
        node, child = node + count, int(starts[-1])
