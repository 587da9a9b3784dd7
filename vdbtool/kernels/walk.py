"""Walk a grid of any type from its root: nodes, active tiles and active voxels, in storage order.

Every offset is checked before it is followed, and a level must hold as many nodes as the header
says, which the buffer's size bounds. So a damaged grid raises ``VdbtoolError``; it cannot make a
walk read outside the buffer, or take more time and memory than a sound grid of its size would.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vdbtool.grid import layout
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.values import Places, read_children, read_field, read_values

BATCH = 1 << 18
LEVELS = {Depth.LEAF: layout.LEAF, Depth.LOWER: layout.LOWER, Depth.UPPER: layout.UPPER}
_MASK_BYTES = 1 << 20  # gathered at a time


def voxels_covered(totals: Sequence[int]) -> int:
    """How many voxels ``Walk.active_totals`` stand for."""
    return sum(count * Depth(depth).span ** 3 for depth, count in enumerate(totals))


class Nodes(NamedTuple):
    """All the nodes of one level."""

    offset: np.ndarray  #: (n,) int64 bytes from the start of the grid
    parent: np.ndarray  #: (n,) int64 row in the level above, or in the root table; ascending
    slot: np.ndarray  #: (n,) int64 slot in that parent


class Cells:
    """A batch of active voxels, or of active tiles at one depth: cubes ``span`` voxels wide.

    ``ijk`` and ``value`` are worked out when they are first asked for.
    """

    def __init__(self, walk: "Walk", places: Places, owner: np.ndarray) -> None:
        self._walk = walk
        self.places = places
        self.depth, self.span = places.depth, places.depth.span
        self.owner = owner  #: each cell's row in its level's ``Nodes``, or in the root table

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, rows: np.ndarray) -> "Cells":
        depth, node, slot = self.places
        return Cells(self._walk, Places(depth, node[rows], slot[rows]), self.owner[rows])

    @cached_property
    def ijk(self) -> np.ndarray:
        """(n, 3) int32: each cell's least voxel."""
        origins = self._walk.origins(self.depth)[self.owner]
        if self.depth == Depth.ROOT:
            return origins
        return origins + LEVELS[self.depth].slot_offset(self.places.slot)

    @cached_property
    def value(self) -> np.ndarray:
        """Decoded values. An index grid's are rows of its channels: see ``GridBuffer.take``."""
        return read_values(self._walk.grid, self.places)


class Walk:
    """A grid's tree, found level by level as it is needed. A device grid is copied to the host."""

    def __init__(self, grid: GridBuffer) -> None:
        self.grid = grid.on_host()
        self._nodes: dict[Depth, Nodes] = {}
        self._origins: dict[Depth, np.ndarray] = {}
        self._counts: dict[Depth, np.ndarray] = {}

    def nodes(self, depth: Depth) -> Nodes:
        """The upper nodes, the lower nodes or the leaves."""
        if depth not in self._nodes:
            self._nodes[depth] = self._uppers() if depth == Depth.UPPER else self._children(depth)
        return self._nodes[depth]

    def origins(self, depth: Depth) -> np.ndarray:
        """(n, 3) int32: the least voxel of each node of a level, or of each root entry."""
        if depth == Depth.ROOT:
            return layout.root_origin(self.grid.root_table["key"])
        if depth not in self._origins:
            nodes, above = self.nodes(depth), Depth(depth + 1)
            self._origins[depth] = self.origins(above)[nodes.parent]
            if above != Depth.ROOT:
                self._origins[depth] += LEVELS[above].slot_offset(nodes.slot)
        return self._origins[depth]

    def sizes(self, depth: Depth) -> np.ndarray:
        """The bytes that each node of a level takes. Only FpN leaves differ among themselves."""
        offsets, size = (
            self.nodes(depth).offset,
            getattr(self.grid.layout, LEVELS[depth].name).itemsize,
        )
        if depth == Depth.LEAF and self.grid.grid_type == layout.GridType.FPN:
            return size + self.grid.code_bits(offsets) * (layout.LEAF.slots // 8)
        return np.full(len(offsets), size)

    def voxels(self, size: int = BATCH) -> Iterator[Cells]:
        """The active voxels of the leaves, at most ``size`` at a time."""
        return self.cells(Depth.LEAF, size)

    def tiles(self, size: int = BATCH) -> Iterator[Cells]:
        """The active tiles of the root, then of the upper nodes, then of the lower nodes."""
        for depth in (Depth.ROOT, Depth.UPPER, Depth.LOWER):
            yield from self.cells(depth, size)

    def cells(self, depth: Depth, size: int = BATCH) -> Iterator[Cells]:
        """The active cells at one depth. No batch is empty."""
        if depth == Depth.ROOT:
            table, nodes = self.grid.root_table, self.grid.layout
            start = self.grid.start("root") + nodes.root.itemsize
            offsets = start + np.arange(len(table)) * nodes.entry.itemsize
            tiles = np.flatnonzero((table["child"] == 0) & (table["active"] != 0))
            found = iter([(tiles, np.zeros_like(tiles))])
        else:
            offsets = self.nodes(depth).offset
            found = (_set_bits(first, masks) for first, masks in self.active_masks(depth))
        for owners, slots in found:
            for start in range(0, len(owners), size):
                owner, slot = owners[start : start + size], slots[start : start + size]
                yield Cells(self, Places(depth, offsets[owner], slot), owner)

    def active_counts(self, depth: Depth) -> np.ndarray:
        """How many active voxels each leaf holds, or active tiles each upper or lower node."""
        if depth not in self._counts:
            batches = (np.bitwise_count(masks) for _, masks in self.active_masks(depth))
            counts = [batch.sum(axis=1, dtype=np.int64) for batch in batches]
            self._counts[depth] = np.concatenate([np.empty(0, np.int64), *counts])
        return self._counts[depth]

    def active_totals(self) -> list[int]:
        """By depth: the active voxels of the leaves, then the active tiles up to the root's."""
        in_nodes = [int(self.active_counts(depth).sum()) for depth in LEVELS]
        return [*in_nodes, sum(map(len, self.cells(Depth.ROOT)))]

    def active_masks(self, depth: Depth) -> Iterator[tuple[int, np.ndarray]]:
        """Like ``masks``, of the active slots. A slot that holds a child is no tile."""
        if depth == Depth.LEAF:
            yield from self.masks(depth, "mask")
            return
        pairs = zip(self.masks(depth, "tile_mask"), self.masks(depth, "child_mask"), strict=True)
        for (first, tiles), (_, children) in pairs:
            yield first, tiles & ~children

    def masks(self, depth: Depth, field: str) -> Iterator[tuple[int, np.ndarray]]:
        """A level's masks in batches: the first one's node, and (n, words) uint64."""
        level, offsets = LEVELS[depth], self.nodes(depth).offset
        step = _MASK_BYTES * 8 // level.slots
        for first in range(0, len(offsets), step):
            yield first, read_field(self.grid, level.name, offsets[first : first + step], field)

    def _uppers(self) -> Nodes:
        children = self.grid.root_table["child"]
        entries = np.flatnonzero(children)
        if len(entries) != self.grid.counts.upper:
            raise self._miscounted(Depth.UPPER)
        offsets = self.grid.start("root") + children[entries]
        self.grid.check_children("upper", offsets)
        return Nodes(offsets, entries, np.zeros_like(entries))

    def _children(self, depth: Depth) -> Nodes:
        above, name = Depth(depth + 1), LEVELS[depth].name
        self.grid.extent(name)  # holds the count against the buffer before it sizes an array
        found = np.empty((3, getattr(self.grid.counts, name)), np.int64)
        done = 0
        for first, masks in self.masks(above, "child_mask"):
            end = done + int(np.bitwise_count(masks).sum())
            if end > found.shape[1]:
                raise self._miscounted(depth)
            parent, slot = _set_bits(first, masks)
            places = Places(above, self.nodes(above).offset[parent], slot)
            found[:, done:end] = read_children(self.grid, places), parent, slot
            done = end
        if done != found.shape[1]:
            raise self._miscounted(depth)
        return Nodes(*found)

    def _miscounted(self, depth: Depth) -> Exception:
        name = LEVELS[depth].name
        count = getattr(self.grid.counts, name)
        return self.grid.fault(f"its tree does not hold the {count:,} {name} nodes that it counts")


def _set_bits(first: int, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The node and the slot of each set bit. Masks are sparse: only non-zero bytes are unpacked."""
    octets = masks.view(np.uint8).ravel()
    used = np.flatnonzero(octets != 0)
    bits = np.flatnonzero(np.unpackbits(octets[used], bitorder="little").view(bool))
    position, slots = used[bits >> 3] << 3 | bits & 7, masks.shape[1] * 64
    return first + position // slots, position & slots - 1
