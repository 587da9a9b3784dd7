"""A ``.vdb`` grid's tree. Its nodes are found first, and their values are decoded on request."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import ceil_div, unpack_bits
from vdbtool.formats.vdb.blocks import BLOCK, BlockCodec, masks_dtype
from vdbtool.formats.vdb.cursor import VdbCursor, check_room, damaged, gather
from vdbtool.formats.vdb.layout import TYPE_DTYPES, Compression
from vdbtool.grid.access import LEVELS, Depth
from vdbtool.grid.layout import LEAF, LOWER, UPPER, Level, root_key
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.volume import Tiles
from vdbtool.threads import blocks, in_threads

LEAF_MASK = np.dtype("8<u8")
_ORIGIN = np.dtype("3<i4")
_BATCH_SLOTS = 1 << 19
_TILE_BYTES = 160  # that a tile takes on its way into a grid, at most


class _Nodes(NamedTuple):
    """The upper or the lower nodes, in NanoVDB's order."""

    origins: np.ndarray
    blocks: np.ndarray  #: of ``BLOCK``. A node's two masks come just before its block


class VdbTree:
    """The topology at a cursor, which is left at the leaf data.

    ``origins`` and ``masks`` are those of the leaves, in the order of the leaf data. That is
    NanoVDB's order too.
    """

    def __init__(self, cursor: VdbCursor, value_type: str, half: bool, flags: Compression) -> None:
        self.data, self.value_type, dtype = cursor.data, value_type, TYPE_DTYPES[value_type]
        if (buffers := cursor.number("I")) != 1:
            raise damaged(f"its tree claims {buffers:,} buffers")
        self.codec = BlockCodec(value_type, half, flags, cursor.array(dtype, 1))
        tiles, uppers = cursor.numbers("II")
        entry = np.dtype([("origin", _ORIGIN), ("value", dtype), ("active", "u1")])
        root_tiles = cursor.array(entry, tiles)
        self._root_tiles = root_tiles[np.lexsort(root_tiles["origin"].T[::-1])]
        found = sorted(self._find_upper(cursor) for _ in range(uppers))  # as OpenVDB holds them
        origins = np.array([origin for origin, _, _ in found], np.int32).reshape(-1, 3)
        _check_root(np.concatenate([origins, self._root_tiles["origin"]]))
        upper = _Nodes(origins, np.frombuffer(b"".join(own for _, own, _ in found), BLOCK))
        lower_blocks = np.frombuffer(b"".join(lowers for _, _, lowers in found), BLOCK)
        lower = _Nodes(self._children(upper, UPPER)[0], lower_blocks)
        self._nodes = {Depth.UPPER: upper, Depth.LOWER: lower}
        self.origins, per_lower = self._children(lower, LOWER)
        self.counts = NodeCounts(uppers, len(lower.origins), len(self.origins))
        ends = lower_blocks["start"] + abs(lower_blocks["length"])  # the leaves' masks follow
        firsts = ends - (per_lower.cumsum() - per_lower) * LEAF_MASK.itemsize
        offsets = firsts.repeat(per_lower) + np.arange(len(self.origins)) * LEAF_MASK.itemsize
        self.masks = gather(self.data, offsets, LEAF_MASK)

    def _find_upper(self, cursor: VdbCursor) -> tuple[tuple[int, ...], bytes, bytes]:
        """Its origin, its block, and those of its lower nodes."""
        origin, lowers = cursor.numbers("3i"), []
        children, own = self._find_node(cursor, UPPER)
        for _ in range(children):
            leaves, block = self._find_node(cursor, LOWER)
            lowers.append(block)
            cursor.skip(leaves * LEAF_MASK.itemsize)
        return origin, own, b"".join(lowers)

    def _find_node(self, cursor: VdbCursor, level: Level) -> tuple[int, bytes]:
        """The number of its children, and its block."""
        children, active = (int.from_bytes(cursor.take(level.slots // 8)) for _ in range(2))
        block = self.codec.find(cursor, level.slots, [active.bit_count()])
        return children.bit_count(), block.tobytes()

    def _batches(
        self, nodes: _Nodes, level: Level
    ) -> Iterator[tuple[_Nodes, np.ndarray, np.ndarray]]:
        """Some nodes, and booleans for their slots: which hold a child, and which are active."""
        mask = masks_dtype(level.slots)
        for rows in blocks(len(nodes.origins), ceil_div(_BATCH_SLOTS, level.slots)) or [slice(0)]:
            some = _Nodes(nodes.origins[rows], nodes.blocks[rows])
            starts = (some.blocks["mode"] - n * mask.itemsize for n in (2, 1))
            is_child, active = (unpack_bits(gather(self.data, start, mask)) for start in starts)
            yield some, is_child, active

    def _children(self, nodes: _Nodes, level: Level) -> tuple[np.ndarray, np.ndarray]:
        """Their origins, and how many each node has."""
        origins, counts = [], []
        for some, is_child, _ in self._batches(nodes, level):
            origins.append(_slot_origins(some.origins, is_child, level))
            counts.append(np.count_nonzero(is_child, axis=1))
        return np.concatenate(origins), np.concatenate(counts)

    def tiles(self) -> dict[Depth, Tiles]:
        """The tiles that are active or are not the background, and one for each bare node."""
        root, found, total = self._root_tiles, {}, 0
        found[Depth.ROOT] = Tiles(root["origin"], root["active"] != 0, root["value"])
        for depth, nodes in self._nodes.items():
            parts = []
            for batch in self._batches(nodes, LEVELS[depth]):
                parts.append(self._tiles(LEVELS[depth], *batch))
                check_room((total := total + len(parts[-1].active)) * _TILE_BYTES)
            found[depth] = Tiles(*map(np.concatenate, zip(*parts, strict=True)))
        return {depth: tiles for depth, tiles in found.items() if len(tiles.origins)}

    def _tiles(
        self, level: Level, nodes: _Nodes, is_child: np.ndarray, active: np.ndarray
    ) -> Tiles:
        values, background = (
            self.codec.decode(self.data, nodes.blocks, active),
            self.codec.background,
        )
        bits = f"u{background.itemsize}"  # -0 and NaN are values like any other
        differs = values.view(bits) != background.view(bits)
        kept = (active | (differs.any(axis=2) if differs.ndim > 2 else differs)) & ~is_child
        kept[:, 0] |= ~(kept | is_child).any(axis=1)
        return Tiles(_slot_origins(nodes.origins, kept, level), active[kept], values[kept])


class VdbLeaves:
    """The leaf data at a cursor, for every type but points. The cursor is left after it."""

    def __init__(self, cursor: VdbCursor, tree: VdbTree) -> None:
        self._tree = tree
        if tree.value_type in ("bool", "mask"):
            fields = [("mask", LEAF_MASK), ("origin", _ORIGIN), ("values", LEAF_MASK)]
            leaf = np.dtype(fields if tree.value_type == "bool" else fields[:2])
            self._leaves = cursor.array(leaf, tree.counts.leaf)
            check_masks(tree, self._leaves["mask"])
        else:
            actives = np.bitwise_count(tree.masks).sum(axis=1).tolist()
            self._leaves = tree.codec.find(cursor, LEAF.slots, actives, gap=LEAF_MASK.itemsize)
            starts = self._leaves["mode"] - LEAF_MASK.itemsize
            check_masks(tree, gather(tree.data, starts, LEAF_MASK))

    def values(self) -> np.ndarray | None:
        """(leaves, 512, ...). A mask grid has none."""
        tree = self._tree
        if tree.value_type in ("bool", "mask"):
            return unpack_bits(self._leaves["values"].copy()) if tree.value_type == "bool" else None
        values = np.empty((tree.counts.leaf, LEAF.slots), tree.codec.dtype)
        order = np.argsort(self._leaves["size"], kind="stable")  # see `unblosc`

        def decode(batch: slice) -> None:
            rows = order[batch]
            active = unpack_bits(tree.masks[rows])
            values[rows] = tree.codec.decode(tree.data, self._leaves[rows], active)

        in_threads(decode, blocks(len(values), _BATCH_SLOTS // LEAF.slots))
        return values


def check_masks(tree: VdbTree, repeated: np.ndarray) -> None:
    """The leaf data repeats each leaf's mask, which shows that it was read in step."""
    if not np.array_equal(tree.masks, repeated):
        raise damaged("its leaves are not those of its tree")


def _slot_origins(origins: np.ndarray, chosen: np.ndarray, level: Level) -> np.ndarray:
    node, slot = np.divmod(np.flatnonzero(chosen), level.slots)
    return origins[node] + level.slot_offset(slot)


def _check_root(origins: np.ndarray) -> None:
    if (origins % UPPER.span).any() or len(np.unique(root_key(origins))) < len(origins):
        raise damaged("an entry of its root is out of place")
