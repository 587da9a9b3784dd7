"""Between fine leaves and coarse ones. ``kernels/resampling.py`` says what a parent is.

*Pieces* are the origins and masks of leaves, in any order and with repeats, for ``unite``.
"""

from collections.abc import Callable

import numpy as np

from vdbtool.arrays import Array, Pair, run_heads
from vdbtool.grid.layout import LEAF
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.cpu.leaves import find
from vdbtool.kernels.cpu.sort import sort_rows
from vdbtool.threads import blocks, in_threads

_EIGHT = np.arange(LEAF.span)
_LOW_Z = np.uint64(0x0101010101010101)
_BLOCK_LEAVES = 1 << 11


def coarse_pieces(fine: Leaves, factor: int) -> Pair:
    """The parents of each leaf's voxels, as one piece."""
    parents, masks = _parents(fine.origins, factor), fine.masks
    for axis in range(3):
        masks = _moved(masks, axis, _EIGHT[None], parents[:, axis] & 7)
    return (parents[:, :, 0] & -LEAF.span).astype(np.int32), masks


def fine_pieces(coarse: Leaves, factor: int, most: int) -> Pair:
    """The children of all voxels, in at ``most`` so many pieces, none of them empty.

    Leaves are stretched along one axis at a time, so the empty ones are dropped early.
    """
    origins, masks = coarse.origins * np.int64(factor), coarse.masks
    sources = (np.arange(LEAF.span * factor) // factor).reshape(factor, LEAF.span)
    needs = np.bitwise_or.reduce(1 << sources, axis=1).astype(np.uint8)
    for axis in range(3):
        leaf, step = np.nonzero(_used_layers(masks, axis)[:, None] & needs)
        origins = origins.take(leaf, axis=0)
        origins[:, axis] += LEAF.span * step
        masks = _moved(masks.take(leaf, axis=0), axis, sources.take(step, axis=0), _EIGHT[None])
    return origins.astype(np.int32), masks


def parent_rows(fine: Leaves, coarse: Leaves, factor: int) -> Array:
    """The uint32 row of each fine voxel's parent, which must be active."""
    numbers = np.empty(fine.voxel_count, np.uint32)
    _with_parents(fine, coarse, factor, numbers.__setitem__)
    return numbers


def inherit(fine: Leaves, coarse: Leaves, factor: int, rows: Array, out: Array) -> None:
    """Give each fine voxel, in ``out``, its parent's one of ``rows``."""

    def copy(children: slice, parents: Array) -> None:
        out[children] = rows.take(parents, axis=0)

    _with_parents(fine, coarse, factor, copy)


def group_by_two(fine: Leaves, coarse: Leaves) -> Pair:
    """For a factor of 2: the fine rows by parent and then by row, and where each parent's begin."""
    order = np.empty(fine.voxel_count, np.uint32)
    return order, sort_rows(parent_rows(fine, coarse, 2), None, coarse.voxel_count, order, True)


def _parents(origins: Array, factor: int) -> Array:
    """(n, 3, 8) int64: along each axis, the index of the parents of each layer of a leaf."""
    return (origins[:, :, None] + _EIGHT) // factor


def _used_layers(masks: Array, axis: int) -> Array:
    """A byte for each leaf, with a bit for each layer along ``axis`` that has a voxel."""
    if axis == 0:
        return np.packbits(masks != 0, bitorder="little")
    lines = np.bitwise_or.reduce(masks, axis=1).view(np.uint8)
    if axis == 1:
        return np.packbits(lines != 0, bitorder="little")
    return np.bitwise_or.reduce(lines.reshape(-1, 8), axis=1)


def _moved(masks: Array, axis: int, sources: Array, targets: Array) -> Array:
    """New masks, with each of 8 source layers ORed into its target. Both are (n, 8) or (1, 8).

    A mask has a word for each x, in that a byte for each y, and in that a bit for each z.
    """
    moved = np.zeros_like(masks)
    sources, targets = (np.broadcast_to(each, masks.shape) for each in (sources, targets))
    step, layer = (8, np.uint64(0xFF)) if axis == 1 else (1, _LOW_Z)

    def move(some: slice) -> None:
        old, new, leaves = masks[some], moved[some], np.arange(some.stop - some.start)
        for source, target in zip(sources[some].T, targets[some].T, strict=True):
            if axis == 0:
                new[leaves, target] |= old[leaves, source]
            else:
                down, up = ((step * at).astype(np.uint64)[:, None] for at in (source, target))
                new |= (old >> down & layer) << up

    in_threads(move, blocks(len(masks), 4 * _BLOCK_LEAVES))
    return moved


def _with_parents(
    fine: Leaves, coarse: Leaves, factor: int, use: Callable[[slice, Array], None]
) -> None:
    """Call ``use`` with some fine rows at a time, and their parents' rows.

    The work is done by *lines*: the bytes of a mask. A fine line's parents lie in one coarse line.
    """
    if not fine.voxel_count:
        return
    holders = find(coarse.origins, (fine.origins // np.int64(factor)).astype(np.int32))

    def visit(some: slice) -> None:
        heads = run_heads(holders[some])
        own = holders[some][heads]
        held = coarse.masks.take(own, axis=0).view(np.uint8)
        counts = np.bitwise_count(held)
        firsts = counts.cumsum(axis=1, dtype=np.int64) - counts + coarse.starts.take(own)[:, None]
        x, y, z = (_parents(fine.origins[some], factor) & 7).transpose(1, 0, 2)
        lines = fine.masks[some].view(np.uint8)
        at = np.flatnonzero(lines != 0)
        planes = (np.cumsum(heads)[:, None] - 1) << 6 | x << 3
        above, lines = (planes[:, :, None] | y[:, None]).take(at), lines.take(at)
        ranks = _ranks(held.take(above), z, at >> 6)
        rows = firsts.take(above).repeat(np.bitwise_count(lines))
        rows += ranks.compress(np.unpackbits(lines, bitorder="little").view(bool))
        use(slice(fine.starts[some.start], fine.starts[some.stop]), rows)

    in_threads(visit, blocks(len(holders), _BLOCK_LEAVES))


def _ranks(lines: Array, bits: Array, leaf_of: Array) -> Array:
    """For each line, 8 bytes: how many of its voxels are below each of its leaf's 8 ``bits``."""
    below = ((1 << bits) - 1).astype(np.uint8, order="C")
    kinds, kind_of = np.unique(below.view(np.uint64)[:, 0], return_inverse=True)  # which are few
    every_line = np.arange(256, dtype=np.uint64) * _LOW_Z
    table = np.bitwise_count((kinds[:, None] & every_line).view(np.uint8)).view(np.uint64)
    return table.take(kind_of.take(leaf_of) << 8 | lines).view(np.uint8)
