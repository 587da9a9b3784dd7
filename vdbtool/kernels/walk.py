"""Walk a grid of any type from its root, on either back end: nodes, tiles and voxels, in order.

Every offset is checked before it is followed, and a level must hold as many nodes as the header
says, which the buffer's size bounds. So a damaged grid raises ``VdbtoolError``; it cannot make a
walk read outside the buffer, or take more time and memory than a sound grid of its size would.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.grid import layout
from vdbtool.grid.access import LEVELS, Depth, Nodes, SlotKind, Slots
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.order import order_keys
from vdbtool.grid.transform import INDEX_SPACE
from vdbtool.grid.volume import GridInfo, Leaves, Volume
from vdbtool.kernels.backend import Backend
from vdbtool.threads import UnlockedProperty

_CPU_BATCH, _GPU_BATCH = 1 << 18, 1 << 26  # cells


class Cells:
    """Voxels, or tiles at one depth: cubes ``span`` voxels wide, read when they are asked about."""

    def __init__(self, walk: "Walk", slots: Slots, nodes: slice = slice(None)) -> None:
        self.nodes = nodes  #: which of their level's nodes hold them
        self._grid, self._stage = walk.grid, walk.backend.walk
        self.slots, self.depth, self.span = slots, slots.depth, slots.depth.span

    def __len__(self) -> int:
        return len(self.slots.positions)

    @UnlockedProperty
    def ijk(self) -> Array:
        """(n, 3) int32: each cell's least voxel."""
        return self._stage.origins_at(self.slots)

    @UnlockedProperty
    def value(self) -> Array:
        """Decoded values. An index grid's are rows of its channels."""
        return self._stage.values_at(self._grid, self.slots)


class Walk:
    """A grid's tree, found level by level as it is needed. The grid is moved to ``backend``.

    Nodes come in the order of the root's table, or with ``sort_root`` in NanoVDB's usual order.
    """

    def __init__(self, grid: GridBuffer, backend: Backend, sort_root: bool = False) -> None:
        self.grid, self.backend = grid.moved(backend.asarray), backend
        self._table = grid.root_table
        self._entries = np.arange(len(self._table))
        if sort_root:
            self._entries = order_keys(layout.root_origin(self._table["key"]))[0].argsort()
            self._table = self._table[self._entries]
        self._nodes: dict[Depth, Nodes] = {}

    def nodes(self, depth: Depth) -> Nodes:
        """The leaves, the lower nodes, the upper nodes, or the entries of the root's table."""
        if depth not in self._nodes:
            self._nodes[depth] = self._children(depth) if depth < Depth.UPPER else self._top(depth)
        return self._nodes[depth]

    @cached_property
    def leaves(self) -> Leaves:
        masks = self.masks(Depth.LEAF, SlotKind.ACTIVE)
        return Leaves(self.nodes(Depth.LEAF).origins, masks, *self.backend.walk.bit_starts(masks))

    def leaf_boxes(self) -> Array:
        return leaf_boxes(self.leaves, self.backend)

    def masks(self, depth: Depth, kind: SlotKind) -> Array:
        """(nodes, words) uint64. At the root, each entry counts as a node with one slot."""
        if depth != Depth.ROOT:
            return self.backend.walk.masks(self.grid, depth, self.nodes(depth).offsets, kind)
        is_tile = self._table["child"] == 0
        active = is_tile & (self._table["active"] != 0)
        masks = np.zeros((len(is_tile), layout.LEAF.slots // 64), np.uint64)
        masks[:, 0] = {SlotKind.CHILD: ~is_tile, SlotKind.ACTIVE: active}.get(kind, is_tile)
        return self.backend.asarray(masks)

    def starts(self, depth: Depth, kind: SlotKind) -> Array:
        """How many slots of a kind come before each node, and then how many there are."""
        return self.backend.walk.bit_starts(self.masks(depth, kind))[0]

    def slots(self, depth: Depth, kind: SlotKind) -> Slots:
        """All the slots of a kind."""
        positions = self.backend.walk.list_bits(self.masks(depth, kind))
        return Slots(depth, self.nodes(depth), positions)

    def cells(self, depth: Depth, size: int | None = None) -> Iterator[Cells]:
        """The active cells at one depth: whole nodes, about ``size`` cells at a time."""
        return (find() for find in self.cell_tasks(depth, size))

    def cell_tasks(self, depth: Depth, size: int | None = None) -> Iterator[Callable[[], Cells]]:
        """For each batch of ``cells``, a function that finds it. Threads may share them out."""
        size = size or (_GPU_BATCH if self.backend.is_gpu else _CPU_BATCH)
        stage, (offsets, origins) = self.backend.walk, self.nodes(depth)
        if depth == Depth.LEAF:
            _, masks, starts, count, _ = self.leaves
        else:
            masks = self.masks(depth, SlotKind.ACTIVE)
            starts, count = stage.bit_starts(masks)
        edges = [0] if count else []
        if count > size:
            found = starts.searchsorted(self.backend.xp.arange(0, count, size), "right")
            edges = np.unique(to_host(found) - 1).tolist()
        counted = (starts, count) if depth == Depth.LEAF and count <= size else None

        def find(span: slice) -> Cells:
            positions = stage.list_bits(masks[span], counted)
            return Cells(self, Slots(depth, Nodes(offsets[span], origins[span]), positions), span)

        return (partial(find, slice(*ends)) for ends in pairwise([*edges, len(masks)]))

    def voxels(self, size: int | None = None) -> Iterator[Cells]:
        """The active voxels of the leaves."""
        return self.cells(Depth.LEAF, size)

    def coordinates(self) -> Array:
        """(n, 3) int32: all the active voxels of the leaves."""
        xp = self.backend.xp
        batches = [cells.ijk for cells in self.voxels()] or [xp.empty((0, 3), np.int32)]
        return batches[0] if len(batches) == 1 else xp.concatenate(batches)

    def tiles(self, size: int | None = None) -> Iterator[Cells]:
        """The active tiles of the root, then of the upper nodes, then of the lower nodes."""
        for depth in (Depth.ROOT, Depth.UPPER, Depth.LOWER):
            yield from self.cells(depth, size)

    @cached_property
    def active_totals(self) -> list[int]:
        """By depth: the active voxels of the leaves, then the active tiles up to the root's."""
        masks = (self.masks(Depth(depth), SlotKind.ACTIVE) for depth in (1, 2, 3))
        return [self.leaves.voxel_count, *(self.backend.walk.bit_starts(m)[1] for m in masks)]

    def _top(self, depth: Depth) -> Nodes:
        grid, root, table = self.grid, self.grid.start("root"), self._table
        offsets = root + grid.layout.root.itemsize + self._entries * table.itemsize
        if depth == Depth.UPPER:
            table = table[table["child"] != 0]
            self._check_count("upper", len(table))
            offsets = root + table["child"]
            grid.check_children("upper", offsets)
        return Nodes(*map(self.backend.asarray, (offsets, layout.root_origin(table["key"]))))

    def _children(self, depth: Depth) -> Nodes:
        slots, stage = self.slots(Depth(depth + 1), SlotKind.CHILD), self.backend.walk
        self._check_count(LEVELS[depth].name, len(slots.positions))
        return Nodes(stage.children_at(self.grid, slots), stage.origins_at(slots))

    def _check_count(self, level: str, found: int) -> None:
        if found != (count := getattr(self.grid.counts, level)):
            cause = f"its tree does not hold the {count:,} {level} nodes that it counts"
            raise self.grid.fault(cause)


def leaf_boxes(leaves: Leaves, backend: Backend) -> Array:
    """(n, 2, 3): each leaf's least and greatest active voxel, by the writer of nodes."""
    kind, nodes = layout.GridType.MASK, backend.nodes
    info = GridInfo(kind, layout.GridClass.TOPOLOGY, "", INDEX_SPACE)
    scratch = nodes.allocate(len(leaves.masks) * layout.node_layout(kind).leaf.itemsize, 0)
    return nodes.write_leaves(scratch, Volume(info, leaves)).boxes
