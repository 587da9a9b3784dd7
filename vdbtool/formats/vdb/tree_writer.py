"""One grid's tree as a ``.vdb`` file holds it, worked out a batch of nodes at a time on all cores.

The file's layout is in ``layout.py``.
"""

import struct
from collections.abc import Iterator

import numpy as np

from vdbtool.arrays import pack_bits, unpack_bits
from vdbtool.formats.vdb.compressing import compress
from vdbtool.formats.vdb.grids import VdbGrid
from vdbtool.formats.vdb.layout import BlockMode, Compression
from vdbtool.formats.vdb.strings import Strings
from vdbtool.formats.vdb.tree_order import NodeBatch, TreeOrder, values_at
from vdbtool.grid.access import Depth, SlotKind
from vdbtool.grid.values import places_of, read_active
from vdbtool.threads import map_ahead


class TreeWriter:
    """Gives a grid's topology and then its leaf data, as byte arrays."""

    def __init__(self, order: TreeOrder, volume: VdbGrid, flags: Compression) -> None:
        self._order, self._volume, self._flags = order, volume, flags
        self._background = volume.background

    def topology(self) -> Iterator[np.ndarray]:
        tiles = self._root_tiles()
        counts = struct.pack("<II", len(tiles), self._order.grid.counts.upper)
        root = struct.pack("<I", 1) + self._background.tobytes() + counts + tiles.tobytes()
        yield np.frombuffer(root, np.uint8)
        yield from map_ahead(self._parents, self._order.parent_batches())

    def leaf_data(self) -> Iterator[np.ndarray]:
        return map_ahead(self._leaves, self._order.leaf_batches(self._volume.keeps_inactive))

    def _root_tiles(self) -> np.ndarray:
        kind = SlotKind.TILE if self._volume.keeps_inactive else SlotKind.ACTIVE
        grid, slots = self._order.grid, self._order.walk.slots(Depth.ROOT, kind)
        places, value = places_of(slots), ("value", self._background.dtype, self._background.shape)
        tiles = np.empty(len(places.node), [("origin", "3<i4"), value, ("active", "u1")])
        tiles["origin"], tiles["active"] = (
            slots.nodes.origins[slots.split()[0]],
            read_active(grid, places),
        )
        tiles["value"] = self._volume.convert(values_at(grid, places))
        return tiles

    def _parents(self, nodes: NodeBatch) -> np.ndarray:
        """An upper node without its children, or lower nodes with the masks of their leaves."""
        masks = Strings.of_rows(np.hstack([nodes.field("child_mask"), nodes.active]))
        if self._volume.keeps_inactive:
            own = nodes.own_slots().ravel()
            values = np.full((len(own), *self._background.shape), self._background)
            values[own] = self._volume.convert(nodes.every_value())
            block = self._whole_block(nodes, values)
        else:
            block = self._active_block(nodes)
        if nodes.depth == Depth.UPPER:
            return Strings.of_rows(nodes.origins).joined(masks, *block).data
        edges = self._order.first_children[Depth.LOWER][nodes.rows.start : nodes.rows.stop + 1]
        leaves = self._order.walk.leaves.masks[edges[0] : edges[-1]]
        return masks.joined(*block, Strings.of_runs(leaves, np.diff(edges))).data

    def _leaves(self, nodes: NodeBatch) -> np.ndarray:
        volume = self._volume
        if volume.value_type == "mask":
            parts = [Strings.of_rows(nodes.origins)]
        elif volume.value_type == "bool":
            parts = [Strings.of_rows(nodes.origins), Strings.of_rows(nodes.field("values"))]
        elif volume.keeps_inactive:
            parts = self._whole_block(nodes, volume.convert(nodes.every_value()))
        else:
            parts = self._active_block(nodes)
        return Strings.of_rows(nodes.active).joined(*parts).data

    def _active_block(self, nodes: NodeBatch) -> list[Strings]:
        """The parts of value blocks whose inactive slots all hold the background."""
        modes = np.full(len(nodes.counts), BlockMode.BACKGROUND, np.uint8)
        values = self._volume.convert(nodes.active_values())
        return [Strings.of_rows(modes), *self._data(values, nodes.counts)]

    def _whole_block(self, nodes: NodeBatch, values: np.ndarray) -> list[Strings]:
        """The parts of value blocks that give back every slot's value, in the shortest mode."""
        stored = unpack_bits(nodes.active)
        plain = pack_bits(_equal(values, self._background).reshape(stored.shape))
        negated = plain
        if values.dtype.kind == "f":
            negated = pack_bits(_equal(values, -self._background).reshape(stored.shape))
        fitting = {
            BlockMode.BACKGROUND: plain,
            BlockMode.NEGATED: negated,
            BlockMode.NEGATED_OR_BACKGROUND: plain | negated,
        }
        fits = [~(~(slots | nodes.active)).any(axis=1) for slots in fitting.values()]
        modes = np.select(fits, list(fitting), BlockMode.EVERY_SLOT).astype(np.uint8)
        selection = Strings.of_rows(plain, where=modes == BlockMode.NEGATED_OR_BACKGROUND)
        every_slot = modes == BlockMode.EVERY_SLOT
        stored[every_slot] = True
        counts = np.where(every_slot, stored.shape[1], nodes.counts)
        data = self._data(values.compress(stored.ravel(), axis=0), counts)
        return [Strings.of_rows(modes), selection, *data]

    def _data(self, values: np.ndarray, counts: np.ndarray) -> list[Strings]:
        """The end of each block: its values, after their size if the grid is compressed."""
        is_half = self._volume.is_half
        values = values.astype(np.float16) if is_half else values
        blocks = Strings.of_runs(values, counts)
        if not self._flags & (Compression.ZIP | Compression.BLOSC):
            return [blocks]
        blocks, shrunk = compress(blocks, values.itemsize * self._background.size, self._flags)
        sizes = np.where(shrunk, blocks.lengths, -blocks.lengths)
        return [Strings.of_rows(sizes, where=counts > 0 if is_half else None), blocks]


def _equal(values: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Which values have the same bits as one, so that neither a NaN nor a zero's sign is lost."""
    bits = f"u{values.itemsize}"
    same = values.view(bits) == np.asarray(value).view(bits)
    return same[:, 0] & same[:, 1] & same[:, 2] if value.shape else same
