"""One grid's tree as a ``.vdb`` file holds it, worked out a batch of nodes at a time on all cores.

The file's layout is in ``layout.py``.
"""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from operator import call

import numpy as np

from vdbtool.arrays import pack_bits, unpack_bits
from vdbtool.formats.vdb.compressing import compress
from vdbtool.formats.vdb.grids import VdbGrid
from vdbtool.formats.vdb.layout import BlockMode, Compression
from vdbtool.formats.vdb.strings import Strings
from vdbtool.formats.vdb.tree_order import NodeBatch, TreeOrder, values_at
from vdbtool.grid.access import Depth
from vdbtool.grid.values import Places
from vdbtool.threads import map_ahead


class TreeWriter:
    """Gives a grid's topology and then its leaf data, as byte arrays."""

    def __init__(self, order: TreeOrder, volume: VdbGrid, flags: Compression) -> None:
        self._order, self._volume, self._flags = order, volume, flags
        self._background = volume.background

    def topology(self) -> Iterator[np.ndarray]:
        tiles = self._root_tiles()
        counts = struct.pack("<II", len(tiles), len(self._order.uppers))
        root = struct.pack("<I", 1) + self._background.tobytes() + counts + tiles.tobytes()
        yield np.frombuffer(root, np.uint8)
        yield from map_ahead(call, self._node_tasks())

    def leaf_data(self) -> Iterator[np.ndarray]:
        return map_ahead(self._leaves, self._order.leaf_batches(self._volume.keeps_inactive))

    def _root_tiles(self) -> np.ndarray:
        grid, nodes = self._order.grid, self._order.walk.nodes(Depth.ROOT)
        is_tile, is_active = grid.root_table["child"] == 0, grid.root_table["active"] != 0
        entries = np.flatnonzero(is_tile & (is_active | self._volume.keeps_inactive))
        places = Places(Depth.ROOT, nodes.offsets[entries], np.zeros_like(entries))
        value = ("value", self._background.dtype, self._background.shape)
        tiles = np.empty(len(entries), [("origin", "3<i4"), value, ("active", "u1")])
        tiles["origin"], tiles["active"] = nodes.origins[entries], is_active[entries]
        tiles["value"] = self._volume.convert(values_at(grid, places))
        return tiles

    def _node_tasks(self) -> Iterator[Callable[[], np.ndarray]]:
        for upper in self._order.uppers:
            yield partial(self._upper, slice(upper, upper + 1))
            yield from (partial(self._lowers, rows) for rows in self._order.lower_batches(upper))

    def _upper(self, row: slice) -> np.ndarray:
        origin = Strings.of_rows(self._order.walk.nodes(Depth.UPPER).origins[row])
        return origin.joined(*self._parents(self._order.nodes(Depth.UPPER, row))).data

    def _lowers(self, rows: slice) -> np.ndarray:
        edges = self._order.first_leaves[rows.start : rows.stop + 1]
        leaves = Strings.of_runs(
            self._order.walk.leaves.masks[edges[0] : edges[-1]], np.diff(edges)
        )
        masks, *block = self._parents(self._order.nodes(Depth.LOWER, rows))
        return masks.joined(*block, leaves).data

    def _parents(self, nodes: NodeBatch) -> list[Strings]:
        """The masks of upper or lower nodes, and the parts of their value blocks."""
        children = nodes.field("child_mask")
        masks = Strings.of_rows(np.hstack([children, nodes.active]))
        if not self._volume.keeps_inactive:
            return [masks, *self._active_block(nodes)]
        is_tile = ~unpack_bits(children)
        values = np.full((is_tile.size, *self._background.shape), self._background)
        values[is_tile.ravel()] = self._volume.convert(values_at(nodes.grid, nodes.places(is_tile)))
        return [masks, *self._whole_block(nodes, values)]

    def _leaves(self, rows: np.ndarray) -> np.ndarray:
        nodes, volume = self._order.nodes(Depth.LEAF, rows), self._volume
        if volume.value_type in ("mask", "bool"):
            parts = [Strings.of_rows(self._order.walk.leaves.origins[rows])]
            parts += [Strings.of_rows(nodes.field("values"))] if volume.value_type == "bool" else []
        elif volume.keeps_inactive:
            parts = self._whole_block(nodes, volume.convert(nodes.leaf_values()))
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
