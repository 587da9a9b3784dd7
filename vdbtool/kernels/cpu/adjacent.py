"""Each voxel's neighbours, and the components that they connect. ``adjacency.py`` has the terms."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from vdbtool.arrays import Array, Pair, run_heads, starts_of, unpack_bits
from vdbtool.grid.access import LEVELS, STENCIL, TILE_DEPTHS, Depth
from vdbtool.grid.layout import LEAF
from vdbtool.grid.order import first_children
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.cpu.dilation import dilated_pieces
from vdbtool.kernels.cpu.leaves import find
from vdbtool.kernels.cpu.walk import list_bits
from vdbtool.threads import blocks, in_threads, map_rows

_CENTRE = 13  # of the STENCIL
_SLOTS = np.indices((8, 8, 8)).reshape(3, -1).T
_LOW_Z = np.uint64(0x0101010101010101)


def select(leaves: Leaves, flags: Array) -> Array:
    """The masks of the voxels whose flag is set: a bool for each row, or a bit of uint64 masks."""
    flags = flags if flags.dtype == bool else unpack_bits(flags).ravel()

    def some(span: slice) -> Array:
        slots = unpack_bits(leaves.masks[span]).ravel()
        slots[np.flatnonzero(slots)] = flags[leaves.starts[span.start] : leaves.starts[span.stop]]
        return np.packbits(slots, bitorder="little").view(np.uint64).reshape(-1, 8)

    return map_rows(some, len(leaves.masks), 1 << 11)


def cells_around(cells: Mapping[Depth, Array], origins: Array, depth: Depth) -> Array:
    """``around`` for cubes the size of a tile at ``depth``, given the cells' ordered origins.

    A leaf is as large as a lower node's tile. Cells that are smaller than the cubes do not count.
    """
    levels = [cells.get(level, origins[:0]) for level in (Depth.LEAF, *TILE_DEPTHS)]
    firsts = starts_of(np.array([*map(len, levels)])).tolist()
    if depth == Depth.ROOT:
        found = _find_around(levels[depth], origins, depth.span)
        return np.where(found < 0, -1, firsts[depth] + found).astype(np.int32)
    # Cubes of one node share what is around that node, so only nodes are looked up by position.
    node, heads = LEVELS[depth], first_children(origins, LEVELS[depth])
    nodes, owners = origins[heads] & -node.span, _run_numbers(heads, len(origins))
    larger, tables = cells_around(cells, nodes, Depth(depth + 1)), []
    for level in (Depth.LEAF, depth) if depth == Depth.LOWER else (depth,):
        if len(ordered := levels[level]):
            heads = first_children(ordered, node)
            keys = _run_numbers(heads, len(ordered)) * node.slots + node.slot(*ordered.T)
            holders = _find_around(ordered[heads] & -node.span, nodes, node.span)
            tables.append((firsts[level], keys, holders * node.slots))
    directions, slots = _stencil_slots(node.bits)

    def some(span: slice) -> Array:
        own = node.slot(*origins[span].T)
        index = owners[span] * len(STENCIL) + directions.take(own, axis=1)
        around, slot = larger.take(index), slots.take(own, axis=1)
        for first, keys, holders in tables:
            found = keys.searchsorted(wanted := holders.take(index) + slot)
            np.copyto(around, first + found, where=keys.take(found, mode="clip") == wanted)
        return around.T

    return np.ascontiguousarray(map_rows(some, len(origins), 1 << 12))


def _find_around(ordered: Array, origins: Array, span: int) -> Array:
    """(n, 27): which of some ordered cubes is at each offset from others as wide, or -1."""
    moved = (origins[:, None] + STENCIL * np.int64(span)).reshape(-1, 3)
    fits = (wrapped := moved.astype(np.int32)) == moved
    found = np.where(fits[:, 0] & fits[:, 1] & fits[:, 2], find(ordered, wrapped), -1)
    return found.reshape(-1, len(STENCIL))


def _run_numbers(heads: Array, count: int) -> Array:
    return np.arange(len(heads)).repeat(np.diff(heads, append=count))


@cache
def _stencil_slots(bits: int) -> Pair:
    """``_reached``, (27, slots), for each offset from each slot of a node."""
    return _reached(STENCIL[:, None] + np.indices((1 << bits,) * 3).reshape(3, -1).T, bits)


def count_neighbors(leaves: Leaves, own: Leaves, around: Array) -> Array:
    """For each voxel of ``own``, how many of its 26 neighbours are in the cells, as uint8.

    A leaf is unpacked with a border, 10 x 10 x 24 slots in all, and summed along each axis.
    """
    octets = _cell_masks(leaves).view(np.uint8).ravel()
    direction, slot = _reached(np.indices((10, 10, 3)).reshape(3, -1).T * (1, 1, 8) - (1, 1, 8))
    corners = (_SLOTS + np.array([0, 0, 7])) @ (240, 24, 1)

    def some(span: slice) -> Array:
        numbers = np.minimum(around[span], len(leaves.masks)).astype(np.int64)
        bordered = octets.take(numbers.take(direction, axis=1) * 64 + (slot >> 3))
        sums = np.unpackbits(bordered.ravel(), bitorder="little")
        for step in (240, 24, 1):
            sums = sums[: -2 * step] + sums[step:-step] + sums[2 * step :]
        positions = list_bits(own.masks[span])
        return sums.take((positions >> 9) * 2400 + corners.take(positions & 511)) - 1

    return map_rows(some, len(around), 1 << 8)


def neighbor_rows(leaves: Leaves, around: Array, offsets: Array) -> Array:
    """(voxels, offsets) int64: the row of the voxel at each of (n, 3) offsets on the host, or -1.

    No tile may be ``around``.
    """
    rows = np.empty((leaves.voxel_count, len(offsets)), np.int64)
    words, firsts = _cell_masks(leaves).ravel(), _word_starts(leaves)
    direction, slot = _reached(_SLOTS[:, None] + offsets)
    planes, bits = slot >> 6, np.uint64(1) << (slot & 63).astype(np.uint64)

    def fill(span: slice) -> None:
        positions = list_bits(leaves.masks[span])
        own = positions & 511
        cell = around[span].take((positions >> 9)[:, None] * 27 + direction.take(own, axis=0))
        index, bit = cell * np.int64(8) + planes.take(own, axis=0), bits.take(own, axis=0)
        word = words.take(index)
        found = firsts.take(index, mode="clip") + np.bitwise_count(word & bit - 1)
        rows[leaves.starts[span.start] : leaves.starts[span.stop]] = np.where(word & bit, found, -1)

    in_threads(fill, blocks(len(around), 1 << 6))
    return rows


def components(leaves: Leaves, around: Array, tile_sizes: Array, axes: int) -> Pair:
    """Each row's component, as uint32, and how many voxels that has, as int64.

    Row 0 is alone, the voxels' rows follow, and then the tiles'. Components are numbered from 0 in
    the order of their first rows. Neighbours differ along at most so many ``axes``.
    """
    first_tile, firsts = 1 + leaves.voxel_count, 1 + _word_starts(leaves)
    parents, cell_masks = np.arange(first_tile + len(tile_sizes)), _cell_masks(leaves)

    def rows_of(cells: Array, masks: Array) -> Pair:
        """For each voxel of masks within these cells: the number of its mask, and its row."""
        positions = list_bits(masks)
        owner, bit = positions >> 9, np.uint64(1) << (positions & 63).view(np.uint64)
        cell = cells.take(owner).astype(np.int64)
        index = cell * 8 + (positions >> 6 & 7)
        before = np.bitwise_count(cell_masks.take(index, mode="clip") & bit - 1)
        in_tile = first_tile + cell - len(leaves.masks)
        return owner, np.where(
            in_tile < first_tile, firsts.take(index, mode="clip") + before, in_tile
        )

    def flood(span: slice) -> list[Array]:
        """The pairs of rows by which these leaves' pieces touch other cells."""
        leaf, pieces = _pieces(leaves.masks[span], axes)
        owner, rows = rows_of(leaf + span.start, pieces)
        heads, links = rows[run_heads(owner)], []
        parents[rows] = heads.take(owner)
        for piece, direction, reach in _spills(pieces, axes):
            cells = around[span][leaf.take(piece), direction]
            # Of two leaves, one looks at the other.
            met = np.flatnonzero(cells >= (0 if direction < _CENTRE else len(leaves.masks)))
            piece, cells = piece.take(met), cells.take(met)
            masks = cell_masks.take(np.minimum(cells, len(leaves.masks)), axis=0)
            owner, rows = rows_of(cells, _corners(reach.take(met, axis=0) & masks))
            links.append(np.stack([heads.take(piece.take(owner)), rows]))
        return links

    links = [
        link for some in in_threads(flood, blocks(len(leaves.masks), 1 << 12)) for link in some
    ]
    beside = around[len(leaves.masks) :, np.count_nonzero(STENCIL, axis=1) <= axes]
    tile, direction = np.nonzero(beside >= len(leaves.masks))
    links.append(first_tile + np.stack([tile, beside[tile, direction] - len(leaves.masks)]))
    roots = _joined(parents, np.concatenate(links, axis=1))
    numbers = (np.cumsum(roots == np.arange(len(roots)), dtype=np.uint32) - 1).take(roots)
    sizes = np.bincount(numbers[1:first_tile], minlength=numbers.max() + 1)
    np.add.at(sizes, numbers[first_tile:], tile_sizes)
    return numbers, sizes.take(numbers)


def _reached(ijk: Array, bits: int = LEAF.bits) -> Pair:
    """For slots counted from a node's origin: the direction of their node, and their slot in it."""
    return ((ijk >> bits) + 1) @ (9, 3, 1), (ijk & (1 << bits) - 1) @ (4**bits, 2**bits, 1)


def _cell_masks(leaves: Leaves) -> Array:
    """The leaves' masks, then one for any tile, and at -1 that of no cell."""
    return np.vstack([leaves.masks, np.full(8, 2**64 - 1, np.uint64), np.zeros(8, np.uint64)])


def _word_starts(leaves: Leaves) -> Array:
    return starts_of(np.bitwise_count(leaves.masks).ravel())


def _any(masks: Array) -> Array:
    return (masks != 0).view(np.uint64)[:, 0] != 0


def _pieces(masks: Array, axes: int) -> Pair:
    """The parts of leaves that are connected within them: each one's leaf, and its mask."""
    leaf, left, piece = np.arange(len(masks)), masks.copy(), np.zeros_like(masks)
    found, is_done = [(leaf[:0], masks[:0])], np.ones(len(masks), bool)
    while True:
        done = np.flatnonzero(is_done)
        left[done] &= ~piece[done]
        x = (left[done] != 0).argmax(axis=1)
        piece[done] = 0
        piece[done, x] = left[done, x] & -left[done, x]
        if not (is_used := _any(left)).all():
            leaf, left, piece = (part.compress(is_used, axis=0) for part in (leaf, left, piece))
        if not len(leaf):
            return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found])
        before, piece = piece, _grown(piece, axes) & left
        is_done = ~_any(piece ^ before)
        found.append((leaf[is_done], piece.compress(is_done, axis=0)))


def _grown(masks: Array, axes: int) -> Array:
    """With their voxels' neighbours in the same leaf."""

    def along_y(words: Array) -> Array:
        return words | words << 8 | words >> 8

    def along_z(words: Array) -> Array:
        return words | (words << 1 & ~_LOW_Z) | (words & ~_LOW_Z) >> 1

    x = masks.copy()
    x[:, 1:] |= masks[:, :-1]
    x[:, :-1] |= masks[:, 1:]
    if axes == 1:
        return x | along_y(masks) | along_z(masks)
    return along_y(x) | along_z(x | along_y(masks)) if axes == 2 else along_z(along_y(x))


def _spills(pieces: Array, axes: int) -> Iterator[tuple[Array, int, Array]]:
    """Some pieces' numbers, a direction, and their voxels' neighbours in the leaf that way."""
    tagged = np.zeros((len(pieces), 4), np.int32)  # an origin, with the number riding along
    tagged[:, 3] = np.arange(len(pieces))
    for moved, reach in dilated_pieces(tagged, pieces, axes):
        if len(moved) and (direction := int(_reached(moved[0, :3])[0])) != _CENTRE:
            yield moved[:, 3], direction, reach


def _corners(masks: Array) -> Array:
    """The voxels with none just below them on any axis. Every connected part has one."""
    corners = masks & ~(masks << 8) & ~(masks << 1 & ~_LOW_Z)
    corners[:, 1:] &= ~masks[:, :-1]
    return corners


def _joined(parents: Array, links: Array) -> Array:
    """The least row of each row's set, once (2, n) links join the sets that ``parents`` give."""
    links, is_linked = parents.take(links), np.zeros(len(parents), bool)
    is_linked[links] = True
    heads = np.flatnonzero(is_linked)  # only these are ever hooked
    while links.size:
        np.minimum.at(parents, np.maximum(*links), np.minimum(*links))
        while ((above := parents.take(own := parents.take(heads))) != own).any():
            parents[heads] = above
        links = parents.take(links)
        links = links.compress(links[0] != links[1], axis=1)
    return parents.take(parents)
