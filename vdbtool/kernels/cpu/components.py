"""Connected components: leaves are flooded as whole masks, and pieces that touch are joined."""

from collections.abc import Iterator

import numpy as np

from vdbtool.arrays import Array, Pair, run_heads
from vdbtool.grid.access import STENCIL
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.cpu.cells import masks_of_cells, reached, word_starts
from vdbtool.kernels.cpu.dilation import dilated_pieces
from vdbtool.kernels.cpu.walk import list_bits
from vdbtool.threads import blocks, in_threads

_CENTRE = 13  # of the STENCIL
_LOW_Z = np.uint64(0x0101010101010101)


def components(leaves: Leaves, around: Array, tile_sizes: Array, axes: int) -> Pair:
    """Each row's component, as uint32, and how many voxels that has, as int64.

    Row 0 is alone, the voxels' rows follow, and then the tiles'. Components are numbered from 0 in
    the order of their first rows. Neighbours differ along at most so many ``axes``.
    """
    first_tile, firsts = 1 + leaves.voxel_count, 1 + word_starts(leaves)
    parents, cell_masks = np.arange(first_tile + len(tile_sizes)), masks_of_cells(leaves)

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
        if len(moved) and (direction := int(reached(moved[0, :3])[0])) != _CENTRE:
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
